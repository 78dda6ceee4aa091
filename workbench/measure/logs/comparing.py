"""`compare_logs`: pairs the cells of logs by step and column, and sets the timings aside."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from workbench.core.credentials import HIDDEN, is_secret, may_name_a_secret
from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path, file_labels
from workbench.core.phrases import listed
from workbench.core.privacy import anonymous, scrub
from workbench.core.provenance import Provenance
from workbench.formats.logs import columns, doubts, json_records, ranks, reading
from workbench.formats.logs.columns import Role
from workbench.formats.logs.reading import Column, Columns, Log
from workbench.measure.logs import pairing, steps
from workbench.measure.logs.drift import Drift

_LOG = logging.getLogger(__name__)

MAX_LOGS = 1000

_RECORDED = Provenance("recorded", "the machines that wrote the logs")
_ORDER = Column("order of lines", Role.RESULT, is_text=True)
_CASE = Column("letter case", Role.DOUBTFUL, is_text=True)
_A, _B = pl.col("a"), pl.col("b")


class NothingToCompare(WorkbenchError):
    """The logs hold no number, or only timings."""


def compare_logs(
    logs: Iterable[PathLike],
    *,
    step: str | None = None,
    ignore: str | Sequence[str] = (),
    compare: str | Sequence[str] = (),
) -> Drift:
    """Compare the logs of two or more runs with the first, step by step.

    A log is text as a program prints it, CSV or TSV, JSON, or TensorBoard's event file or folder.
    Timings, rates, memory figures and ids are set aside, and named in the result's `ignored`. All else counts.

    Parameters
    ----------
    step
        The column that numbers the steps, where its name is none such as step, iteration or epoch.
    ignore, compare
        Further columns to set aside, and columns to compare though they look like timings.
        Letter case does not count, and `*` stands for any text.

    Examples
    --------
    >>> _ = Path("a.log").write_text("step 1 | loss 2.31 | 8 ms/it\\nstep 2 | loss 2.10 | 9 ms/it\\n")
    >>> _ = Path("b.log").write_text("step 1 | loss 2.31 | 7 ms/it\\nstep 2 | loss 2.11 | 7 ms/it\\n")
    >>> drift = compare_logs(["a.log", "b.log"])
    >>> drift.first_step, drift.first_columns, drift.ignored
    (2, ['loss'], ['ms/it'])
    """
    is_single = isinstance(logs, str | bytes | os.PathLike | Mapping) or not isinstance(logs, Iterable)
    paths = [] if is_single else [as_path(path) for path in logs]
    if not 2 <= len(paths) <= MAX_LOGS:
        raise WorkbenchError(
            f"compare_logs needs from two to {MAX_LOGS:,} logs, and got {brief(logs)}. "
            "Give a list of paths, such as ['run1.log', 'run2.log']."
        )
    if not isinstance(step, str | None):
        raise WorkbenchError(f"step={brief(step)} is not allowed: give the name of a column.")
    ignore, compare = _names("ignore", ignore), _names("compare", compare)
    known = Columns(step, ignore, compare)
    return drift_of(_read(paths, known), known, _RECORDED)


def _read(paths: Sequence[Path], known: Columns) -> list[Log]:
    labels, files, numbers = [anonymous(label) for label in file_labels(paths)], [], 0
    for path, label in zip(paths, labels, strict=True):
        files.append(reading.text_of(path))
        numbers = reading.count_numbers(files[-1][0], numbers, label)
    texts = json_records.laid_out_alike([text for text, _ in files])
    logs = [
        reading.parse(text, label, known, is_cut=is_cut)
        for text, label, (_, is_cut) in zip(texts, labels, files, strict=True)
    ]
    names = [column.name for column in known.listed]
    for option, patterns in (("step", [known.step]), ("ignore", known.ignore), ("compare", known.compare)):
        for pattern in patterns:
            if pattern is not None and not any(columns.matches(name, [pattern]) for name in names):
                _refuse_unknown(option, pattern, (column.name for column in known.listed if not column.is_text))
    return logs


def drift_of(logs: Sequence[Log], known: Columns, provenance: Provenance) -> Drift:
    if {log.title_lines for log in logs} == {0, 1}:  # a spreadsheet's copy of a table
        logs = [_without_title(log) if log.title_lines else log for log in logs]
    pairs = _all_pairs(logs, known)
    clocks = _clocks(pairs, known)
    aside = [column.name for number, column in enumerate(known.listed) if column.role is Role.ASIDE or number in clocks]
    aside = [*dict.fromkeys([*map(scrub, aside), *(kind for log in logs for kind in log.left_out)])]
    if clocks:
        pairs = pairs.filter(~pl.col("column").is_in(clocks))
    is_value = ~pl.col("column").is_in([number for number, column in enumerate(known.listed) if column.is_text])
    if not pairs.select(((is_value & ~pl.col("is_step")) | ~pl.col("equal")).any()).item():
        timings = f" but {listed(aside)}, which were set aside" if aside else ""
        raise NothingToCompare(
            f"{listed([log.label for log in logs])} hold no numbers to compare{timings}. Give logs with results."
        )
    table = _table(pairs, known)
    differing = table.filter(~pl.col("equal")).select("run", "line", "column", "doubtful", "has_step")
    cut = [log.label for log in logs if log.is_cut or _breaks_off(log, logs)]
    is_open = differing.height and differing["doubtful"].all() and not cut
    return Drift(
        provenance=provenance,
        labels=[log.label for log in logs],
        table=table,
        ignored_columns=aside,
        differing_lines=differing.filter(~pl.col("has_step"))["line"].n_unique(),
        cut=cut,
        notes=[*_notes(logs)],
        inconclusive=doubts.clause(differing["column"].unique(maintain_order=True).to_list()) if is_open else None,
    )


def _without_title(log: Log) -> Log:
    cells = log.cells.filter(pl.col("row") > pl.col("row").min())
    return dataclasses.replace(log, cells=cells, left_out=[*log.left_out, f"the title of {log.label}"])


def _names(option: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set) or not all(isinstance(name, str) for name in names):
        raise WorkbenchError(f"{option}={brief(given)} is not allowed: give the name of a column, or a list of names.")
    return list(names)


def _refuse_unknown(option: str, pattern: str, names: Iterable[str]) -> None:
    known = listed([*dict.fromkeys(map(scrub, names))], 30)
    raise WorkbenchError(f"{option}={brief(pattern)} names no such column in the logs. Their columns are {known}.")


def _all_pairs(logs: Sequence[Log], known: Columns) -> pl.DataFrame:
    first, *others = (pairing.keyed(cells, known) for cells in steps.with_steps(logs, known))
    _LOG.debug("%s: %d rows, %d values", logs[0].label, logs[0].rows.height, first.height)
    return pl.concat(_pairs(first, other, run, known) for run, other in enumerate(others, 1))


def _pairs(first: pl.DataFrame, other: pl.DataFrame, run: int, known: Columns) -> pl.DataFrame:
    """With a pair more where only the order of lines differs, or the letter case of a name."""
    pairs = pairing.paired(first, other)
    line = pl.format("line {}", "line"), pl.format("line {}", "line_b")
    extra = [_finding(pairing.out_of_order(pairs), known.add(_ORDER), *line)] if pairs["equal"].all() else []
    # A name that changes its case only at some steps may be generated text, and no column.
    differs = pl.col("column") != pl.col("column_b")
    if pairs.select(differs.any()).item():
        names = pl.Series([column.name for column in known.listed])
        uneven = pairs.filter(differs & (~differs).any().over("column"))
        a, b = names.gather(uneven["column"]), names.gather(uneven["column_b"])
        extra.append(_finding(uneven, known.add(_CASE), a, b).filter(_A != _B))
    return pl.concat([pairs, *extra]).with_columns(run=pl.lit(run, pl.Int64))


def _finding(pairs: pl.DataFrame, column: int, a: pl.Expr | pl.Series, b: pl.Expr | pl.Series) -> pl.DataFrame:
    nothing = pl.lit(None, pl.Float64)
    return pairs.with_columns(column=pl.lit(column, pl.Int32), a=a, b=b, a_value=nothing, b_value=nothing, equal=False)


def _clocks(pairs: pl.DataFrame, known: Columns) -> list[int]:
    """The columns that their values show to be clocks, in every run in which they differ."""
    likely = [number for number, column in enumerate(known.listed) if column.role is Role.LIKELY_CLOCK]
    if not likely:
        return []
    cells = pairs.select("column", "run", "a", "b", "equal", "is_step").filter(pl.col("column").is_in(likely))
    verdicts: dict[int, bool] = {}
    for (number, _), rows in cells.partition_by("column", "run", as_dict=True).items():
        both = rows.drop_nulls()
        if not both["equal"].all():
            first = both.head(doubts.FIRST_VALUES)
            is_clock = doubts.is_a_clock(known.listed[number].name, first["a"].to_list(), first["b"].to_list())
            verdicts[number] = verdicts.get(number, True) and is_clock
    return [number for number, is_clock in verdicts.items() if is_clock]


def _table(pairs: pl.DataFrame, known: Columns) -> pl.DataFrame:
    def of_column(values: Iterable[Any], dtype: type[pl.DataType], name: str = "column") -> pl.Series:
        return pl.Series([*values], dtype=dtype).gather(pairs[name])

    # Steps and words that agree would only crowd the table.
    is_text = of_column((column.is_text for column in known.listed), pl.Boolean)
    is_number = pl.col("a_value").is_not_null()
    pairs = pairs.filter(~(pl.col("equal") & (pl.col("is_step") | is_text | ~(is_number | pl.col("has_step")))))
    pairs = _without_secrets(_without_secrets(pairs, "a", known), "b", known)
    names = [scrub(column.name) for column in known.listed]
    name, rank = of_column(names, pl.String), pl.col("rank")
    return pairs.select(
        "run",
        pl.col("line").cast(pl.Int64),
        of_column(map(_counter_name, names), pl.String, "counter").alias("counter"),
        *([pl.col("epoch").cast(pl.Int64)] if pairs["epoch"].count() else []),
        _steps(pairs["step"]),
        pl.when(rank == ranks.NONE).then(name).otherwise(name + " [rank" + rank.cast(pl.String) + "]").alias("column")
        if len(set(pairs["rank"].unique()) - {ranks.NONE}) > 1
        else name.alias("column"),
        *("a", "b", "equal", "a_value", "b_value"),
        *_gaps(),
        "has_step",
        doubtful=of_column((column.role is not Role.RESULT for column in known.listed), pl.Boolean),
    )


def _counter_name(name: str) -> str:
    name = name.lower().replace("_", " ")
    return {columns.UNNAMED: "step", "num updates": "update", "up.": "update", "ep.": "epoch"}.get(
        name, name.removesuffix(" num")
    )


def _without_secrets(pairs: pl.DataFrame, side: str, known: Columns) -> pl.DataFrame:
    """And without folders."""
    text, column, value = pl.col(side), pl.col("column"), pl.col(f"{side}_value")
    suspects = [number for number, each in enumerate(known.listed) if each.has_secrets or may_name_a_secret(each.name)]
    its_column = pl.coalesce("column_b", column) if side == "b" else column
    is_suspect = its_column.is_in(suspects) | (value.is_null() & text.str.contains(r"[/\\]"))
    found = pairs.select(column, text, is_suspect=is_suspect).with_row_index().filter("is_suspect", text.is_not_null())
    if found.is_empty():
        return pairs
    shown = {
        (number, cell): HIDDEN if is_secret(known.listed[number].name, cell) else scrub(cell)
        for number, cell in found.select(column, text).unique().rows()
    }
    texts = pairs[side].clone().scatter(found["index"], [shown[row] for row in found.select(column, text).rows()])
    return pairs.with_columns(texts).with_columns(pl.when(text != HIDDEN).then(value).alias(f"{side}_value"))


def _steps(steps: pl.Series) -> pl.Expr:
    return pl.col("step").cast(pl.Int64 if (steps == steps.floor()).all() else pl.Float64)


def _gaps() -> list[pl.Expr]:
    a, b = pl.col("a_value"), pl.col("b_value")
    absolute = pl.when(pl.col("equal") & a.is_not_null()).then(0.0).otherwise((a - b).abs())
    relative = pl.when(absolute == 0).then(0.0).otherwise(absolute / pl.max_horizontal(a.abs(), b.abs()))
    return [absolute.alias("absolute"), relative.alias("relative")]


def _breaks_off(log: Log, logs: Sequence[Log]) -> bool:
    """Whether its last line has no line break, and goes on in the other logs."""
    if not log.unended:
        return False
    whole = {shape for other in logs if other is not log for shape in other.shapes}
    return log.unended not in whole and any(shape.startswith(log.unended) for shape in whole)


def _notes(logs: Sequence[Log]) -> Iterable[str]:
    for log in logs:
        if log.doubtful_number:
            yield reading.doubt(log.label, log.doubtful_number)
        if log.unended and not log.unended.endswith(("}", "]")):
            yield f"{log.label} ends without a line break, so its last line may be cut."
