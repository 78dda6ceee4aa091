"""The shadow's CUDA code, compiled for the host and run on its threads."""

import ctypes
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.core.exact_atomics.sums import CASES, case_arrays, nearest, right_sums
from workbench.core.cuda.exact_atomics.shadow import (
    WORDS,
    Failure,
    bytes_for,
    tiles_for_addends,
    tiles_that_always_suffice,
)
from workbench.core.installation import bundled

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")]

DTYPES = (np.float32, np.float64)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("shadow") / "on_host.so"
    options = ["-std=c++20", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", "-pthread", f"-I{bundled('kernels')}"]
    subprocess.run(["g++", *options, Path(__file__).with_name("on_host.cpp"), "-o", built], check=True)
    return ctypes.CDLL(str(built))


class HostShadow:
    def __init__(self, library, tiles):
        self._library, self._tiles = library, tiles
        self.memory = np.zeros(bytes_for(tiles) // 4, np.uint32)

    def add(self, targets, index, addends):
        addresses = targets.ctypes.data + targets.itemsize * np.asarray(index, np.uint64)
        count, is_float64 = ctypes.c_uint64(addends.size), ctypes.c_bool(targets.itemsize == 8)
        self._library.add_all(self.memory.ctypes, self._tiles, addresses.ctypes, addends.ctypes, count, is_float64)

    def fold(self):
        """Returns the failures, and checks that it is ready for the next launch."""
        failures = Failure(self._library.fold_and_clear(self.memory.ctypes, self._tiles))
        keys = self.memory[-3 * self._tiles : -self._tiles].view(np.uint64)
        assert not self.memory[1 : -3 * self._tiles].any()
        assert np.count_nonzero(keys) == self.memory[0] <= self._tiles // 4
        return failures


def test_python_knows_how_many_words_a_target_has(library):
    assert {nbytes: library.words_of(nbytes) for nbytes in (4, 8)} == WORDS


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES)
def test_each_target_gets_its_exact_sum_rounded_once(library, case, dtype):
    targets, index, addends = case_arrays(case, dtype)
    expected = right_sums(targets, index, addends)
    shadow = HostShadow(library, tiles_that_always_suffice([targets.nbytes], [targets.itemsize]))
    shadow.add(targets, index, addends)
    assert not shadow.fold()
    assert targets.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_one_target_takes_more_than_two_to_the_24_addends(library, dtype):
    total, addends = np.zeros(1, dtype), np.full(1 << 20, 511.9, dtype)
    shadow = HostShadow(library, 256)
    for _ in range(17):
        shadow.add(total, np.zeros(addends.size), addends)
    assert not shadow.fold()
    assert total[0] == nearest(Fraction(float(addends[0])) * 17 * addends.size, dtype)


def test_both_types_and_other_data_share_a_page(library):
    memory = np.full(64, 0xFFF7_0123_FF81_2345, np.uint64)  # NaNs with a payload, in either type
    expected = memory.copy()
    for array, values in ((memory, (1.0, 2.0)), (expected, (1.5, 2.25))):
        array.view(np.float32)[21], array.view(np.float64)[11] = values
    shadow = HostShadow(library, 256)
    shadow.add(memory.view(np.float32), [21], np.float32([0.5]))
    shadow.add(memory.view(np.float64), [11], np.float64([0.25]))
    assert not shadow.fold()
    assert memory.tolist() == expected.tolist()


def test_room_follows_the_pages_that_are_written(library):
    targets, index = np.zeros(1 << 24, np.float32), np.arange(8) << 21
    shadow = HostShadow(library, 16)
    shadow.add(targets, index, np.ones(8, np.float32))
    assert not shadow.fold()
    assert np.flatnonzero(targets).tolist() == index.tolist()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [127, 254, 1020])
def test_the_room_for_so_many_addends_holds_them_on_as_many_pages(library, dtype, count):
    targets, addends = np.zeros(128 * count, dtype), np.full(count, np.pi, dtype)
    shadow = HostShadow(library, tiles_for_addends(addends.nbytes))
    shadow.add(targets, 128 * np.arange(count), addends)
    assert not shadow.fold()
    assert targets[::128].tolist() == addends.tolist()


@pytest.mark.parametrize("pages", [13, 1000])
def test_a_shadow_that_is_out_of_room_says_so_changes_no_target_and_serves_again(library, pages):
    targets, shadow = np.zeros(128 * pages, np.float32), HostShadow(library, 16)
    shadow.add(targets, 128 * np.arange(pages), np.ones(pages, np.float32))
    assert shadow.fold() == Failure.OUT_OF_ROOM
    assert not targets.any()
    shadow.add(targets, [3, 3], np.ones(2, np.float32))
    assert not shadow.fold()
    assert (targets[3], targets.sum()) == (2, 2)


@pytest.mark.parametrize("counts", [(4, 8, 8), (1, 2, 1, 8, 3, 3)])
def test_tiles_that_stay_claimed_take_no_room_from_the_next_launch_and_add_nothing(library, counts):
    targets, shadow, first = np.zeros(128 * sum(counts), np.float32), HostShadow(library, 16), 0
    for count in counts:
        shadow.add(targets, 128 * np.arange(first, first + count), np.ones(count, np.float32))
        assert not shadow.fold()
        first += count
    assert (set(targets[::128]), targets.sum()) == ({1}, sum(counts))


def test_a_target_outside_global_memory_is_a_failure(library):
    targets, shadow = np.zeros(2, np.float32), HostShadow(library, 16)
    library.declare_not_global(targets.ctypes)
    shadow.add(targets, [0, 1], np.ones(2, np.float32))
    library.declare_not_global(None)
    assert shadow.fold() == Failure.NOT_IN_GLOBAL_MEMORY
    assert not targets.any()
