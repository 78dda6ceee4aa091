"""What can be seen without an index. `tests.project.resolve_extras` checks the same by resolving."""

import re
import tomllib
from pathlib import Path

import pytest

from workbench.core import installation

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def test_nvidias_libraries_are_asked_for_one_by_one_and_by_major_version():
    """A metapackage, such as CuPy's `ctk`, pins each library exactly, and so replaces those of PyTorch."""
    of_cuda = [each for listed in EXTRAS.values() for each in listed if re.search("nvidia|cuda|cupti", each)]
    allowed = r"nvidia-[\w-]+==\d+\.\*(; sys_platform=='linux')?|cupy-cuda1\dx>=14"
    assert of_cuda
    assert [each for each in of_cuda if not re.fullmatch(allowed, each)] == []


@pytest.mark.parametrize("version", [12, 13])
def test_audit_brings_what_capture_needs_and_no_library_that_computes_products(version):
    assert set(EXTRAS[f"cupti{version}"]) < set(EXTRAS[f"audit{version}"])
    assert not re.search("cublas|cusparse|cusolver|cufft", " ".join(EXTRAS[f"audit{version}"]))


@pytest.mark.parametrize(("driver", "name"), [((11, 8), "cuda12"), ((12, 4), "cuda12"), ((14, 0), "cuda13")])
def test_the_extra_for_a_driver_is_one_that_exists(driver, name):
    assert installation.for_the_driver("cuda", driver) == name
    assert name in EXTRAS


def test_an_editable_install_stays_editable(monkeypatch, tmp_path):
    assert installation.how_to_install("dask").startswith("pip install -e '.[dask]' ")
    monkeypatch.setattr(installation, "bundled", lambda folder: tmp_path / folder)
    assert installation.how_to_install("dask").startswith("pip install '.[dask]' ")


def test_nothing_says_to_install_by_a_name_that_no_index_has():
    patterns = ("README.md", "docs/*.md", "notebooks/*.ipynb", "workbench/**/*.py")
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert [file.name for file in files if "determinism-workbench[" in file.read_text(encoding="utf-8")] == []
