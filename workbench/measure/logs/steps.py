"""Gives each row of some logs its step: its own, that of the record around it, or the last before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from workbench.formats.logs import columns
from workbench.formats.logs.columns import Role
from workbench.formats.logs.reading import Columns, Log

_NO_COUNTER = -1
_FEWEST_GUESSED = 3


def with_steps(logs: Sequence[Log], known: Columns) -> list[pl.DataFrame]:
    """The cells of each log, with `line`, `rank`, `step`, the column that is its `counter`, and whether it `has_step`.

    `epoch` tells apart the steps that start again in each. `is_step` marks the cell that gave the step.
    """
    ranks = np.array([_NO_COUNTER if column.counter is None else column.counter for column in known.listed], np.int8)
    candidates = [_candidates(log, ranks) for log in logs]
    counting = _counting(candidates, known)
    own = [_best(cells.filter(pl.col("column").is_in(counting))) for cells in candidates]
    rows = [_filled(log.rows, steps) for log, steps in zip(logs, own, strict=True)]
    epochs = [_epochs(each, cells) for each, cells in zip(rows, candidates, strict=True)]
    starts_again = any(_starts_again(each, epoch) for each, epoch in zip(rows, epochs, strict=True))
    found = []
    for log, steps, its_rows, epoch in zip(logs, own, rows, epochs, strict=True):
        is_step = np.zeros(log.cells.height, bool)
        is_step[steps["cell"].to_numpy()] = True
        # A step that has other cells is compared through them.
        source = its_rows["source"].fill_null(steps.height).to_numpy()[log.cells["row"].to_numpy()]
        is_aside = np.array([column.role is Role.ASIDE for column in known.listed], bool)[
            log.cells["column"].to_numpy()
        ]
        has_others = np.bincount(source[~is_step & ~is_aside], minlength=steps.height + 1) > 0
        cells = log.cells.with_columns(is_step=is_step).filter(np.where(is_step, ~has_others[source], ~is_aside))
        its_rows = its_rows.drop("source").with_columns(epoch=epoch if starts_again else pl.lit(None))
        found.append(cells.hstack(its_rows[cells["row"]]))
    return found


def _candidates(log: Log, ranks: np.ndarray) -> pl.DataFrame:
    """A step that is no whole number is a step size, but an epoch, a time or the user's choice may be any."""
    rank = ranks[log.cells["column"].to_numpy()]
    places = np.flatnonzero(rank != _NO_COUNTER)
    cells = log.cells[places].with_columns(cell=places, order=rank[places])
    step = pl.col("step")
    may_be_any = pl.col("order").is_in([columns.CHOSEN_RANK, columns.EPOCH_RANK, columns.GUESSED_RANK])
    cells = cells.with_columns(step=pl.col("printed").cast(pl.Float64, strict=False))
    return cells.filter(step.abs() < 2**53, may_be_any | (step == step.floor()))


def _counting(candidates: Sequence[pl.DataFrame], known: Columns) -> list[int]:
    """The columns that number steps. One without such a name must count up, and alike in all logs."""
    by_column = [
        {
            key[0]: cells["step"].to_numpy()
            for key, cells in each.select("column", "step").partition_by("column", as_dict=True).items()
        }
        for each in candidates
    ]
    counting, guessed = [], []
    for number in sorted({number for each in by_column for number in each}):
        column, series = known.listed[number], [each[number] for each in by_column if number in each]
        if column.counter == columns.GUESSED_RANK:
            if _counts_up(series, is_time=column.role is not Role.RESULT or column.name == "t"):
                guessed.append(number)
        elif max(map(len, series)) > 1 or known.step is not None or columns.is_a_plain_counter(column.name):
            counting.append(number)

    def most_rows(numbers: list[int]) -> int:
        return max((len(each.get(number, ())) for each in by_column for number in numbers), default=0)

    return counting + [number for number in guessed if most_rows([number]) > most_rows(counting)]


def _counts_up(series: list[np.ndarray], *, is_time: bool) -> bool:
    longest = max(series, key=len)
    if len(np.unique(longest[:1000])) < _FEWEST_GUESSED or any(
        (np.diff(steps) < 0).mean() > 0.05 for steps in series if len(steps) > 1
    ):
        return False
    if not is_time and any((steps != np.floor(steps)).any() for steps in series):
        return False
    return all(np.isin(steps, longest).mean() > 0.9 for steps in series)


def _best(candidates: pl.DataFrame) -> pl.DataFrame:
    if candidates["row"].is_duplicated().any():
        candidates = candidates.sort("row", "order", maintain_order=True).filter(pl.col("row").is_first_distinct())
    return candidates


def _filled(rows: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
    source = np.full(rows.height, -1)
    source[own["row"].to_numpy()] = np.arange(own.height)
    if (rows["braces"] != 0).any():
        _share_within_braces(source, rows["braces"].to_numpy(), own["order"].to_numpy())
    places = pl.Series(source).set(pl.Series(source < 0), None)
    rows = rows.select("line", "rank").with_columns(source=places, has_step=source >= 0)
    last = pl.col("source").forward_fill()
    places = rows.select(last if rows["rank"].n_unique() == 1 else last.over("rank")).to_series()
    return rows.with_columns(source=places, counter=own["column"].gather(places), step=own["step"].gather(places))


def _share_within_braces(source: np.ndarray, braces: np.ndarray, order: np.ndarray) -> None:
    """A record that is laid out over lines may give its step last. One that holds other records shares none."""
    records: list[tuple[int, list[int]]] = []  # the first row of each that is open, and its possible steps
    rows = np.flatnonzero((braces != 0) | (source >= 0))
    orders, last_shared = order.tolist(), -1
    for row, change, step in zip(rows.tolist(), braces[rows].tolist(), source[rows].tolist(), strict=True):
        records += [(row, []) for _ in range(change)]
        if step >= 0 and records:
            records[-1][1].append(step)
        for _ in range(min(-change, len(records))):
            start, steps = records.pop()
            if steps and start > last_shared and len({orders[step] for step in steps}) == len(steps):
                source[start : row + 1], last_shared = min(steps, key=orders.__getitem__), row


def _epochs(rows: pl.DataFrame, candidates: pl.DataFrame) -> pl.Series:
    epochs = candidates.filter(pl.col("order") == columns.EPOCH_RANK)
    epoch = np.full(rows.height, np.nan)
    epoch[epochs["row"].to_numpy()] = epochs["step"].floor().to_numpy()
    last = pl.col("epoch").forward_fill()
    if epochs.is_empty():
        return pl.Series(epoch, nan_to_null=True)
    return rows.with_columns(epoch=pl.Series(epoch, nan_to_null=True)).select(last.over("rank")).to_series()


def _starts_again(rows: pl.DataFrame, epoch: pl.Series) -> bool:
    if not epoch.count():
        return False
    goes_back = (pl.col("step").diff() < 0) & (pl.col("epoch").diff() > 0)
    return bool(
        rows.with_columns(epoch=epoch).filter("has_step").select(goes_back.over("rank", "counter").any()).item()
    )
