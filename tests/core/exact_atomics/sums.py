"""Addends that are hard to sum, and their right sums by exact fractions."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np


def nearest(exact, dtype):
    """Ties go to even."""
    info = np.finfo(dtype)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()  # denominators are powers of two
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(exact / unit) * unit
    if abs(rounded) > Fraction(float(info.max)):
        return math.inf if exact > 0 else -math.inf
    return float(rounded)


def right_sums(targets, index, addends):
    sums = targets.copy()
    for at in np.unique(index):
        counts = Counter([float(targets[at]), *addends[index == at].tolist()])
        if not_finite := [value for value in counts if not math.isfinite(value)]:
            sums[at] = np.nan if math.isnan(sum(not_finite)) else sum(not_finite)
        elif (exact := sum(Fraction(value) * count for value, count in counts.items())) or targets[at]:
            sums[at] = nearest(exact, targets.dtype)
    return sums


def any_finite(random, dtype, size):
    values = random.integers(0, 256, size * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    return np.where(np.isfinite(values), values, dtype(1))


def ordinary(random, dtype):
    return random.normal(size=300), random.integers(0, 300, 5000), random.normal(size=5000)


def every_exponent(random, dtype):
    return any_finite(random, dtype, 60), random.integers(0, 60, 600), any_finite(random, dtype, 600)


def cancellation(random, dtype):
    index, large = random.integers(0, 20, 300), any_finite(random, dtype, 300)
    return np.zeros(20), np.r_[index, index, 0:20], np.r_[large, -large, any_finite(random, dtype, 20)]


def subnormals(random, dtype):
    info = np.finfo(dtype)
    steps = random.integers(-(1 << info.nmant), 1 << info.nmant, 200)
    return np.zeros(50), random.integers(0, 50, 200), steps * info.smallest_subnormal


def in_rows(*rows):
    """Each row is a target's old value and then its addends."""
    index = [at for at, row in enumerate(rows) for _ in row[1:]]
    return [row[0] for row in rows], index, [addend for row in rows for addend in row[1:]]


def ties(random, dtype):
    ulp, tiny = np.finfo(dtype).eps, np.finfo(dtype).smallest_subnormal
    return in_rows(
        (1, ulp / 2), (1 + ulp, ulp / 2), (1, ulp / 2, tiny), (1 + ulp, ulp / 2, -tiny), (-1, -ulp / 4, -ulp / 4, -tiny)
    )


def overflow(random, dtype):
    most = np.finfo(dtype).max
    return in_rows((most, most), (-most, -most), (most, *[most] * 9000, *[-most] * 9000), (0, *[most] * 9000))


def not_finite(random, dtype):
    inf, nan = np.inf, np.nan
    return in_rows((1, inf, 2), (1, -inf), (1, inf, -inf), (inf, -inf), (inf, 3), (1, nan, 2), (nan, 1), (5, 1))


def zeros(random, dtype):
    return in_rows((-0.0, -0.0), (-0.0, 1, -1), (0.0, -0.0), (1, -1), (-1, 1), (-0.0, 1))


def words_that_wrap(random, dtype):
    """These have all their bits at the top of a word, which so wraps after a few hundred or thousand."""
    large = np.nextafter(dtype(512), dtype(0))
    return in_rows((0.1, *[large] * 20_000), (0.1, *[-large] * 20_000), (1e-30, *[large] * 9000, *[-large] * 9000))


CASES = (ordinary, every_exponent, cancellation, subnormals, ties, overflow, not_finite, zeros, words_that_wrap)


def case_arrays(case, dtype):
    """The targets, the index of each addend's target, and the addends."""
    targets, index, addends = case(np.random.default_rng(0), dtype)
    return np.array(targets, dtype), np.array(index, np.int32), np.array(addends, dtype)
