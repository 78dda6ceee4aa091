"""Merges the reports of batches into what one process would have found for the same outputs."""

from __future__ import annotations

from typing import cast

import polars as pl

from workbench.core.folds.host_fold import HostFold
from workbench.core.folds.tally import Tally
from workbench.measure.pool.batch import BatchReport


class MergedTally(Tally):
    """Lives on the host, so that the caller needs no GPU. Runs are numbered in the order of their reports."""

    def __init__(self, keep: int | None) -> None:
        super().__init__(keep)
        self._numbers: dict[str, int] = {}
        self._workers: list[int] = []

    @property
    def first_bytes(self) -> int:
        return sum(leaf.nbytes for leaf in self.kept.get(0, ()))

    @property
    def full(self) -> bool:
        """Whether a further output like the first would not be kept."""
        return bool(self.rows) and not self._has_room(self.first_bytes)

    def merge(self, report: BatchReport, worker: int) -> None:
        for row in report.rows:
            is_new = row.digest not in self._numbers
            number = self._numbers.setdefault(row.digest, len(self._numbers))
            if not self.rows:
                self.add(report.outputs[row.digest], row.seconds)
                continue
            self.rows.append(row._replace(result=number))
            if is_new and row.digest in report.outputs:
                self._consider_keeping(report.outputs[row.digest])
        self._workers += [worker] * len(report.rows)
        self.reshaped |= report.reshaped
        for layout, totals in report.totals.items():
            cast(HostFold, self.folds[layout]).merge(totals)

    def table(self) -> pl.DataFrame:
        return super().table().with_columns(worker=pl.Series(self._workers, dtype=pl.Int64))
