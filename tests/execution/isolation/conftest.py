import json
import os
import shutil
import subprocess
import sys

import pytest

WITHOUT_NAMESPACES = """
from workbench.execution.isolation import workspace
usual = workspace.Workspace.__init__
def only_a_copy(self, **options):
    usual(self, **options)
    self._methods = self._methods[-1:]
workspace.Workspace.__init__ = only_a_copy
"""
MAIN = "import sys; from workbench.cli import main; sys.exit(main(sys.argv[1:]))"
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set", "-sys_admin"]


def can_run(*words):
    return shutil.which(words[0]) and subprocess.run(words, capture_output=True).returncode == 0


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture(params=["overlay", "overlay in a user namespace", "copy"])
def method(request):
    wrapper = WITHOUT_PRIVILEGE if request.param == "overlay in a user namespace" and os.geteuid() == 0 else []
    if request.param == "overlay" and not can_run("unshare", "-m", "true"):
        pytest.skip("needs the privilege to mount")
    if request.param == "overlay in a user namespace" and not can_run(*wrapper, "unshare", "-Um", "true"):
        pytest.skip("needs user namespaces")
    return request.param


@pytest.fixture
def isolated(method, folder):
    """Runs a line of shell twice under `workbench run`, isolated by each method, and gives the JSON."""
    wrapper = WITHOUT_PRIVILEGE if method == "overlay in a user namespace" and os.geteuid() == 0 else []
    start = [*wrapper, sys.executable, "-c", (WITHOUT_NAMESPACES if method == "copy" else "") + MAIN]

    def run(script, *words, **variables):
        (folder / "job.sh").write_text(f"set -e\n{script}\n")
        line = [*start, "run", "--json", "--runs", "2", "--", "sh", "job.sh", *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, cwd=folder, env=os.environ | variables)
        (folder / "job.sh").unlink()
        return json.loads(done.stdout)

    return run
