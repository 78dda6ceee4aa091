"""Every float8 type, against exact fractions worked out from its definition."""

import dataclasses
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.measure import oracle
from workbench.core.bits import FORMATS
from workbench.core.cuda import nvrtc

# Mantissa bits, bias, the patterns of NaN and those of infinity.
DEFINITIONS = {
    "float8_e3m4": (4, 3, {*range(0x71, 0x80), *range(0xF1, 0x100)}, {0x70, 0xF0}),
    "float8_e4m3": (3, 7, {*range(0x79, 0x80), *range(0xF9, 0x100)}, {0x78, 0xF8}),
    "float8_e4m3fn": (3, 7, {0x7F, 0xFF}, ()),
    "float8_e4m3fnuz": (3, 8, {0x80}, ()),
    "float8_e4m3b11fnuz": (3, 11, {0x80}, ()),
    "float8_e5m2": (2, 15, {0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF}, {0x7C, 0xFC}),
    "float8_e5m2fnuz": (2, 16, {0x80}, ()),
    "float8_e5m3fnu": (3, 15, {0xFF}, ()),
    "float8_e8m0fnu": (0, 127, {0xFF}, ()),
}
NAMES = [name for name in DEFINITIONS if hasattr(ml_dtypes, name)]
PATTERNS = np.arange(256, dtype=np.uint8)
LEFT, RIGHT = PATTERNS.repeat(256), np.tile(PATTERNS, 256)


def value(name, pattern):
    """A fraction, an infinity, or None for a NaN."""
    mantissa_bits, bias, nans, infinities = DEFINITIONS[name]
    sign, magnitude = (-1, pattern - 128) if pattern >= 128 and not name.endswith("fnu") else (1, pattern)
    if pattern in nans or pattern in infinities:
        return None if pattern in nans else sign * math.inf
    exponent, mantissa = divmod(magnitude, 2**mantissa_bits)
    fraction = Fraction(mantissa, 2**mantissa_bits)
    if exponent == 0 and mantissa_bits:
        return sign * fraction * Fraction(2) ** (1 - bias)
    return sign * (1 + fraction) * Fraction(2) ** (exponent - bias)


def distances(name):
    """For LEFT and RIGHT: how many places apart they are among the sorted values, or None for a NaN mismatch."""
    values = [value(name, pattern) for pattern in range(256)]
    line = sorted(set(values) - {None})
    places = [None if each is None else line.index(each) for each in values]
    return [
        0 if a == b else None if None in (places[a], places[b]) else abs(places[a] - places[b])
        for a, b in zip(LEFT.tolist(), RIGHT.tolist(), strict=True)
    ]


def array(name, patterns, xp=np):
    return xp.asarray(np.asarray(patterns, np.uint8)).view(getattr(ml_dtypes, name))


def replay(*arrays, **options):
    return wb.repeat(iter(arrays).__next__, runs=len(arrays), **options)


@pytest.mark.parametrize("name", NAMES)
def test_the_distance_of_every_pair(xp, name):
    expected, a, b = distances(name), array(name, LEFT, xp), array(name, RIGHT, xp)
    assert wb.ulp_distance(a, b).tolist() == [2**64 - 1 if ulp is None else ulp for ulp in expected]
    diff, numbers = wb.compare(a, b), [ulp for ulp in expected if ulp is not None]
    assert (diff.differing, diff.nan_mismatches, diff.max_ulp) == (256 * 255, expected.count(None), max(numbers))
    histogram = np.bincount([ulp.bit_length() for ulp in numbers], minlength=65)
    histogram[0] -= 256
    assert diff.outputs[0].ulp_histogram.tolist() == diff.outputs[0].spread.ulp_histogram.tolist() == histogram.tolist()


@pytest.mark.parametrize("name", NAMES)
def test_the_size_of_every_pattern(xp, name):
    for pattern in range(256):
        other = 9 if pattern == 8 else 8
        spread = wb.compare(array(name, [pattern], xp), array(name, [other], xp)).outputs[0].spread
        exact = value(name, pattern)
        scale = 0 if exact in (None, math.inf, -math.inf) else abs(exact)
        gap = 0 if exact is None else float(abs(exact - value(name, other)))
        assert (spread.scale, spread.max_absolute, spread.nan_elements) == (scale, gap, exact is None), pattern


@pytest.mark.parametrize("name", NAMES)
def test_one_step_is_one_ulp_at_its_own_scale(name):
    for pattern in (1, 2, 0x41):
        assert wb.compare(array(name, [pattern]), array(name, [pattern + 1])).outputs[0].ulps_at_scale == 1


@pytest.mark.parametrize("name", NAMES)
def test_extremes_and_digest_of_a_strided_output(xp, name):
    runs = np.random.default_rng(0).integers(0, 256, (4, 30, 20), np.uint8)
    study = replay(*(array(name, run, xp).T for run in runs))
    assert study.digest == oracle.digest(array(name, runs[0]).T)
    seen = [[value(name, pattern) for pattern in element] for element in runs.T.reshape(-1, 4).tolist()]
    for found, extreme in ((study.minimum(), min), (study.maximum(), max)):
        expected = [extreme(set(element) - {None}, default=None) for element in seen]
        assert [value(name, pattern) for pattern in found.view(np.uint8).ravel().tolist()] == expected


@pytest.mark.parametrize("name", NAMES)
def test_saving_and_showing(name, tmp_path):
    study = replay(array(name, PATTERNS), array(name, PATTERNS[::-1]))
    study.save(tmp_path / "study.wb")
    loaded = wb.load(tmp_path / "study.wb")
    assert (loaded.summary, loaded.output().dtype.name) == (study.summary, name)
    assert loaded.output().tobytes() == PATTERNS.tobytes()
    shown = loaded.diff().elements(0, 256)["a"].to_list()
    exact = [value(name, pattern) for pattern in range(256)]
    assert [None if text == "nan" else float(np.float32(text)) for text in shown] == exact
    fields = "".join(text.split("(")[1][0] for text in loaded.plot_bits().data[0].hovertext)
    mantissa_bits = DEFINITIONS[name][0]
    assert fields == ("m" * mantissa_bits).ljust(7, "e") + ("e" if name.endswith("fnu") else "s")


def test_a_reference_beyond_the_range_is_not_taken_for_no_error():
    (accuracy,) = replay(np.array([384], ml_dtypes.float8_e4m3fn), reference=np.array([1000.0])).accuracy
    assert (accuracy.max_ulp, accuracy.max_absolute) == (2, 616)  # 416 and 448 lie above it


def test_a_reference_of_another_float8():
    output, reference = np.array([1.25], ml_dtypes.float8_e4m3fn), np.array([1], ml_dtypes.float8_e8m0fnu)
    assert replay(output, reference=reference).accuracy[0].max_ulp == 2


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e2m3fn", "int4"])
def test_narrower_types_are_refused(name):
    with pytest.raises(wb.WorkbenchError, match=f"dtype {name}, which is not supported"):
        replay(array(name, [1]))


def test_a_type_that_ml_dtypes_lacks():
    with pytest.raises(wb.WorkbenchError, match="has no float8_e1m6"):
        _ = dataclasses.replace(FORMATS["float8_e4m3"], name="float8_e1m6").dtype


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_other_libraries(library, device, name):
    module = pytest.importorskip(library)
    if not hasattr(module if library == "torch" else module.numpy, name):
        pytest.skip(f"{library} has no {name}")
    grid = PATTERNS.reshape(16, 16)
    if library == "torch":
        theirs = module.tensor(grid, device=device).view(getattr(module, name))
    else:
        theirs = module.device_put(array(name, grid), module.devices(device)[0])
    assert wb.compare(theirs, array(name, grid)).equal
    if library == "torch":  # XLA may change a NaN's bits when it moves one
        assert wb.compare([theirs.T, theirs[3, 4]], [array(name, grid).T, array(name, grid[3, 4])]).equal


@pytest.mark.slow
@pytest.mark.nvrtc
@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e8m0fnu"])
def test_the_kernels_compile(name, monkeypatch):
    from workbench.core.folds.device_fold import lane_kernel

    monkeypatch.setattr(nvrtc, "kernel", lambda file, _, **defines: nvrtc.compile_cubin(file, "90", defines))
    for kernel in ("fold", "spread", "ulp_distance"):
        assert lane_kernel(kernel, FORMATS[name]).startswith(b"\x7fELF")
