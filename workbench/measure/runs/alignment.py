"""Pairs the rows of the same steps in two processes, whose modules and operations may differ in part."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import polars as pl

from workbench.formats.runs.layout import THREADED, Kind
from workbench.formats.runs.reading import RecordedProcess
from workbench.measure.runs.processes import ProcessPair
from workbench.measure.traces.identity import Identity, Pairs
from workbench.measure.traces.subsequence import common_subsequence

IS_OPERATION = pl.col("call").is_not_null()

_SHARED = ("step", "kind", "key")


def pair_rows(a: pl.DataFrame, b: pl.DataFrame, pair: ProcessPair) -> pl.DataFrame:
    """Give a row for each value, in the order of the steps, with the second run's columns ending in `_b`.

    `equal` is null for a value that only one run has.
    """
    is_in_step = a.height == b.height and a.select("step", "key").equals(b.select("step", "key"))
    if is_in_step and pair.resume is None and not _is_threaded(pair):
        pairs = a.hstack(_as_b(b)).with_columns(order=pl.col("position").cast(pl.Float64))
    else:
        pairs = _aligned(a, b, pair)
    parts = [pl.col(name) == pl.col(f"{name}_b") for name in ("digest", "size", "layout")]
    return pairs.with_columns(equal=pl.all_horizontal(parts))


def _aligned(a: pl.DataFrame, b: pl.DataFrame, pair: ProcessPair) -> pl.DataFrame:
    resumed_at = pair.resume.step if pair.resume else -1
    a, b = _comparable(a, pair.a, resumed_at), _comparable(b, pair.b, resumed_at)
    if _is_threaded(pair):
        a, b = (
            rows.sort("step", "call", pl.when(~IS_OPERATION).then("digest"), maintain_order=True) for rows in (a, b)
        )
    a, b = (_numbered(rows, resumed_at) for rows in (a, b))
    joint = ["step", "key", "visit"]
    values = a.filter(~IS_OPERATION), b.filter(~IS_OPERATION)
    parts = [_joined(*values, joint)]
    steps_a, steps_b = (rows.filter(IS_OPERATION).partition_by("step", as_dict=True) for rows in (a, b))
    for step in sorted(steps_a.keys() & steps_b.keys()):  # where one run was recorded more coarsely, that decides
        one, other = steps_a[step], steps_b[step]
        if step == (resumed_at,):
            batches = parts[0].filter(step=resumed_at, kind=Kind.BATCH).drop_nulls(["site", "site_b"])
            one = one.filter(pl.col("position") > batches["position"].min()) if batches.height else one.clear()
            other = other.filter(pl.col("position") > batches["position_b"].min()) if batches.height else other.clear()
        parts.append(_pair_operations(one, other, pair))
    # What only the second run has stands just before the next value that both have.
    following = pl.col("position").sort_by("position_b").backward_fill().fill_null(pl.max("position") + 1)
    order = following.gather(pl.col("position_b").arg_sort().arg_sort()).fill_null(0).over("step") - 0.5
    pairs = pl.concat(parts, how="diagonal").with_columns(order=pl.coalesce(pl.col("position").cast(pl.Float64), order))
    return pairs.sort("step", "order", "position_b").drop("visit")


def _is_threaded(pair: ProcessPair) -> bool:
    return THREADED in pair.a.settings or THREADED in pair.b.settings


def _comparable(rows: pl.DataFrame, process: RecordedProcess, resumed_at: int) -> pl.DataFrame:
    """Of a step's optimizer states, the last is the one used. A resume's first step begins unlike the other run's."""
    is_superseded = (pl.col("kind") == Kind.OPTIMIZER_STATE) & ~pl.col("key").is_last_distinct().over("step")
    is_aside = pl.col("kind").is_in([Kind.INITIAL, Kind.SAVED]) | (
        process.described(rows, "phase")["phase"] == "evaluation"
    )
    return rows.filter(~is_superseded & ~(is_aside & (pl.col("step") == resumed_at)))


def _numbered(rows: pl.DataFrame, resumed_at: int) -> pl.DataFrame:
    """Number the visits to each place within a step; in a resume's first step, from its end."""
    visit = pl.int_range(pl.len()).over("step", "key")
    from_the_end = pl.len().over("step", "key") - visit
    return rows.with_columns(visit=pl.when(pl.col("step") == resumed_at).then(from_the_end).otherwise(visit))


def _joined(a: pl.DataFrame, b: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    pairs = a.join(b, on=on, how="full", coalesce=True, suffix="_b")
    shared = [name for name in _SHARED if name not in on]
    return pairs.with_columns(pl.coalesce(name, f"{name}_b") for name in shared).drop(f"{name}_b" for name in shared)


def _as_b(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.exclude(_SHARED).name.suffix("_b"))


def _pair_operations(a: pl.DataFrame, b: pl.DataFrame, pair: ProcessPair) -> pl.DataFrame:
    calls_a, calls_b = _calls(a, pair.a), _calls(b, pair.b)
    left, right = _matching_calls(calls_a, calls_b)
    partners = dict(zip(calls_b["call"].gather(right), calls_a["call"].gather(left), strict=True))
    partner = pl.col("call").replace_strict(partners, default=-1 - pl.col("call"), return_dtype=pl.Int64)
    part = pl.int_range(pl.len()).over("call", "kind")
    a, b = a.with_columns(visit=pl.col("call"), part=part), b.with_columns(visit=partner, part=part)
    return _joined(a, b, ["visit", "kind", "part"]).drop("part")


def _calls(rows: pl.DataFrame, process: RecordedProcess) -> pl.DataFrame:
    """Give for each call what identifies it: closely, by its place, and by its name and sizes alone."""
    named = rows.hstack(process.described(rows, "name"))
    hashes = {"closely": ["key", "digest"], "by_place": ["key", "size"], "by_name": ["name", "size"]}
    return named.group_by("call", maintain_order=True).agg(
        pl.struct(columns).hash().sum().alias(name) for name, columns in hashes.items()
    )


def _matching_calls(a: pl.DataFrame, b: pl.DataFrame) -> Pairs:
    """Equal calls are paired first, so that an inserted one is not taken for its neighbour of the same name."""
    left, right = np.zeros(0, np.int64), np.zeros(0, np.int64)
    for column in ("closely", "by_place", "by_name"):
        distinct, codes = np.unique(np.concatenate([a[column].to_numpy(), b[column].to_numpy()]), return_inverse=True)
        identity = Identity.plain(len(distinct))
        codes_a, codes_b = codes[: a.height].astype(np.int32), codes[a.height :].astype(np.int32)
        lefts, rights = [left], [right]
        matched: list[tuple[int, int]] = list(zip(left.tolist(), right.tolist(), strict=True))
        for (x, y), (x_end, y_end) in pairwise([(-1, -1), *matched, (a.height, b.height)]):
            if x + 1 < x_end and y + 1 < y_end:
                (in_a, in_b), _ = common_subsequence(codes_a[x + 1 : x_end], codes_b[y + 1 : y_end], identity)
                lefts.append(x + 1 + in_a)
                rights.append(y + 1 + in_b)
        left, right = np.sort(np.concatenate(lefts)), np.sort(np.concatenate(rights))
    return left, right
