"""The line of a fix that files and reports hold: it runs, and names no folder and no value of a variable."""

import os
import shlex
import sys

import pytest

import workbench as wb
from tests.diagnosis.fixes.pasting import printed
from workbench.core.privacy import scrub
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.execution.controls.control import Lines, Setting

SEEDS = {"seeds": Setting(lines=(Lines("random", ("import random",), ("random.seed(0)",)),))}
HASH_SEED = {"hash-seed": Setting((("PYTHONHASHSEED", "0"),))}
SCRIPT = "import os, sys; print(os.environ['LR'], open(sys.argv[1].removeprefix('--data=')).read())"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "alice" / "my project" / "jobs").mkdir(parents=True)
    (folder / "train.py").write_text(SCRIPT)
    for data in (folder.parent / "data.txt", tmp_path / "alice" / "da$ta.txt"):
        data.write_text("read")
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("PATH", os.defpath)
    return folder.parent


@pytest.mark.parametrize(
    ("data", "cwd", "controls", "line"),
    [
        ("data.txt", None, HASH_SEED, 'LR="$LR" PYTHONHASHSEED=0 python jobs/train.py --data=data.txt'),
        ("data.txt", "jobs", {}, '(cd jobs && LR="$LR" python train.py --data=../data.txt)'),
        ("../da$ta.txt", None, {}, r'LR="$LR" python jobs/train.py --data="$DIR1/da\$ta.txt"'),
        (
            "data.txt",
            "..",
            {},
            """(cd "$DIR1" && LR="$LR" python 'my project/jobs/train.py' '--data=my project/data.txt')""",
        ),
        (
            "data.txt",
            None,
            SEEDS,
            'LR="$LR" python -m workbench fix --with seeds -- python jobs/train.py --data=data.txt',
        ),
    ],
)
def test_it_runs_in_a_shell(project, data, cwd, controls, line):
    words = [sys.executable, project / "jobs" / "train.py", f"--data={project / data}"]
    fix = pasteable(wb.Command(words, cwd=cwd and project / cwd, env={"LR": "0.125"}), controls)
    assert fix.shareable_code == line == scrub(line)
    activated = {"PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}", "LR": "0.5", "DIR1": str(project.parent)}
    assert printed(["sh", "-c", line], **activated) == "0.5 read\n"
    assert shlex.quote(sys.executable) in fix.code


def test_a_program_in_the_project_keeps_a_slash(project):
    (project / "solver").touch(0o755)
    assert pasteable(wb.Command([project / "solver"]), {}).shareable_code == "./solver"


def test_secrets_and_folders_within_other_words_are_left_out(project):
    words = ["solver", "--api-key", "hunter2hunter2", f"open('{project}/data.txt')", f"{project}/a:{project}/b"]
    line = pasteable(wb.Command(words), {}).shareable_code
    assert "hunter2" not in line
    assert "alice" not in line


def test_a_path_is_not_made_relative_to_the_root(project, monkeypatch):
    monkeypatch.chdir("/")
    assert pasteable(wb.Command(["cat", project / "data.txt"]), {}).shareable_code == 'cat "$DIR1/data.txt"'
