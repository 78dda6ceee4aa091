"""The package as others get it: in an environment of its own, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHIPPED = ("kernels", "data", "notebooks")

MAIN_JOB = """
import sys
import numpy as np
import workbench as wb
from workbench.core.installation import bundled

assert wb.__file__.startswith(sys.prefix)
study = wb.repeat(lambda: np.random.default_rng().random(8), runs=3)
assert wb.load(study.save("study.wb")).distinct == 3
assert "3 distinct results" in study.to_html("study.html").read_text(encoding="utf-8")
bench = wb.Workbench(runs=3)
assert bench.result.source == "recorded"
bench.run()
assert bench.wait().runs == 3
wb.export_notebook(bundled("notebooks") / "00_tour.ipynb", "tour.html")
for folder in map(bundled, sys.argv[1:]):
    print(*(file.relative_to(folder.parent).as_posix() for file in folder.rglob("*")), sep="\\n")
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin" / "python"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_main_job_runs_with_kernels_recordings_and_notebooks(python, route, tmp_path):
    if route == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (source,) = tmp_path.glob("*.whl")
    else:
        source = f"git+{ROOT.as_uri()}"
    run(python, "-m", "pip", "uninstall", "--yes", "determinism-workbench", cwd=tmp_path)
    run(python, "-m", "pip", "install", source, cwd=tmp_path)

    installed = run(python, "-c", MAIN_JOB, *SHIPPED, cwd=tmp_path).splitlines()
    tracked = run("git", "ls-tree", "-r", "--name-only", "HEAD", *SHIPPED, cwd=ROOT).splitlines()
    assert set(tracked) <= set(installed)
    logs = [ROOT / f"tests/measure/logs/samples/lammps_one_{name}.log" for name in ("first", "again")]
    assert "Equal as printed" in run(python.with_name("workbench"), "compare", *logs, "--html", "d.html", cwd=tmp_path)
