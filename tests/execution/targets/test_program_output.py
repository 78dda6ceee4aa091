"""A program is judged by all that it produces, and by nothing that is no result."""

import re
import sys
import time
from pathlib import Path

import pytest

import workbench as wb
from tests.programs import COUNT, COUNT_IN_PYTHON
from workbench.execution.programs import history as program
from workbench.execution.programs import program_output

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("numbered_runs")]


@pytest.fixture
def study(tmp_path):
    def run(script, runs=2, **options):
        return wb.repeat(wb.Command(["sh", "-c", COUNT + script], cwd=tmp_path, **options), runs=runs)

    return run


@pytest.fixture
def python_study(tmp_path):
    def run(source, **options):
        return wb.repeat(wb.Command([sys.executable, "-c", COUNT_IN_PYTHON + source], cwd=tmp_path, **options), runs=2)

    return run


@pytest.mark.parametrize(
    ("script", "label"),
    [
        ("echo step 1 loss 0.$n >&2", "stderr"),
        ("test $n = 1 || echo diverged >&2", "stderr"),
        ("printf '\\0\\1%s' $n > model.bin", "model.bin"),
        ("mkdir -p out/cache; echo 0.$n > out/cache/score", "out/cache/score"),
        ("test $n = 1 || echo 1 > extra", "extra"),
        ("mkdir run-2026-01-0$n; echo loss 0.$n > run-2026-01-0$n/log", "run-*/log"),
        ("echo loss 0.$n > out.${n}2345.log", "out.12345.log"),
        ("echo loss 0.$n | gzip > log.gz", "log.gz"),
        ("echo 0.$n > $TMPDIR/score; tar -C $TMPDIR -cf all.tar score", "all.tar/score"),
        ("exit $((n - 1))", "the exit status"),
        ("exit $((2 - n))", "the exit status"),
        ("test $n = 1 || kill -SEGV $$", "the exit status"),
    ],
)
def test_what_differs_behind_a_steady_stdout_is_named(study, script, label):
    found = study(f"echo loss 0.69; {script}")
    assert (found.reproducible, found.differences) == (False, [label])
    assert found.summary == f"Varies: 2 distinct results in 2 runs, in {label}."


@pytest.mark.parametrize(
    "script",
    [
        "echo 2026-01-0$n 10:00:0$n loss 0.5 took $n.2 s >&2",
        "d=outputs/2026-01-0$n/10-00-0$n; mkdir -p $d; echo loss 0.5 > $d/log",
        "d=runs/Jan0${n}_10-00-0${n}_$(uname -n); mkdir -p $d; echo loss 0.5 > $d/log",
        "echo loss 0.5 > log_176000000$n.txt",
        "echo loss 0.5 > $(cat /proc/sys/kernel/random/uuid).txt",
        "echo loss 0.5 > out.${n}2345.log",
        "echo loss 0.5 > $(mktemp -u resultXXXXXXXX).txt",
        "echo 1 > ${n}aaaaaaa.txt; echo 2 > $((3 - n))bbbbbbb.txt",
        "echo $n > server.pid; mkdir .pytest_cache __pycache__; echo $n | tee .pytest_cache/a > __pycache__/a",
        "mkdir -p wandb/offline-run-$n; echo $n > wandb/offline-run-$n/debug.log",
        "echo 0.5 > $TMPDIR/score; touch -d 2020-01-0$n $TMPDIR/score; tar -C $TMPDIR -cf all.tar score",
        "printf '%%PDF-1.4 \\0 /CreationDate (D:2026010%s) 0.5' $n > loss.pdf",
    ],
)
@pytest.mark.usefixtures("in_2026")
def test_dates_ids_and_bookkeeping_are_no_difference(study, script):
    found = study(f"echo loss 0.69; {script}")
    assert found.reproducible, (found.summary, found.notes)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("touch accuracy_0.9$n", "accuracy_0.91 is called accuracy_0.92"),
        ("test $n = 1 && touch PASSED || touch FAILED", "PASSED is called FAILED"),
        ("echo done > best_epoch_$n.txt", "best_epoch_1.txt is called best_epoch_2.txt"),
        ("echo '<svg id=\"'$n'\"/>' > loss.svg", "loss.svg differs"),
    ],
)
def test_what_may_be_a_result_leaves_the_answer_open(study, script, words):
    found = study(f"echo loss 0.69; {script}")
    assert (found.reproducible, found.distinct) == (False, 1)
    assert words in found.inconclusive


def test_a_checkpoint_in_a_trackers_folder_counts_as_tensors(python_study):
    source = "import numpy; os.makedirs('wandb/run'); numpy.savez('wandb/run/w', w=numpy.float32([1, 1 + n * 2**-23]))"
    found = python_study(source)
    assert (found.differences, found.max_ulp) == (["wandb/run/w.npz"], 1)


def test_large_checkpoints_are_compared_by_the_digests_of_their_tensors(python_study, monkeypatch):
    monkeypatch.setattr(program_output, "_MOST_KEPT_BYTES", 0)
    found = python_study("import numpy; numpy.savez('w', same=[1.0], other=[1.0 + n])")
    assert "other" in found.table["first_path"][1]
    assert {leaf.dtype for leaf in found.outputs} == {"text"}


def test_an_output_narrows_the_comparison(study):
    script = "mkdir a b; echo loss 0.5 | tee a/log; echo loss 0.$n | tee b/log >&2; ln -s b latest"
    verdicts = {
        name: study(script, output=name).reproducible for name in ("-", "a", "a/", "b", "latest/log", "/dev/stderr")
    }
    assert verdicts == {"-": True, "a": True, "a/": True, "b": False, "latest/log": False, "/dev/stderr": False}


def test_files_of_one_name_in_two_other_folders_both_count(study, tmp_path_factory):
    a, b = (tmp_path_factory.mktemp("elsewhere") for _ in "ab")
    for varying, steady in ((a, b), (b, a)):
        assert study("echo 0.$n > $A/log; echo 1 > $B/log", env={"A": varying, "B": steady}).distinct == 2


def test_an_output_may_lie_in_shared_memory(study, lasting):
    assert study(f"echo $n > {lasting}/out", output=lasting / "out", numbers="float64").distinct == 2


def test_numbers_apply_to_stdout_and_the_rest_still_counts(study):
    assert study("echo 0.5; echo 0.$n > score", numbers="float32").differences == ["score"]


@pytest.mark.parametrize("verb", [wb.repeat, wb.audit, wb.diagnose, wb.try_fixes])
def test_failing_every_time_is_an_error_and_is_soon_given_up(verb, tmp_path, numbered_runs, monkeypatch):
    monkeypatch.setattr(program, "_FAILING_SECONDS", 0)
    with pytest.raises(wb.WorkbenchError, match="exited with 4, and said:\nno data"):
        verb(wb.Command(["sh", "-c", COUNT + "echo no data >&2; exit 4"], cwd=tmp_path))
    assert len(numbered_runs.read_text()) == 3


def test_a_failure_in_the_first_run_alone_varies_under_every_verb(tmp_path, numbered_runs):
    flaky = wb.Command(["sh", "-c", COUNT + "echo checked; test $n != 1"], cwd=tmp_path)
    for verb in (wb.audit, wb.diagnose):
        numbered_runs.write_text("")
        found = verb(flaky)
        assert found.verdict == "varies"
        assert any(re.match(r"1 of \d+ runs failed. The first exited with 1", note) for note in found.notes)


def test_a_quick_program_runs_in_more_than_one_second_of_the_clock(tmp_path):
    time.sleep(1 - time.time() % 1)
    assert wb.repeat(wb.Command(["sh", "-c", "echo seed $(($(date +%s) % 1000))"], cwd=tmp_path), runs=2).distinct == 2


def test_a_digest_stored_of_stdout_alone_is_still_checked_against_that(study, tmp_path):
    """The digest is what format version 1 gave for these lines."""
    golden, printed = tmp_path / "golden.txt", "echo step 1 loss 0.5 took 3 s"
    golden.write_text('ead164e2a34163be "job" "x86_64, by an external program" {}\n')
    wb.testing.assert_golden(study(f"{printed}; echo warning >&2; echo 1 > file"), "job", golden)
    with pytest.raises(AssertionError, match="no longer"):
        wb.testing.assert_golden(study(f"{printed}0; echo warning >&2; echo 1 > file"), "job", golden)


def test_a_new_golden_digest_covers_the_files_too(study, tmp_path):
    golden = tmp_path / "golden.txt"
    wb.testing.assert_golden(study("echo took $n s; echo 1 > file"), "job", golden, update=True)
    wb.testing.assert_golden(study("echo took $n s; echo 1 > file"), "job", golden)
    with pytest.raises(AssertionError, match="no longer"):
        wb.testing.assert_golden(study("echo took $n s; echo 2 > file"), "job", golden)


def test_a_stored_study_of_stdout_alone_is_compared_with_that(study):
    old = wb.load(Path(__file__).parents[2] / "released" / "v1-programs" / "printed.wb")
    assert wb.compare(old, study("echo step 1 loss 0.5 took 3 s; echo 1 > file")).equal
    assert not wb.compare(old, study("echo step 1 loss 0.6 took 3 s")).equal
