"""Inputs, operators and exact answers that the tests of the ops share."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

import workbench as wb
from tests.measure.oracle import dtype_of, to

FLOATS = ["float16", "bfloat16", "float32", "float64"]


def any_finite(name, size, seed):
    """Uniform over all finite bit patterns, so every exponent and the subnormals occur."""
    dtype = dtype_of(name)
    bits = np.random.default_rng(seed).integers(0, 256, size * dtype.itemsize, np.uint8).view(dtype).copy()
    with np.errstate(invalid="ignore"):
        bits[~np.isfinite(bits.astype(np.float64))] = 0
    return bits


def hard_cases(name):
    dtype, rng = dtype_of(name), np.random.default_rng(0)
    info = ml_dtypes.finfo(dtype)
    most, tiny, half_ulp = float(info.max), float(info.smallest_subnormal), float(info.eps) / 2
    wild = any_finite(name, 700, seed=1)
    for values in (
        [],
        [-0.0, -0.0],
        [1, half_ulp],
        [1 + 2 * half_ulp, half_ulp],
        [1, half_ulp, tiny],
        [-1, -half_ulp, -tiny],
        [1 + 2 * half_ulp, half_ulp, -tiny],
        [1, -tiny],
        [tiny] * 5,
        [float(info.smallest_normal), -tiny],
        [most, most, -most],
        [most] * 40 + [-most] * 40 + [tiny],
        [-most, -most],
        [most, 2.0 ** (info.maxexp - 1) * half_ulp],
        [most, 2.0 ** (info.maxexp - 1) * half_ulp, -tiny],
        rng.normal(size=9000),
    ):
        yield np.array(values, np.float64).astype(dtype)
    yield wild
    yield rng.permutation(np.concatenate([wild, -wild[3:]] * 7))
    for seed in range(30):
        yield any_finite(name, 3, seed)


def rounded_sum(values):
    """The exact sum as a fraction, rounded to the nearest value of the type, ties to even."""
    info = ml_dtypes.finfo(values.dtype)
    exact = sum(map(Fraction, values.astype(np.float64).tolist()), Fraction(0))
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()  # the denominator is a power of two
    ulp = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    nearest = round(exact / ulp) * ulp
    too_large = abs(nearest) > Fraction(float(info.max))
    return np.array((math.inf if exact > 0 else -math.inf) if too_large else float(nearest)).astype(values.dtype)


def move(xp, array):
    return to(xp, np.ascontiguousarray(array)) if array.size else xp.empty(array.shape, array.dtype)


def assert_same_bits(actual, expected):
    diff = wb.compare(actual, expected)
    assert diff.equal, f"{diff.summary}\n{diff.elements(count=4).rows()}"
