"""Pairs the cells of two logs by step and column."""

from __future__ import annotations

import re
from decimal import Decimal, InvalidOperation

import numpy as np
import polars as pl

from workbench.formats import printed_numbers
from workbench.formats.logs.reading import Columns

_KEY = ["rank", "counter_key", "epoch", "step", "key"]
_SHARED = ("line", "rank", "column", "counter", "epoch", "step", "has_step", "is_step")
_HEX_LIKE_A_NUMBER = re.compile(r"\d+[eE]\d{3,}")  # a checksum such as 0e123456, which is not zero
_A, _B = pl.col("a"), pl.col("b")


def keyed(cells: pl.DataFrame, known: Columns) -> pl.DataFrame:
    """Names pair in any letter case."""
    keys: dict[tuple[str, bool], int] = {}
    names = ((column.name.lower().replace("_", " "), column.is_text) for column in known.listed)
    key = pl.Series([keys.setdefault(name, len(keys)) for name in names], dtype=pl.Int32)
    is_text = pl.Series([column.is_text for column in known.listed], dtype=pl.Boolean)
    column = cells["column"]
    return cells.with_columns(
        key=key.gather(column), counter_key=key.gather(cells["counter"]), is_text=is_text.gather(column)
    )


def paired(first: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """In the order of the first log; what only the other has stands where it does there."""
    if first.select(_KEY).equals(other.select(_KEY)):
        pairs = first.select(*_SHARED, "row", a="printed").hstack(_of_other(other))
    else:
        places = _places(first, other)
        in_either = places["a"].fill_null(places["b"] + first.height)
        pairs = pl.DataFrame([pl.concat([first[name], other[name]]).gather(in_either) for name in _SHARED])
        pairs = pairs.hstack(first.select("row", a="printed").select(pl.all().gather(places["a"])))
        pairs = pairs.hstack(_of_other(other).select(pl.all().gather(places["b"])))
    pairs = pairs.with_columns(
        a_value=printed_numbers.values_in(pairs["a"]), b_value=printed_numbers.values_in(pairs["b"])
    )
    a, b = pl.col("a_value"), pl.col("b_value")
    respelled = pairs.select("a", "b", "a_value", "b_value").filter(a == b, _A != _B).select("a", "b").unique()
    equal = _A == _B
    if alike := [f"{a} {b}" for a, b in respelled.rows() if _is_same_number(a, b)]:
        equal |= (_A + " " + _B).is_in(alike)
    return pairs.with_columns(equal=equal.fill_null(False))


def out_of_order(pairs: pl.DataFrame) -> pl.DataFrame:
    """The first pair in each rank whose line has no step, and comes after a later line in the other log."""
    row = pl.col("row_b")
    loose = pairs.filter(~pl.col("has_step"), pl.col("row").is_not_null(), row.is_not_null())
    return loose.filter(row > row.cum_min(reverse=True).over("rank", "counter", "step")).unique(
        "rank", keep="first", maintain_order=True
    )


def _of_other(other: pl.DataFrame) -> pl.DataFrame:
    return other.select(b="printed", column_b="column", row_b="row", line_b="line")


def _places(first: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """`a` and `b`, the places of the cells of each pair.

    A step may come again, as in each epoch. Its n-th value in one log is then paired with the n-th in the other.
    Equal words are paired first, so that a line more does not put the following ones out of step.
    """
    ours, theirs = _hashed(first).with_row_index("a"), _hashed(other).with_row_index("b")
    found = [_by_turn(ours, theirs, "with_words")]
    left, right = _unpaired(ours, "a", found), _unpaired(theirs, "b", found)
    found.append(_by_turn(left, right, "key"))
    left, right = _unpaired(ours, "a", found), _unpaired(theirs, "b", found)
    for rest, whole, partner, side in ((left, first, theirs, "a"), (right, other, ours, "b")):
        shared = rest.filter(pl.col("key").is_in(partner["key"].implode())) if rest.height else rest
        if shared.height:
            again = shared.filter(_is_replayed(whole)[shared[side].to_numpy()])
            found.append(again.join(partner.unique("key", keep="last"), on="key").select("a", "b"))
    alone = [_unpaired(ours, "a", found).select("a"), _unpaired(theirs, "b", found).select("b")]
    places = pl.concat([*found, *alone], how="diagonal").sort("b")
    place = _A.fill_null(pl.when(_B.is_not_null()).then(_A).forward_fill()).cast(pl.Int64).fill_null(-1)
    return places.sort(place, _A.is_null(), "b")


def _hashed(cells: pl.DataFrame) -> pl.DataFrame:
    """One integer sorts and joins several times as fast as the columns that it stands for."""
    key, words = pl.lit(cells.select(_KEY).hash_rows()), pl.when("is_text").then(pl.col("printed").hash()).otherwise(0)
    return cells.select(key=key, with_words=key ^ words)


def _by_turn(ours: pl.DataFrame, theirs: pl.DataFrame, key: str) -> pl.DataFrame:
    return _with_turn(ours, "a", key).join(_with_turn(theirs, "b", key), on="turn").select("a", "b")


def _with_turn(cells: pl.DataFrame, side: str, key: str) -> pl.DataFrame:
    """The key of a cell, plus how many cells with that key precede it."""
    cells, place = cells.select(side, key).sort(key, maintain_order=True), pl.int_range(pl.len(), dtype=pl.UInt64)
    start = pl.when(pl.col(key).ne_missing(pl.col(key).shift())).then(place).forward_fill()
    return cells.select(side, turn=pl.col(key) + (place - start))


def _unpaired(cells: pl.DataFrame, side: str, found: list[pl.DataFrame]) -> pl.DataFrame:
    is_left = np.ones(cells.height, bool)
    for pairs in found:
        is_left[pairs[side].to_numpy()] = False
    return cells.filter(is_left)


def _is_replayed(cells: pl.DataFrame) -> np.ndarray:
    """Whether a cell's step is run again, by a job that went back to its checkpoint rather than to its start."""
    step, series = pl.col("step"), ["rank", "counter_key", "epoch"]
    went_back_to, had_reached = (pl.when(step.diff() < 0).then(at).forward_fill() for at in (step, step.cum_max()))
    is_replayed = (went_back_to > step.min()) & (step <= had_reached)
    # A rare value shows no step back of its own, and among the tags of several folders only each tag's own shows.
    return cells.select((is_replayed.over(series) | is_replayed.over(*series, "key")).fill_null(False))[:, 0].to_numpy()


def _is_same_number(a: str, b: str) -> bool:
    """1.50 is 1.5, but float64 cannot tell long integers apart, and -0.0 is not 0.0."""
    if _HEX_LIKE_A_NUMBER.fullmatch(a) or _HEX_LIKE_A_NUMBER.fullmatch(b):
        return a.lower() == b.lower()
    try:
        left, right = Decimal(a), Decimal(b)
        return (left == right or (left.is_nan() and right.is_nan())) and left.is_signed() == right.is_signed()
    except InvalidOperation:
        return a.lower() == b.lower()
