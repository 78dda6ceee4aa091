"""Fingerprints against their definition in docs/recording.md, and their distances against true ones."""

import math

import ml_dtypes
import numpy as np
import pytest

from workbench.core.bits import FORMATS
from workbench.core.devices import wait_for_gpu
from workbench.core.fingerprints.fingerprint import SKETCHED, lane_type, read, total_of
from workbench.core.fingerprints.taking import fingerprints, memory_of

SIZES = [0, 1, 7, 8, 255, 256, 1001, 32_768, 70_003]


def taken(*arrays):
    slots = fingerprints([array if isinstance(array, tuple) else memory_of(array) for array in arrays])
    wait_for_gpu()
    found = [read(slot) for slot in slots]
    assert all(each["is_done"] == 1 for each in found)
    return found


def by_definition(array):
    """In Python's own integers and exact sums."""

    def hashed(x):
        x = x * 0x9E3779B1 % 2**32
        x = (x ^ x >> 15) * 0x85EBCA6B % 2**32
        return (x ^ x >> 13) * 0xC2B2AE35 % 2**32

    data, digest = array.tobytes(), 0
    for at in range(0, len(data), 8):
        z = int.from_bytes(data[at : at + 8], "little") ^ (at // 8 + 1) * 0x9E3779B97F4A7C15 % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        digest += z ^ z >> 31
    values, buckets = [float(x) for x in array.ravel()], [[] for _ in range(32)]
    finite = [(i, x) for i, x in enumerate(values) if math.isfinite(x)]
    for i, x in finite:
        bucket = i % 32 ^ i // 32 % 8 ^ hashed(2**32 - 1 - i // 256) >> 27
        buckets[bucket].append(-x if hashed(i // 8) >> (31 - i % 8) & 1 else x)
    return digest % 2**64, len(values) - len(finite), math.fsum(x * x for _, x in finite), [*map(math.fsum, buckets)]


def assert_same(found, expected):
    assert (found["digest"], found["non_finite"]) == (expected["digest"], expected["non_finite"])
    assert found["squares"] == pytest.approx(expected["squares"], rel=1e-12)
    assert found["sketch"] == pytest.approx(expected["sketch"], abs=1e-12 * math.sqrt(expected["squares"]))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 13, 33_001])
def test_the_reference_follows_the_definition(dtype, size):
    array = np.random.default_rng(size).normal(size=size).astype(dtype)
    array[5::1000] = [np.inf, np.nan, -np.inf][size % 3]
    expected = dict(zip(("digest", "non_finite", "squares", "sketch"), by_definition(array), strict=True))
    assert_same(taken(array)[0], expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in FORMATS if name != "text"])
def test_the_kernel_agrees_with_the_reference_on_any_bits(name):
    import cupy

    fmt, rng = FORMATS[name], np.random.default_rng(0)
    bits = rng.integers(0, 256, (max(SIZES) + 1) * fmt.lanes * fmt.width // 8, np.uint8).view(fmt.unsigned)
    if fmt.width == 64 and lane_type(fmt) in SKETCHED:
        bits &= ~np.uint64(3 << 60)  # so that the squares do not overflow
        bits[::97] = np.float64(np.inf).view(np.uint64)
        bits[(bits >> 52 & 0x7FF > 1400) & (bits >> 52 & 0x7FF < 2047)] = 1
    cuts = [slice(start * fmt.lanes, (start + size) * fmt.lanes) for start in (0, 1) for size in SIZES]
    on_gpu = cupy.asarray(bits)
    expected = taken(*(memory_of(bits[cut], fmt) for cut in cuts))
    together = taken(*(memory_of(on_gpu[cut], fmt) for cut in cuts))
    for cut, found, wanted in zip(cuts, together, expected, strict=True):
        assert_same(found, wanted)
        assert_same(*taken(memory_of(on_gpu[cut], fmt)), wanted)


@pytest.mark.gpu
def test_many_arrays_and_a_large_one_use_their_pages_again():
    import cupy

    host = np.random.default_rng(0).normal(size=(1 << 26) + 77).astype(np.float32)
    large, expected = cupy.asarray(host), taken(host, host[:40_000], host[:5])
    for _ in range(3):
        found = taken(large, *[large[:40_000], large[:5]] * 5000)
        for index in (0, 1, 2, 127, 128, 8191, 8192, 10_000):
            assert_same(found[index], expected[index and 2 - index % 2])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.complex64])
def test_strides_do_not_matter(xp, dtype):
    base = xp.asarray(np.random.default_rng(0).normal(size=(6, 10, 33, 24)) * 50).astype(dtype)
    views = [base.transpose(0, 3, 1, 2), base.T, base[:, ::2, 1:, :16], base[::-1, :, :, ::-1], base[..., 3]]
    views += [xp.broadcast_to(base[0, 0, 0], (700, 24)), xp.broadcast_to(base[0, 0, 0, 0], (3, 5)), base[..., 1:4]]
    for view in views:
        assert_same(*taken(view, np.ascontiguousarray(view if xp is np else view.get())))
    for together in (views[:4], [base, *views[:2]], [base, *views, base]):
        for view, found in zip(together, taken(*together), strict=True):
            assert_same(found, *taken(view))


def test_the_sketch_does_not_depend_on_the_type():
    values = np.random.default_rng(0).normal(size=5000).astype(ml_dtypes.bfloat16)
    narrow, wide = taken(values, values.astype(np.float64))
    assert narrow["digest"] != wide["digest"]
    assert narrow["sketch"].tolist() == wide["sketch"].tolist()


def test_a_total_does_not_depend_on_the_order():
    slots = fingerprints([memory_of(np.arange(n, dtype=np.float32)) for n in (3, 300, 40)])
    assert read(total_of(slots)) == read(total_of(slots[::-1]))
    assert read(total_of(slots))["squares"] == sum(x * x for n in (3, 300, 40) for x in range(n))


CHANGES = {
    "rounding": lambda x, rng: x * (1 + 1e-7 * rng.normal(size=x.shape)),
    "a cast": lambda x, rng: x.astype(ml_dtypes.bfloat16),
    "one element": lambda x, rng: x + (np.arange(x.size) == rng.integers(x.size)).reshape(x.shape),
    "a row, shifted": lambda x, rng: x + 0.01 * (np.arange(len(x)) == rng.integers(len(x)))[:, None],
    "a row, scaled": lambda x, rng: x * (1 + 0.01 * (np.arange(len(x)) == rng.integers(len(x))))[:, None],
    "a column, shifted": lambda x, rng: x + 0.01 * (np.arange(x.shape[1]) == rng.integers(x.shape[1])),
    "a column, scaled": lambda x, rng: x * (1 + 0.01 * (np.arange(x.shape[1]) == rng.integers(x.shape[1]))),
    "all shifted": lambda x, rng: x + 0.01,
    "rows reversed": lambda x, rng: x[::-1],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("trials", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_distance_is_within_a_factor_of_two_in_99_percent_of_trials(change, trials):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(trials):
        x = rng.normal(size=rng.choice([3, 4, 8, 10, 16, 32, 50, 64, 100, 256], 2))
        y = CHANGES[change](x, rng)
        a, b = taken(x, y)
        misses += not 0.5 <= np.linalg.norm(a["sketch"] - b["sketch"]) / np.linalg.norm(x - y.astype(float)) <= 2
    assert misses <= trials // 100
