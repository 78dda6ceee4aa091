"""A `Drift` in a few sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from workbench.core.phrases import counted, listed
from workbench.formats.logs import columns
from workbench.measure.logs.drift import IN_BOTH, Drift, plain_step

_SHOWN_CHARACTERS = 60
_LONG_NAME = 24
_MOST_COLUMNS = 4
_MOST_RANGES = 3


def summary(drift: Drift) -> str:
    sentences = [*_findings(drift)] if drift._first else [_agreement(drift)]
    if drift.cut:
        sentences.append(f"{listed(drift.cut)} {'is' if len(drift.cut) == 1 else 'are'} cut short or damaged")
    names = dict.fromkeys(name.partition(" #")[0] for name in drift.ignored_columns)
    aside = [listed(sorted(names, key=lambda name: len(name) > _LONG_NAME), 6)]
    if drift.ignored_lines:
        lines = counted(drift.differing_lines, "differing line") if drift.differing_lines else "timings in lines"
        aside.append(f"{lines} without a step")
    sentences.append(f"Not compared: {'; '.join(filter(None, [*aside, 'unprinted digits']))}")
    return " ".join(f"{sentence}." for sentence in sentences)


def _agreement(drift: Drift) -> str:
    rows = drift.table.filter(pl.col("run") == 1)
    counts, steps = (
        dict(rows.group_by("column", maintain_order=True).len().rows()),
        rows["step"].drop_nulls().n_unique(),
    )
    names = sorted(counts, key=lambda name: (counts[name] == 1, columns.importance(name)))
    extent = counted(steps, "step") if steps > 1 else counted(rows["line"].n_unique(), "line")
    lead = "Different: the logs agree only as far as they go," if drift.cut else "Equal as printed"
    return f"{lead} in {extent} of {len(drift.labels):,} logs: {listed(names)}"


def _findings(drift: Drift) -> Iterator[str]:
    first = drift._first
    if drift.inconclusive:
        yield f"Inconclusive: {drift.inconclusive}; first at {_where(drift, first)}, {_values(first)}"
    elif first["a"] is None or first["b"] is None:
        yield _lacking(drift, first)
    else:
        yield from _divergence(drift, first)
    yield from _nans(drift)
    yield from _missing_steps(drift)


def _divergence(drift: Drift, first: dict[str, Any]) -> Iterator[str]:
    """The result that matters most leads, and each other column has its own first step."""
    rows = drift._differing.filter(IN_BOTH, ~pl.col("doubtful"), pl.col("run") == first["run"])
    rows = rows.filter(drift._weight <= first["weight"]).vstack(rows.filter(drift._weight > first["weight"]))
    starts = rows.filter(pl.col("column").is_first_distinct()).head(1000).rows(named=True)
    together = sorted(drift.first_columns, key=columns.importance)
    series = [row for row in starts if row["step"] is not None and (row["has_step"] or _count(drift, row) > 1)]
    lead = min([first, *series], key=lambda row: (columns.importance(row["column"]), row["column"] not in together))
    names = together if lead["column"] in together or lead is first else [lead["column"]]
    among = f" ({drift.labels[first['run']]})" if len(drift.labels) > 2 else ""
    if names is together:
        yield f"Different from {_where(drift, first)}{among}, in {listed(names)}{_gap(drift, lead, names)}"
    else:
        yield f"Different in {names[0]} from {_where(drift, lead)}{among}{_gap(drift, lead, names)}"
        yield f"The first difference is at {_where(drift, first)}, in {listed(together)}"
    if later := [row for row in starts if row["column"] not in (*names, *together)]:
        later.sort(key=lambda row: (row not in series, columns.importance(row["column"])))
        places = [f"{row['column']} from {_where(drift, row)}" for row in later[:_MOST_COLUMNS]]
        yield f"Also in {listed([*places, *later[_MOST_COLUMNS:]], _MOST_COLUMNS)}"


def _gap(drift: Drift, lead: dict[str, Any], names: list[str]) -> str:
    row = drift.growth.filter(pl.col("column") == lead["column"]).row(0, named=True)
    if not (row["first_gap"] and row["widest_gap"] > 1.1 * row["first_gap"] and row["widest_step"] is not None):
        return f": {_values(lead)}"
    of = f" in {lead['column']}" if len(names) > 1 else ""
    return (
        f"; the relative gap{of} grows from {row['first_gap']:.1e} to {row['widest_gap']:.1e} "
        f"at {lead['counter'] or 'step'} {plain_step(row['widest_step']):,}"
    )


def _values(row: dict[str, Any]) -> str:
    a, b = row["a"] or "nothing", row["b"] or "nothing"
    if a == b:
        return "a folder or a secret, which is not shown"
    alike = next((place for place, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    start = max(alike - _SHOWN_CHARACTERS // 2, 0) if max(len(a), len(b)) > _SHOWN_CHARACTERS else 0
    return f"{a[start : start + _SHOWN_CHARACTERS]} against {b[start : start + _SHOWN_CHARACTERS]}"


def _lacking(drift: Drift, first: dict[str, Any]) -> str:
    side, other = "ab" if first["a"] is None else "ba"
    label, where = drift.labels[0 if side == "a" else first["run"]], _where(drift, first)
    rows = drift._rows.filter(pl.col("run") == first["run"], ~pl.col("doubtful"))
    differing = rows.filter(~pl.col("equal"))
    what = _content(differing.filter(pl.col(side).is_null()), other)
    if not differing[side].is_null().all():
        instead = differing.filter(pl.col(other).is_null(), pl.col("step").eq_missing(pl.lit(first["step"])))
        sentence = f"Different from {where}, where {label} lacks {what}"
        return f"{sentence} and has {_content(instead, side)}" if instead.height else sentence
    is_absent = rows.filter(pl.col("line") == first["line"])[side].is_null().all()
    if is_absent and rows[side].is_null().is_sorted():
        finding = f"ends before {where}"
    else:
        finding = f"lacks {what} at {where}"
        if first["has_step"]:
            finding = f"lacks {'values' if is_absent else what}, first at {where}"
    return f"Different: {label} {finding}; the values that both have are equal"


def _content(rows: pl.DataFrame, side: str) -> str:
    """What the first line of these rows holds."""
    line = rows.filter(pl.col("line") == pl.col("line").first()).select("column", side).rows()
    names = [name for name, _ in line if not columns.matches(name, [columns.TEXT])]
    return listed(names) if names else repr(line[0][1][:_SHOWN_CHARACTERS])


def _nans(drift: Drift) -> Iterator[str]:
    """Of each log, the result that matters most among those that turn to NaN for good, or else for a while."""
    has_nan = pl.col("a_value").is_nan() | pl.col("b_value").is_nan()
    if not drift.table.select(has_nan.any()).item():
        return
    said = 0
    for run, label in enumerate(drift.labels):
        value = pl.col("b_value" if run else "a_value")
        rows = drift._rows.filter(pl.col("run") == max(run, 1), value.is_not_null(), ~pl.col("doubtful"))
        stays = value.is_nan().cast(pl.Int8).cum_min(reverse=True).over("column") == 1
        starts = rows.filter(stays, (~pl.col("equal") | value.is_not_nan()).any().over("column"))
        starts = starts.filter(pl.col("column").is_first_distinct())
        if starts.height and said < _MOST_RANGES:
            row = min(starts.rows(named=True), key=lambda row: columns.importance(row["column"]))
            yield f"In {label}, {row['column']} is NaN from {_where(drift, row)}"
            said += 1
        elif said < _MOST_RANGES and (passing := rows.filter(value.is_nan(), ~pl.col("equal"), IN_BOTH)).height:
            firsts = passing.filter(pl.col("column").is_first_distinct()).rows(named=True)
            row = min(firsts, key=lambda row: columns.importance(row["column"]))
            count = passing.filter(pl.col("column") == row["column"]).height
            times = f"{count:,} times, first " if count > 1 else ""
            yield f"In {label}, {row['column']} is NaN {times}at {_where(drift, row)}"
            said += 1


def _missing_steps(drift: Drift) -> Iterator[str]:
    first = drift._first
    if drift._differing.select(IN_BOTH.all()).item():
        return
    rows = drift._rows.filter(pl.col("run") == first["run"], pl.col("step").is_not_null())
    if rows.is_empty():
        return
    counter = rows["counter"].mode().sort()[0]
    steps = rows.filter(pl.col("counter") == counter).group_by("step").agg(pl.col("a", "b").count() == 0).sort("step")
    has_named_one = False
    for side, label in (("a", drift.labels[0]), ("b", drift.labels[first["run"]])):
        stretches = steps.with_columns(stretch=pl.col(side).rle_id()).filter(side)
        ends = stretches.group_by("stretch", maintain_order=True).agg(low=pl.min("step"), high=pl.max("step"))
        ranges = [
            f"{plain_step(low):,}" if low == high else f"{plain_step(low):,} to {plain_step(high):,}"
            for _, low, high in ends.rows()
        ]
        if ranges:
            has_named_one = True
            yield f"Missing from {label}: {counter} {listed(ranges, _MOST_RANGES + 1)}"
    if not has_named_one and first["a"] is not None and first["b"] is not None:
        yield f"Only one of two logs has {counted(drift._differing.filter(~IN_BOTH).height, 'further value')}"


def _where(drift: Drift, row: dict[str, Any]) -> str:
    line = f"line {row['line']:,}"
    if row["step"] is None:
        return line
    step = f"{row['counter']} {plain_step(row['step']):,}"
    is_alike = [pl.col("step") == row["step"]]
    if row["epoch"] is not None and row["counter"] != "epoch":
        step = f"{step} of epoch {row['epoch']:,}"
        is_alike.append(pl.col("epoch") == row["epoch"])
    if not row["has_step"] and (row["column"] == columns.TEXT or _count(drift, row) == 1):
        return f"{line} (after {step})"
    return f"{step} ({line})" if _count(drift, row, *is_alike) > 1 else step


def _count(drift: Drift, row: dict[str, Any], *conditions: pl.Expr) -> int:
    """How many values its column has."""
    is_alike = pl.all_horizontal(pl.col("run") == row["run"], pl.col("column") == row["column"], *conditions)
    return int(drift.table.select(is_alike.sum()).item())
