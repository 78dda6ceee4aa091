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
from workbench.core.listings import REVERSED, SORTED
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.listing_order import ListingOrder
from workbench.execution.monitor import Monitor
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target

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


BINARY = r"""#include <algorithm>
#include <cstdio>
#include <dirent.h>
#include <filesystem>
#include <vector>
int main() {
  int count = 0;
  DIR* folder = opendir("data");
  for (int pass = 0; pass < 2; ++pass, rewinddir(folder)) while (readdir(folder)) ++count;
  closedir(folder);
  std::vector<std::filesystem::path> names;
  for (const auto& entry : std::filesystem::directory_iterator("data")) names.push_back(entry.path().filename());
  SORT
  printf("%d ", count);
  for (const auto& name : names) printf("%s", name.c_str());
}
"""


def binary(sort=""):
    Path("shards.cpp").write_text(BINARY.replace("SORT", sort))
    subprocess.run(["g++", "-std=c++17", "-g", "shards.cpp", "-o", "shards"], check=True)
    return wb.Command(["./shards"])


def test_a_binary_gets_each_entry_once_in_the_order_that_is_asked_for():
    with runner_for(as_target(binary(), (), None), Monitor()) as runner:
        on_disk, by_name, reversed_, shuffled = (
            runner.run(Conditions().plus(ListingOrder(order, is_native=True))).parts["the printed text"].split()
            for order in (None, SORTED, REVERSED, 2)
        )
    assert [on_disk, by_name, reversed_] == [["18", "".join(os.listdir("data"))], ["18", "1234569"], ["18", "9654321"]]
    assert sorted(shuffled[1]) == list("1234569")
    assert shuffled not in (by_name, reversed_)


@pytest.mark.slow
def test_a_binarys_listing_that_matters_is_named_and_a_sorted_one_is_no_fault():
    found = wb.diagnose(binary(), progress=False)
    assert (found.verdict, found.causes, found.findings[0].where.line) == ("fragile", ["file-order"], 12)
    assert wb.diagnose(binary("std::sort(names.begin(), names.end());"), progress=False).verdict == "reproducible"
