"""`compare_logs`: pairs the cells of logs by step and column, and sets the timings aside."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path, file_labels
from workbench.core.phrases import listed
from workbench.core.privacy import anonymous, scrub, table_without_secrets
from workbench.core.provenance import Provenance
from workbench.logs import columns, lines, reading
from workbench.logs.columns import Timing
from workbench.logs.drift import Drift
from workbench.logs.reading import Log, LogRow

_LOG = logging.getLogger(__name__)

MAX_LOGS = 1000

_LISTED_LINES = 200
_SHOWN_CHARACTERS = 160
_KEY = ("counter", "step", "key", "occurrence")
_RECORDED = Provenance("recorded", "the machines that wrote the logs")
_HEX_LIKE_A_NUMBER = re.compile(r"\d+[eE]\d{3,}")  # a checksum such as 0e123456, which is not zero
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

    A log is text as a program prints it, CSV or TSV, JSON lines, or the transformers Trainer's state.
    Timings, clocks and rates are set aside, and named in the result's `ignored`.

    Parameters
    ----------
    step
        The column that numbers the steps, where its name is none such as step, iteration or epoch.
    ignore, compare
        Further columns to set aside, and columns to compare though they look like timings or have no step.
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
    labels, texts, numbers = [anonymous(label) for label in file_labels(paths)], [], 0
    for path, label in zip(paths, labels, strict=True):
        texts.append(reading.text_of(path))
        numbers = reading.count_numbers(texts[-1][0], numbers, label)
    parsed = [reading.parse(text, label, step) for (text, _), label in zip(texts, labels, strict=True)]
    for log, (_, was_cut) in zip(parsed, texts, strict=True):
        log.is_cut |= was_cut
    if step is not None and not any(row.counter for log in parsed for row in log.rows):
        _refuse_unknown("step", step, [name for row in parsed[0].rows for name in row.fields.names])
    return drift_of(parsed, _RECORDED, ignore, compare)


def drift_of(
    logs: Sequence[Log], provenance: Provenance, ignore: Sequence[str] = (), compare: Sequence[str] = ()
) -> Drift:
    has_steps, notes, cells = any(log.has_steps for log in logs), [], []
    for log in logs:
        if has_steps and compare:
            log.give_steps_to(compare)
        found, doubtful = log.cells(with_steps_only=has_steps)
        _LOG.debug(
            "%s: %d rows, %d values; steps from %s",
            log.label,
            len(log.rows),
            found.height,
            {*found["counter"].unique()},
        )
        cells.append(_keyed(found))
        if doubtful:
            notes.append(reading.doubt(log.label, doubtful))
        if log.ends_mid_line:
            notes.append(f"{log.label} ends without a line break, so its last line may be cut.")
    pair = _paired if has_steps else _paired_in_order
    pairs = pl.concat(pair(cells[0], other, run) for run, other in enumerate(cells[1:], 1))
    if respelled := pairs.filter(_is_cased_unevenly()).select("column", "column_b").head(1).rows():
        notes.append(
            "Letter case was not compared in names, such as {!r} against {!r}.".format(*map(scrub, respelled[0]))
        )
    cut = [
        log.label
        for run, log in enumerate(logs)
        if log.is_cut or (log.ends_mid_line and (_lacks_end(pairs, run) or _breaks_off(log, logs)))
    ]
    aside = _set_aside(pairs, ignore, compare)
    pairs = pairs.filter(~pl.col("column").is_in(aside))
    is_number = pl.col("a_value").is_not_null() | pl.col("b_value").is_not_null()
    if pairs.filter(is_number & ~pl.col("is_step")).is_empty() and pairs["equal"].all():
        timings = f" but {listed(aside)}, which were set aside" if aside else ""
        raise NothingToCompare(
            f"{listed([log.label for log in logs])} hold no numbers to compare{timings}. Give logs with results."
        )
    # Steps and words that agree would only crowd the table.
    equal, is_step = pl.col("equal"), pl.col("is_step")
    is_filler = (is_step | pl.col("is_text") | (_A.fill_null("") == "")) & equal
    is_filler |= is_step & (~equal & ~is_step).any().over("run", "line", "step")
    table = pairs.filter(~is_filler).select(
        "run", "line", "counter", _steps(pairs["step"]), "column", "a", "b", "equal", "a_value", "b_value", *_gaps()
    )
    other_lines, differing_lines = _other_lines(logs, aside) if has_steps else ([], 0)
    shown = [anonymous(text)[:_SHOWN_CHARACTERS] for text in other_lines[:_LISTED_LINES]]
    shown += [f"{len(other_lines) - len(shown):,} more lines"] * (len(other_lines) > len(shown))
    return Drift(
        provenance=provenance,
        labels=[log.label for log in logs],
        table=table_without_secrets(table.with_columns(_without_folders(table[name]) for name in ("column", "a", "b"))),
        ignored_columns=[scrub(name) for name in aside]
        + ["progress bars"] * any(log.has_progress_bars for log in logs),
        ignored_lines=shown,
        differing_lines=differing_lines,
        cut=cut,
        notes=notes,
    )


def _names(option: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set) or not all(isinstance(name, str) for name in names):
        raise WorkbenchError(f"{option}={brief(given)} is not allowed: give the name of a column, or a list of names.")
    return list(names)


def _refuse_unknown(option: str, pattern: str, names: Iterable[str]) -> None:
    known = listed([*dict.fromkeys(names)], 30)
    raise WorkbenchError(f"{option}={brief(pattern)} names no such column in the logs. Their columns are {known}.")


def _keyed(cells: pl.DataFrame) -> pl.DataFrame:
    """A step may come again, as in each epoch. Its n-th value in one log is then paired with the n-th in the other."""
    key, counter = (pl.col(name).str.to_lowercase().str.replace_all("_", " ") for name in ("column", "counter"))
    is_text = pl.col("column").str.contains(rf"^{columns.TEXT}(?: \[rank\d+\])?$")
    keyed = cells.with_columns(counter, key=key, is_step=(key == counter).fill_null(False), is_text=is_text)
    return keyed.with_columns(occurrence=pl.int_range(pl.len()).over("counter", "step", "key"))


def _paired(first: pl.DataFrame, other: pl.DataFrame, run: int) -> pl.DataFrame:
    """In the order of the first log; what only the other has stands where it does there."""
    first, other = first.with_row_index("place"), other.with_row_index("place")
    joined = first.join(other, on=_KEY, how="full", coalesce=True, nulls_equal=True, suffix="_b").sort("place_b")
    place = pl.col("place").fill_null(pl.col("place").forward_fill()).fill_null(0)
    pairs = joined.sort(place, pl.col("place").is_null(), "place_b").select(
        *(pl.coalesce(name, f"{name}_b") for name in ("line", "column", "is_step", "is_text")),
        "column_b",
        "counter",
        "step",
        run=pl.lit(run, pl.Int64),
        a="printed",
        b="printed_b",
        a_value="value",
        b_value="value_b",
    )
    respelled = pairs.filter(_A != _B, pl.col("a_value") == pl.col("b_value")).select("a", "b").unique()
    alike = [f"{a} {b}" for a, b in respelled.rows() if _is_same_number(a, b)]
    return pairs.with_columns(
        equal=(_A.fill_null("") == _B.fill_null("")) | (_A + " " + _B).is_in(alike).fill_null(False)
    )


def _paired_in_order(first: pl.DataFrame, other: pl.DataFrame, run: int) -> pl.DataFrame:
    """Without steps, the same lines in another order are a difference, unless they come from different ranks."""
    pairs = _paired(first, other, run)
    if pairs["a"].has_nulls() or pairs["b"].has_nulls():  # pairing by place would lose its way after an extra line
        return pairs
    place = pl.col("row").rank("dense").over(pl.col("key").str.extract(r"(\[rank\d+\])$"))
    key = pl.format("{} {}", place, "key")
    return _paired(first.with_columns(key=key), other.with_columns(key=key), run)


def _is_cased_unevenly() -> pl.Expr:
    """A name that changes its case only at some steps may be generated text, and no column."""
    differs = pl.col("column") != pl.col("column_b")
    return differs & (~differs).any().over("run", "column")


def _breaks_off(log: Log, logs: Sequence[Log]) -> bool:
    """Whether its last line has no step, and goes on in a log that ends with a line break."""
    if not log.rows or log.rows[-1].step is not None or not (last := log.rows[-1].source.strip()):
        return False
    whole = {row.source.strip() for other in logs if not other.ends_mid_line for row in other.rows}
    return last not in whole and any(line.startswith(last) for line in whole)


def _lacks_end(pairs: pl.DataFrame, run: int) -> bool:
    """Whether its last line has fewer values than the other log's, if only a timing."""
    last = pairs.filter(pl.col("run") == max(run, 1)).filter(pl.col("line") == pl.col("line").last())
    return last["b" if run else "a"].has_nulls() and last["b" if run else "a"].count() > 0


def _is_same_number(a: str, b: str) -> bool:
    """1.50 is 1.5, but float64 cannot tell long integers apart, and -0.0 is not 0.0."""
    if _HEX_LIKE_A_NUMBER.fullmatch(a) or _HEX_LIKE_A_NUMBER.fullmatch(b):
        return a.lower() == b.lower()
    try:
        left, right = Decimal(a), Decimal(b)
        return (left == right or (left.is_nan() and right.is_nan())) and left.is_signed() == right.is_signed()
    except InvalidOperation:
        return a.lower() == b.lower()


def _set_aside(pairs: pl.DataFrame, ignore: Sequence[str], compare: Sequence[str]) -> list[str]:
    differs = ~pl.col("equal").filter(_A.is_not_null() & _B.is_not_null())
    cell, change = pl.coalesce(_A, _B), pl.col("a_value").diff()
    # Simulated time runs on, while the time that a step took falls about as often as it rises.
    is_duration = pl.col("column").first().str.contains(r"(?i)^(?:time|duration)\b") & (
        (change < 0).any() & (2 * (change < 0).sum() >= (change > 0).sum())
    )
    # No two clocks start alike to five digits, unless they count from 1970. Three do for a time that only runs on.
    a, b = pl.col("a_value"), pl.col("b_value")
    digits = _A.str.replace(r"[eE].*", "").str.replace_all(r"^[-+0.]+|\D", "").str.len_chars()
    is_alike = ((digits >= 5) & ((a - b).abs() < 1e-5 * a.abs())) | ((digits >= 3) & (a == b) & (change >= 0).all())
    starts_alike = (is_alike & (a < 1e9)).filter(a != 0).first().fill_null(False)
    by_run = pairs.group_by("column", "run", maintain_order=True).agg(
        # A clock differs from the start. Simulated time agrees for as long as the runs do.
        like_a_clock=((differs.head(3).any() & (differs.mean() >= 0.5)) | is_duration) & ~starts_alike & ~(a < 0).any(),
        is_clock=cell.str.contains(f"(?i)^{lines.CLOCK}?$").all() & (cell != "").any() & ~pl.col("is_text").any(),
    )
    found = by_run.drop("run").group_by("column", maintain_order=True).agg(pl.all().any())
    for option, patterns in (("ignore", ignore), ("compare", compare)):
        for pattern in patterns:
            if not any(columns.matches(name, [pattern]) for name in found["column"]):
                _refuse_unknown(option, pattern, found["column"])
    aside = []
    for name, like_a_clock, is_clock in found.rows():
        kind = columns.timing(name)
        is_timing = kind is Timing.YES or (kind is Timing.PERHAPS and like_a_clock)
        is_timing |= is_clock and bool(like_a_clock or columns.may_be_a_date(name))
        if (is_timing or columns.matches(name, ignore)) and not columns.matches(name, compare):
            aside.append(name)
    return aside


def _steps(steps: pl.Series) -> pl.Expr:
    return pl.col("step").cast(pl.Int64 if (steps == steps.floor()).all() else pl.Float64)


def _gaps() -> list[pl.Expr]:
    a, b = pl.col("a_value"), pl.col("b_value")
    absolute = pl.when(pl.col("equal") & a.is_not_null()).then(0.0).otherwise((a - b).abs())
    relative = pl.when(absolute == 0).then(0.0).otherwise(absolute / pl.max_horizontal(a.abs(), b.abs()))
    return [absolute.alias("absolute"), relative.alias("relative")]


def _without_folders(texts: pl.Series) -> pl.Series:
    suspects = texts.filter(texts.str.contains(r"[/\\]")).unique()
    return texts.replace({text: scrub(text) for text in suspects}) if len(suspects) else texts


def _other_lines(logs: Sequence[Log], aside: Sequence[str]) -> tuple[list[str], int]:
    """The lines without a step that differ, and the most in one log that do so in more than timings. Those lead."""

    def without_timings(row: LogRow) -> tuple[Any, ...]:
        pairs = zip(row.fields.names, row.fields.values, strict=True)
        return tuple(pair for pair in pairs if pair[0] not in aside and columns.timing(pair[0]) is Timing.NO)

    def whole(row: LogRow) -> tuple[Any, ...]:
        return *row.fields.names, *row.fields.values

    first, *others = ([row for row in log.rows if row.step is None] for log in logs)
    found: dict[tuple[str, int, str], bool] = {}
    for log, rows in zip(logs[1:], others, strict=True):
        for label, ours, theirs in ((logs[0].label, first, rows), (log.label, rows, first)):
            unmatched, similar = Counter(map(whole, theirs)), Counter(map(without_timings, theirs))
            for row in ours:
                unmatched[whole(row)] -= 1
                similar[without_timings(row)] -= 1
                if unmatched[whole(row)] < 0:
                    source = row.source.strip() or " ".join(whole(row))
                    key = label, row.line, source[: 4 * _SHOWN_CHARACTERS]
                    found[key] = found.get(key, True) and similar[without_timings(row)] >= 0
    by_log = Counter(label for (label, _, _), only_timings in found.items() if not only_timings)
    ordered = sorted(found, key=lambda key: (found[key], key[1]))
    return [f"line {line:,} of {label}: {text}" for label, line, text in ordered], max(by_log.values(), default=0)
