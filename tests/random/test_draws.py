"""The public functions follow the documented mapping, wherever and however they run."""

import functools
import hashlib

import numpy as np
import pytest

import workbench as wb
from tests.random import reference
from workbench.core.arrays import to_host

DRAWS = {
    "uniform32": functools.partial(wb.random.uniform, dtype="float32"),
    "uniform64": functools.partial(wb.random.uniform, dtype="float64"),
    "normal32": functools.partial(wb.random.normal, dtype="float32"),
    "normal64": functools.partial(wb.random.normal, dtype="float64"),
    "narrow": functools.partial(wb.random.integers, low=-5, high=2**24 - 60_000),
    "wide": functools.partial(wb.random.integers, low=-(2**62), high=2**62 + 1),
}
# Mapping 1. Users keep these numbers: a failure here is never fixed by changing a digest.
DIGESTS = {
    "uniform32": "2534cc3611dba591",
    "uniform64": "3ee7054f7ded6fba",
    "normal32": "96f772cf540cf99e",
    "normal64": "c5984e3251dec969",
    "narrow": "ba8734846195121d",
    "wide": "ba1b67ccb85b813e",
}
PLACES = [  # seed, item, offset
    (0, 0, 0),
    (7, 3, 1),
    (2**32, 2**32, 2**32 - 2),
    (2**63 + 5, 2**40 + 1, 2**34 - 5),
    (2**64 - 1, 2**64 - 1, 2**64 - 41),
]
every_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
every_place = pytest.mark.parametrize(("seed", "item", "offset"), PLACES)


@pytest.mark.parametrize("name", DRAWS)
def test_the_bits_never_change(name, device):
    values = to_host(DRAWS[name](2026, 1 << 18, offset=2**33 + 1, item=5, device=device))
    assert hashlib.sha256(values).hexdigest()[:16] == DIGESTS[name]


@every_place
@pytest.mark.parametrize("width", [32, 64])
def test_uniform_follows_the_mapping(seed, item, offset, width, device):
    values = wb.random.uniform(seed, 41, offset, f"float{width}", device, item=item)
    assert values.dtype == f"float{width}"
    assert values.tolist() == [reference.uniform(seed, item, offset + i, width) for i in range(41)]


@every_place
@pytest.mark.parametrize("width", [32, 64])
def test_normal_follows_the_mapping(seed, item, offset, width, device):
    values = wb.random.normal(seed, 41, offset, f"float{width}", device, item=item)
    assert values.dtype == f"float{width}"
    assert values.tolist() == [reference.normal(seed, item, offset + i, width) for i in range(41)]


@every_place
@pytest.mark.parametrize(
    ("low", "high"),
    [
        *((0, high) for high in (1, 2, 1000, 2**24, 2**24 + 1, 2**32, 2**63, 2**63 + 1, 2**64 - 1, 2**64)),
        *[(-7, -2), (-(2**63), 2**63), (-(2**63), 5), (-(2**63), 3 - 2**63), (2**64 - 3, 2**64)],
    ],
)
def test_integers_follow_the_mapping(seed, item, offset, low, high, device):
    values = wb.random.integers(seed, 41, low, high, offset, device=device, item=item)
    assert values.dtype == ("uint64" if high > 2**63 else "int64")
    assert values.tolist() == [reference.integer(seed, item, offset + i, low, high)[0] for i in range(41)]


@pytest.mark.parametrize(("high", "n", "most_rejections"), [(2**24 - 65_000, 4000, 1), (2**63 + 1, 1000, 6)])
def test_rejected_words_are_drawn_again(high, n, most_rejections, device):
    values, rejections = zip(*(reference.integer(1, 0, i, 0, high) for i in range(n)), strict=True)
    assert max(rejections) >= most_rejections
    assert wb.random.integers(1, n, high=high, device=device).tolist() == list(values)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_the_integer_type_does_not_change_the_values(dtype, device):
    limits = np.iinfo(dtype)
    for low, high in ((limits.min, limits.max + 1), (limits.min, limits.min + 7), (limits.max - 6, limits.max + 1)):
        values = wb.random.integers(3, 23, low, high, offset=1, dtype=dtype, device=device)
        assert values.dtype == dtype
        assert values.tolist() == [reference.integer(3, 0, 1 + i, low, high)[0] for i in range(23)]


@every_draw
def test_any_piece_equals_that_part_of_the_whole(draw, device):
    whole = draw(11, 300_000, device="cpu")
    pieces = [(offset, n) for offset in range(5) for n in range(10)] + [(3, 299_990), (131_071, 131_075)]
    for offset, n in pieces:
        piece = draw(11, n, offset=offset, device=device)
        assert (piece.shape, piece.dtype) == ((n,), whole.dtype)
        assert piece.tobytes() == whole[offset : offset + n].tobytes(), (offset, n)


def test_numpy_scalars_and_types_are_accepted():
    values = wb.random.uniform(np.uint64(2**64 - 1), np.int8(3), np.uint64(2**64 - 3), np.float64, "cpu")
    assert values.tolist() == [reference.uniform(2**64 - 1, 0, 2**64 - 3 + i, 64) for i in range(3)]


def test_the_device_decides_the_array_type(xp):
    assert isinstance(wb.random.uniform(0, 1, device="cpu" if xp is np else "gpu"), xp.ndarray)
    assert isinstance(wb.random.uniform(0, 1), np.ndarray) != wb.gpu_available()


@pytest.mark.no_gpu
@every_draw
def test_a_missing_gpu_is_an_error(draw):
    with pytest.raises(wb.WorkbenchError, match="needs a GPU"):
        draw(0, 1, device="gpu")


@every_draw
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": -1}, "seed=-1"),
        ({"seed": 2**64}, "seed=18446744073709551616"),
        ({"seed": None}, "seed=None"),
        ({"n": -1}, "n=-1"),
        ({"n": 1e6}, "n=1000000.0"),
        ({"n": (2, 3)}, r"n=\(2, 3\)"),
        ({"n": 2**58}, "in pieces with offset="),
        ({"n": 2**64}, "in pieces with offset="),
        ({"offset": -1}, "offset=-1"),
        ({"offset": 2**64 - 3}, "past the end"),
        ({"item": 2**64}, "item=18446744073709551616"),
        ({"dtype": "float16"}, "dtype='float16'"),
        ({"dtype": "single precision"}, "dtype='single precision'"),
        ({"device": "cuda"}, "device='cuda'"),
    ],
)
def test_bad_arguments_are_named(draw, change, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        draw(**{"seed": 0, "n": 4} | change)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"low": 10}, "needs high"),
        ({"low": 3, "high": 3}, "Give a high above low"),
        ({"high": 2.5}, "high=2.5"),
        ({"high": 2**64 + 1}, "high=18446744073709551617"),
        ({"low": -1, "high": 2**63 + 1}, "do not fit uint64"),
        ({"high": 257, "dtype": "uint8"}, "do not fit uint8"),
        ({"low": -129, "high": 0, "dtype": "int8"}, "do not fit int8"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.random.integers(0, 4, **bounds)
