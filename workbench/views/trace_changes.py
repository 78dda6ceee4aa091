"""What changed in a launch that kept its name and its place."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from workbench.formats.traces import tables
from workbench.measure.traces.comparison import TraceComparison

_MOST_COUNTERS = 2


def described(order: TraceComparison, run: int, rows: pl.DataFrame) -> pl.DataFrame:
    """Some rows of `order.align(run)`, with `change`: such as "blocks 8 → 16", or null unless the launch changed."""
    reference, own = order.launches.filter(run=0), order.launches.filter(run=run)
    counters = order.counter_differences(run) if (rows["status"] == "changed").any() else None

    def change(row: Mapping[str, Any]) -> str | None:
        if counters is None or row["status"] != "changed":
            return None
        before, after = reference.row(row["reference_position"], named=True), own.row(row["position"], named=True)
        values = counters.filter(position=row["position"]).head(_MOST_COUNTERS)
        others = values.select("counter", "reference_value", "value").rows()
        return "; ".join(list(_changes(before, after)) or [_phrase(*each) for each in others]) or "a counter"

    return rows.with_columns(pl.Series("change", [change(row) for row in rows.iter_rows(named=True)], pl.String))


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for name, sides, total in (("grid", tables.GRID, "blocks"), ("block", tables.BLOCK, "threads")):
        old, new = ([launch[side] for side in sides] for launch in (before, after))
        if None not in old + new and old != new:
            yield _phrase(name, "×".join(map(str, old)), "×".join(map(str, new)))
        elif _differs(before[total], after[total]):
            yield _phrase(total, before[total], after[total])
    for name in ("instructions", "cycles"):
        if _differs(before[name], after[name]):
            yield _phrase(name, before[name], after[name])


def _differs(old: int | None, new: int | None) -> bool:
    return None not in (old, new) and old != new


def _phrase(name: str, *values: object) -> str:
    old, new = (f"{value:,}".removesuffix(".0") if isinstance(value, int | float) else value for value in values)
    return f"{name} {old} → {new}"
