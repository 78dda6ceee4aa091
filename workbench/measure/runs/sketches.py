"""Estimates from two sketches how far apart their arrays were."""

from __future__ import annotations

import numpy as np
import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.fingerprints.fingerprint import BUCKETS


def decoded(sketches: pl.Series) -> np.ndarray:
    """Give a row of buckets for each."""
    data = sketches.str.decode("base64", strict=False)
    if not (data.bin.size() == 8 * BUCKETS).fill_null(False).all():
        raise WorkbenchError("A recording is damaged (a sketch is incomplete). Copy it again, or record the run anew.")
    return np.frombuffer(b"".join(data.to_list()), "<f8").reshape(-1, BUCKETS)


def lengths(vectors: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.sqrt(np.square(vectors).sum(axis=-1))


def with_distances(pairs: pl.DataFrame) -> pl.DataFrame:
    """Add the `gap` between the two arrays of each pair, and the `distance`, which is relative to the larger norm.

    Both are 0 for equal bits, and null where either has no sketch or the sizes differ.
    """
    has_sketches = pl.col("sketch").is_not_null() & pl.col("sketch_b").is_not_null()
    is_due = pairs.select((~pl.col("equal") & has_sketches & (pl.col("size") == pl.col("size_b"))).fill_null(False))
    due, gaps = pairs.filter(is_due.to_series()), np.full(pairs.height, np.nan)
    with np.errstate(all="ignore"):
        gaps[is_due.to_series().to_numpy()] = lengths(decoded(due["sketch"]) - decoded(due["sketch_b"]))
    gap = pl.when("equal").then(0.0).otherwise(pl.Series(gaps).fill_nan(None))
    distance = (pl.col("gap") / pl.max_horizontal("norm", "norm_b")).fill_nan(0.0)
    has_other_non_finite = pl.col("non_finite") != pl.col("non_finite_b")
    distance = pl.when("equal").then(0.0).when(has_other_non_finite).then(np.inf).otherwise(distance)
    return pairs.with_columns(gap=gap).with_columns(distance=distance).drop("sketch", "sketch_b")
