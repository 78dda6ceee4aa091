import os
import shlex
import subprocess
import sys

import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.diagnosis.fixes.pasting import outputs_of, printed
from workbench.cli import main
from workbench.diagnosis.fixes import trials
from workbench.execution.controls.code import script_code
from workbench.execution.controls.libraries import SWITCH_FOR_PYTORCH
from workbench.execution.injection.session import running_code

pytestmark = pytest.mark.slow

WORKBENCH = [sys.executable, "-m", "workbench"]


@pytest.fixture(scope="module")
def fixed(tmp_path_factory, naming):
    """An unseeded script that goes through a set, in a folder with an awkward name."""
    folder = tmp_path_factory.mktemp("a <b> 'c'")
    source = "import os, random; print(random.random(), *set('abcdefghijklmnop'), os.environ['TOKEN'] == 'se cret')"
    (folder / "my script.py").write_text(source)
    command = wb.Command(
        [sys.executable, "my script.py"], cwd=folder, env={"TOKEN": "se cret", "PYTHONHASHSEED": "random"}
    )
    return wb.try_fixes(command, diagnosis=naming("unseeded-rng", "process-dependent"), runs=2, progress=False)


def test_the_command_line_works_when_pasted(fixed):
    assert fixed.table.select("fix", "reproducible").rows()[:3] == [
        ("seeds", False),
        ("seed-new-generators", False),
        ("hash-seed", False),
    ]
    assert fixed.best.name == "seeds + hash-seed"
    (output,) = outputs_of(fixed.best.code)
    assert output.startswith("0.8444218515250481 ")
    assert output.endswith(" True\n")
    assert fixed.best.script_lines == "import workbench as wb\n\nwb.seed(0, new_generators=False)"
    draw = "import random; print(random.random())"
    assert printed([sys.executable, "-c", f"{fixed.best.script_lines}\n{draw}"]) == output[:18] + "\n"


@pytest.mark.slow
def test_a_pasted_switch_stays_on():
    pytest.importorskip("torch")
    check = "import gc, torch; gc.collect(); print(torch.are_deterministic_algorithms_enabled())"
    assert printed([sys.executable, "-c", f"{script_code(SWITCH_FOR_PYTORCH.lines)}\n{check}"]) == "True\n"


def test_files_and_reports_hold_no_secret_and_no_folder(fixed, tmp_path):
    loaded = wb.load(fixed.save(tmp_path / "fixes.wb"))
    assert (loaded.source, loaded.summary, loaded.table.equals(fixed.table)) == ("recorded", fixed.summary, True)
    page = BeautifulSoup(
        wb.report([fixed.diagnosis, fixed], tmp_path / "all.html").read_text(), "html.parser"
    ).body.text
    for text in (repr(loaded.tried), page, fixed._repr_html_()):
        assert "--with seeds" in text
        assert "se cret" not in text
        assert str(tmp_path.parent) not in text


def test_the_command_diagnoses_even_a_slow_program_and_prints_a_line_that_works(monkeypatch, capfd, tmp_path):
    monkeypatch.setattr(trials, "_MOST_DIAGNOSIS_SECONDS", 0)  # as for a slow program
    words = ["--runs", "2", "--numbers", "float64", "--", sys.executable, "-c", "import random; print(random.random())"]
    assert main(["fix", "--save", saved := str(tmp_path / "fixes.wb"), *words]) == 0
    text = capfd.readouterr().out
    (line,) = (line for line in text.splitlines() if "--with seeds" in line)
    assert outputs_of(line, 1) == {"0.8444218515250481\n"}
    assert wb.load(saved).diagnosis.causes == ["unseeded-rng"]


@pytest.mark.parametrize("names", [["state"], [f"state[{number}]" for number in range(40)]], ids=["one", "many"])
def test_a_files_bytes_get_no_distance(tmp_path, naming, names):
    source = f"import random; [open(name, 'wb').write(bytes(1) + random.randbytes(64)) for name in {names}]"
    command = wb.Command([sys.executable, "-c", source], output=names, cwd=tmp_path)
    found = wb.try_fixes(command, diagnosis=naming("unseeded-rng"), runs=2, progress=False)
    assert (found.best.name, found.best.max_ulp, found.max_ulp) == ("seeds", None, None)


def test_an_array_of_bytes_beside_such_a_file_keeps_its_distance(tmp_path, naming):
    source = """
import random, numpy
is_seeded = random.random() == random.Random(0).random()
open('state', 'wb').write(bytes(1) + random.randbytes(64))
numpy.save('levels.npy', numpy.uint8([7 if is_seeded else 10]))
"""
    command = wb.Command([sys.executable, "-c", source], output=["state", "levels.npy"], cwd=tmp_path)
    found = wb.try_fixes(command, diagnosis=naming("unseeded-rng"), runs=2, progress=False)
    assert (found.best.name, found.best.max_ulp) == ("seeds", 3)


def test_code_for_a_library_waits_until_the_library_that_imports_it_is_whole(tmp_path):
    (tmp_path / "outer.py").write_text("import inner\nLAST = 'whole'")
    (tmp_path / "inner.py").write_text("")
    variables = running_code({"outer": "", "inner": "import outer; print(outer.LAST)"}, {"PYTHONPATH": str(tmp_path)})
    assert printed([sys.executable, "-c", "import outer; print('script')"], **variables) == "whole\nscript\n"


def test_a_script_does_not_run_without_the_remedies_that_were_asked_for():
    variables = running_code({"random": "1 / 0"}, {})
    done = subprocess.run(
        [sys.executable, "-c", "print('ran')"], env=os.environ | variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "division by zero" in done.stderr


def test_a_remedy_under_which_the_program_fails_is_no_fix(naming):
    source = "import random; x = random.random(); assert x != 0.8444218515250481, 'unlucky'; print(x)"
    found = wb.try_fixes(wb.Command([sys.executable, "-c", source]), diagnosis=naming("unseeded-rng"), progress=False)
    assert found.table.select("reproducible", "note").row(0) == (False, "Fails: AssertionError: unlucky")


def test_equal_numbers_beside_one_that_was_not_compared_are_no_fix(naming):
    source = "import random, time; print(random.random(), f'0.1000000000{time.time_ns() % 10**6}')"
    command = wb.Command([sys.executable, "-c", source], numbers="float32")
    found = wb.try_fixes(command, diagnosis=naming("unseeded-rng"), runs=2, progress=False)
    assert (found.best, found.table["reproducible"].to_list()) == (None, [None, False])


def test_with_applies_remedies_after_the_scripts_own_imports_and_passes_on_its_exit_code():
    pytest.importorskip("torch")
    source = """
import sys
assert not {"numpy", "torch"} & sys.modules.keys()
import numpy as np, torch
print(torch.are_deterministic_algorithms_enabled(), torch.initial_seed(), end=" ")
print(np.random.random())
sys.exit(7)
"""
    remedies = shlex.split("--with seeds --with torch-deterministic --with seed-new-generators")
    done = subprocess.run(
        [*WORKBENCH, "fix", *remedies, "--", sys.executable, "-c", source], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (7, "True 0 0.5488135039273248\n"), done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--with nonsense -- true", "Choose from seeds"),
        ("--with seeds model.py:step", "--with runs a program"),
        ("--with seeds --runs 3 -- true", "--runs does not apply"),
        ("--with seeds -- ./no-such-program", "Cannot start ./no-such-program"),
        ("--restore-all -- true", "--restore-all does not apply"),
    ],
)
def test_mistakes_in_the_command(words, message, capfd):
    assert main(["fix", *shlex.split(words)]) == 2
    assert message in capfd.readouterr().err


def test_a_result_that_follows_the_systems_entropy_has_no_remedy_and_says_why(naming):
    command = wb.Command([sys.executable, "-c", "import os; print('noise', int.from_bytes(os.urandom(4)))"])
    found = wb.try_fixes(command, diagnosis=naming("unseeded-rng"), runs=2, progress=False)
    assert found.verdict == "unfixed"
    assert any("system's entropy" in note for note in found.notes)
