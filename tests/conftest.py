import importlib.util
import shutil
import tempfile
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from workbench.core.devices import gpu_available, why_no_gpu


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_available():
        pytest.skip(f"needs a GPU: {why_no_gpu()}")
    if item.get_closest_marker("no_gpu") and gpu_available():
        pytest.skip("checks a machine without a GPU, and this one has one")
    if item.get_closest_marker("nvrtc") and importlib.util.find_spec("cupy") is None:
        pytest.skip("needs NVRTC: install the 'nvrtc' extra")
    if (
        item.get_closest_marker("cupti")
        and not importlib.import_module("workbench.measure.traces.cupti").is_installed()
    ):
        pytest.skip("needs CUPTI: install the 'cupti13' extra")
    if item.get_closest_marker("browser") and not (shutil.which("chromium") and importlib.util.find_spec("playwright")):
        pytest.skip("needs playwright, and chromium on the PATH")


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    """Runs a test once on host arrays and once on device arrays."""
    return np if request.param == "numpy" else importlib.import_module("cupy")


@pytest.fixture
def lasting():
    """A folder in shared memory. What a program writes there is not isolated, so its next run finds it."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.fixture
def numbered_runs(lasting, monkeypatch):
    """Lets a program tell its runs apart, by the file that RUNS names; see tests/programs.py."""
    monkeypatch.setenv("RUNS", str(lasting / "runs"))
    (lasting / "runs").touch()
    return lasting / "runs"


@pytest.fixture
def in_2026(monkeypatch):
    """For samples with that year's time stamps, since a program's date of another year may be a result."""
    monkeypatch.setattr("workbench.formats.logs.timings.date", SimpleNamespace(today=lambda: date(2026, 1, 2)))


@pytest.fixture
def shared_files():
    """Real logs, checkpoints and traces, which lie outside the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "files"
    if not folder.is_dir():
        pytest.skip("needs the sample files in ../shared/files")
    return folder
