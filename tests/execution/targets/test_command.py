import sys

import pytest

import workbench as wb
from tests.widgets.screen import press, text_of

COUNTS_ITS_RUNS = "import pathlib; p = pathlib.Path('n'); p.write_text(p.read_text() + '1' if p.exists() else '1')"


def python(code, **options):
    return wb.Command([sys.executable, "-S", "-c", code], **options)


def test_in_place_each_run_finds_the_file_of_the_one_before(tmp_path):
    study = wb.repeat(python(COUNTS_ITS_RUNS, output="n", numbers="float64", cwd=tmp_path, in_place=True), runs=3)
    assert [study.output(run).item() for run in range(3)] == [1, 11, 111]


def test_env_adds_to_the_environment_and_stays_out_of_the_result(monkeypatch):
    monkeypatch.setenv("FIRST", "2")
    code = "import os; print(os.environ['FIRST'], os.environ['SECOND'])"
    study = wb.repeat(python(code, numbers="float32", env={"SECOND": "73519"}), runs=2)
    assert study.output().tolist() == [2, 73519]
    assert "73519" not in study.code


@pytest.mark.slow
def test_the_line_of_code_repeats_the_study():
    study = wb.repeat(wb.Command(["printf", "took 1\\nloss 0.5"], ignore="^took", numbers="float32"), runs=2)
    again = eval(study.code)
    assert (again.digest, again.output().tolist()) == (study.digest, [0.5])


@pytest.mark.slow
def test_a_second_study_does_not_remember_the_first(tmp_path):
    (tmp_path / "in").write_text("a")
    command = wb.Command(["cat", "in"], cwd=tmp_path)
    wb.repeat(command, runs=2)
    (tmp_path / "in").write_text("b")
    assert wb.repeat(command, runs=2).notes == []


@pytest.mark.slow
def test_the_assertion_takes_a_program(tmp_path):
    assert wb.testing.assert_deterministic(python("print(1)"), runs=2).runs == 2
    with pytest.raises(AssertionError, match="varies from run to run"):
        wb.testing.assert_deterministic(
            python(COUNTS_ITS_RUNS, output="n", cwd=tmp_path, in_place=True), runs=2, report=False
        )


def test_the_widget_takes_a_program():
    bench = wb.Workbench(python("print(1)"), runs=2)
    press(bench, "Run")
    assert bench.wait().reproducible
    assert "by an external program" in text_of(bench)
    bench.close()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wb.Command("./solver -n 8"), "list of words"),
        (lambda: wb.Command([]), "list of words"),
        (lambda: wb.Command(["a", None]), "None cannot be part"),
        (lambda: wb.Command(["a"], env=["A=1"]), "env is a list"),
        (lambda: wb.Command(["a"], ignore="("), "no regular expression"),
        (lambda: wb.Command(["a"], timeout=0), "timeout=0"),
        (lambda: wb.Command(["a"], dtype="float32", numbers="float32"), "raw values"),
        (lambda: wb.repeat(python("1"), (1,)), "takes no args"),
        (lambda: wb.repeat(python("1"), restore=True), "needs a Python function"),
        (lambda: wb.sweep(python("1"), over={"n": [1]}), "needs a Python function"),
        (lambda: wb.repeat(python("1", cwd="no-such-folder")), "no-such-folder"),
        (lambda: wb.repeat(python("1"), runs=2), "wrote nothing"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        make()
