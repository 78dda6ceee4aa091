"""Results that follow the order of a folder's listing, as a function and as a script."""

import glob
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb

SOURCE = """import glob, os, pathlib
def compute():
    count = len(os.listdir("data"))
    names = {listing}
    weight = 0.0
    for name in names:
        weight = 0.9 * weight + float(os.path.basename(name))
    return weight / count
if __name__ == "__main__":
    print("final", compute())
"""


@pytest.fixture(autouse=True)
def shards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("data").mkdir()
    for number in (3, 1, 4, 5, 9, 2, 6):
        Path("data", str(number)).touch()
    yield
    sys.modules.pop("shards", None)


def target(form, listing):
    Path("shards.py").write_text(SOURCE.format(listing=listing))
    return wb.Command([sys.executable, "shards.py"]) if form == "script" else importlib.import_module("shards").compute


@pytest.mark.slow
@pytest.mark.parametrize("form", ["function", "script"])
@pytest.mark.parametrize("listing", ['glob.glob("data/*")', 'list(pathlib.Path("data").iterdir())'])
def test_it_is_fragile_and_the_listing_that_matters_is_named(form, listing):
    found = wb.diagnose(target(form, listing), progress=False)
    assert (found.verdict, found.causes) == ("fragile", ["file-order"]), found.evidence.rows()
    where = found.findings[0].where
    assert (where.file, where.line, where.text) == ("shards.py", 4, f"names = {listing}")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["function", "script"])
def test_a_sorted_listing_is_no_fault(form):
    assert wb.diagnose(target(form, 'sorted(os.listdir("data"))'), progress=False).verdict == "reproducible"


def test_the_remedy_sorts_a_scripts_listings():
    outputs = []
    for start, listing in (
        (["-m", "workbench", "fix", "--with", "sort-listings", "--", sys.executable], ""),
        ([], "sorted"),
    ):
        target("script", f'{listing}(glob.glob("data/*"))')
        outputs.append(subprocess.check_output([sys.executable, *start, "shards.py"]))
    assert outputs[0] == outputs[1]


def test_every_way_of_listing_is_sorted_and_put_back():
    before, names = (os.listdir, os.scandir), list("1234569")
    with wb.sorted_listings():
        assert os.listdir("data") == os.listdir(path="data") == next(os.walk("data"))[2] == names
        assert glob.glob("*", root_dir="data") == [path.name for path in Path("data").iterdir()] == names
        with os.scandir(b"data") as entries:
            assert [entry.name.decode() for entry in entries if entry.is_file()] == names
        shutil.rmtree("data")
        with pytest.raises(FileNotFoundError):
            os.listdir("data")
    assert (os.listdir, os.scandir) == before
