"""The plugin in a project of its own, run by a pytest of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import workbench as wb

SUITE = """
import itertools, unittest
import pytest
import workbench as wb

@pytest.fixture
def calls():
    return itertools.count()

def test_fixture(determinism):
    assert determinism(abs, (-1,), rate=0.01).runs == 299

def test_fixture_fails(determinism, calls):
    determinism(lambda: float(next(calls) == 3), runs=10)

def test_plain_call():
    wb.testing.assert_deterministic(float, runs=200)

@pytest.mark.determinism(runs=7)
@pytest.mark.parametrize("x", [2])
def test_marker(x):
    return x * 0.1

@pytest.mark.determinism(report=False)
def test_marker_fails(calls):
    return next(calls)

@pytest.mark.determinism(runs=4, max_ulp=3)
def test_tolerance(calls):
    return next(calls)

@pytest.mark.determinism(rate=0.5, restore=True)
class TestOptions:
    def test_reach_the_fixture(self, determinism):
        assert determinism(list.pop, ([1, 2],)).runs == 5
        assert determinism(float, runs=3).runs == 3

@pytest.mark.determinism
def test_returns_nothing():
    pass

@pytest.mark.determinism
def test_never_checks(determinism):
    pass

@pytest.mark.determinism(run=3)
def test_misspelt():
    return 1

@pytest.mark.determinism
class TestUnit(unittest.TestCase):
    def test_not_repeated(self):
        pass

@pytest.fixture
def on_gpu():
    import cupy
    return cupy.arange(5)

@pytest.mark.determinism_gpu
@pytest.mark.determinism
def test_needs_gpu(on_gpu):
    return on_gpu * 2

def test_two_goldens(determinism):
    with pytest.raises(AssertionError, match="--determinism-update"):
        determinism(float, golden=True)
    determinism(int, golden=True)
"""


def run_pytest(folder, *options, suite=None):
    if suite is not None:
        (folder / "test_it.py").write_text(dedent(suite))
    paths = [str(Path(wb.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": os.pathsep.join(paths),
    }
    command = [sys.executable, "-m", "pytest", "-p", "workbench.testing.plugin", "--strict-markers", *options]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def printed(project):
    return run_pytest(project, "-v", "-rs", "--determinism-reports=out/new", "--junitxml=junit.xml", suite=SUITE).stdout


@pytest.mark.slow
def test_what_passes_and_what_fails(printed):
    outcomes = dict(re.findall(r"test_it.py::(?:\w+::)?test_(\S+) (PASSED|FAILED|SKIPPED|ERROR)", printed))
    passing = ["fixture", "plain_call", "marker[2]", "tolerance", "reach_the_fixture"]
    failing = ["fixture_fails", "marker_fails", "returns_nothing", "never_checks", "misspelt", "not_repeated"]
    assert outcomes == dict.fromkeys(passing, "PASSED") | dict.fromkeys([*failing, "two_goldens"], "FAILED") | {
        "needs_gpu": "PASSED" if wb.gpu_available() else "SKIPPED"
    }


@pytest.mark.parametrize(
    "words",
    [
        "test_fixture: identical in 299 runs (a rate above 1% is excluded at 95%)",
        "test_plain_call: identical in 200 runs (a rate above 1.5% is excluded at 95%)",
        "test_marker[2]: identical in 7 runs",
        "test_tolerance: varies, by 3 ULP in 4 runs (for runs more than 3 ULP from the first, a rate above 53%",
        "1 of 10 differed from run 0",
        "run 3  0x3ff0000000000000  1.0",
        "test_returns_nothing returned nothing to compare",
        "no check was made",
        "option='run' is not allowed",
        "has two golden checks",
    ],
)
def test_what_is_said(printed, words):
    assert words in printed


def test_reports_and_junit(project, printed):
    (report,) = (project / "out" / "new").iterdir()
    assert report.name.startswith("test_fixture_fails-")
    assert str(report) in printed
    assert 'name="determinism" value="identical in 299 runs' in (project / "junit.xml").read_text()


@pytest.mark.slow
def test_golden_digests_are_updated_by_the_flag_alone(tmp_path):
    suite = """
    import pytest

    @pytest.mark.determinism(golden=True)
    def test_answer():
        return {}
    """
    (tmp_path / "pytest.ini").write_text("[pytest]\ndeterminism_digests = golden.txt")
    assert run_pytest(tmp_path, "--determinism-update", suite=suite.format(1.5)).returncode == 0
    recorded = (tmp_path / "golden.txt").read_text()
    assert '"test_it.py::test_answer"' in recorded
    assert "matches the golden digest" in run_pytest(tmp_path).stdout
    assert "no longer gives its golden digest" in run_pytest(tmp_path, suite=suite.format(2.25)).stdout
    assert (tmp_path / "golden.txt").read_text() == recorded


def test_an_unused_plugin_loads_nothing_heavy_and_takes_no_common_name(tmp_path):
    suite = """
    import sys, pytest

    @pytest.mark.gpu
    @pytest.mark.deterministic
    def test_theirs(request):
        request.node.user_properties.append("not a pair")
        assert not {"numpy", "polars", "cupy", "workbench.core.devices"} & set(sys.modules)
    """
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n gpu\n deterministic")
    done = run_pytest(tmp_path, "-q", suite=suite)
    assert "1 passed" in done.stdout
    assert "determinism" not in done.stdout
