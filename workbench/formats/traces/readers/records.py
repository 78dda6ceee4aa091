"""The records of a CSV file, and their conversion from text to numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.phrases import numbered
from workbench.formats import printed_numbers
from workbench.formats.traces import tables
from workbench.formats.traces.readers import notation
from workbench.formats.traces.readers.reader import Reading
from workbench.formats.traces.readers.source import TraceFile

_COPY_OR_FAULT = r"(?:^|/)\s*\["  # after an NVTX range, too; a kernel has brackets only further on
_INDIVISIBLE = ["byte", "inst", "sector", "request", "cycle", "ns", "nsecond"]


@dataclass
class Records:
    source: TraceFile
    cells: pl.DataFrame
    """Text, under the layout's column names, with each record's `line`, its `section` of the file, and the number of
    the `table` whose header it is under."""
    units: list[dict[str, str | None]]
    """For each section, the unit of each column: from its heading, or from a row below the header."""
    metrics: dict[str, str]
    """The headings outside the layout, and their columns in `cells`."""
    headings: dict[str, str]
    """What the file calls the layout's columns."""
    cut: bool = False
    excerpt: bool = False
    caveats: list[str] = field(default_factory=list)
    mark: str = "."

    def keep_kernels(self) -> None:
        """Drop NVIDIA's rows without a grid: copies and page faults, with names such as "[CUDA memset]"."""
        has_grid = pl.any_horizontal(pl.col(tables.GRID).str.contains("[1-9]").fill_null(False))
        others = self.cells.filter(~has_grid).filter(~pl.col("name").str.contains(_COPY_OR_FAULT))
        if others.height:
            lines, name = numbered("line", others["line"].to_list()), brief(others["name"][0])
            self.caveats.append(f"Left out {lines}, without a grid and so no kernel, such as {name}.")
        self.cells = self.cells.filter(has_grid)

    def convert(
        self,
        whole: Sequence[str],
        times: Sequence[str] = (),
        *,
        default_unit: str = "",
        measured: pl.DataFrame | None = None,
        usual_mark: str = ".",
    ) -> pl.DataFrame:
        """`cells` with the `whole` columns as integers, and the `times` as nanoseconds.

        The metrics that were `measured` help to decide the decimal mark.
        """
        whole, times = ([name for name in group if tables.has(self.cells, name)] for group in (whole, times))
        factors = {column: self._nanoseconds(column, default_unit) for column in times}
        counts = [self.cells[column] for column in whole]
        counts += [self.cells[column].filter(factor == 1) for column, factor in factors.items()]
        reals = [self.cells[column].filter(factor != 1) for column, factor in factors.items()]
        if measured is not None:
            reals.append(measured["text"])
            is_total = pl.col("counter").str.ends_with(".sum") & pl.col("unit").is_in(_INDIVISIBLE)
            counts.append(measured.filter(is_total)["text"])
        self.mark = notation.decimal_mark(self.source, counts, reals, usual_mark)
        return self.cells.with_columns(
            *(self._integers(column, 1) for column in whole),
            *(self._integers(column, factor) for column, factor in factors.items()),
        )

    def reading(self, launches: pl.DataFrame, **found: Any) -> Reading:
        return Reading(launches, cut=self.cut, excerpt=self.excerpt, caveats=self.caveats, **found)

    def _nanoseconds(self, column: str, default: str) -> pl.Series:
        sizes = []
        for units in self.units:
            unit = units.get(column) or default
            if (size := notation.nanoseconds_per(unit)) is None:
                cause = f"gives the unknown unit {brief(unit)}" if unit else "gives no unit"
                raise self.source.error(
                    f"{cause} for its column {brief(self.headings[column])}. Export it again, and keep the units."
                )
            sizes.append(size)
        return pl.Series(sizes).gather(self.cells["section"])

    def _integers(self, column: str, factor: int | pl.Series) -> pl.Series:
        cells = self.cells[column]
        values = cells.cast(pl.Int64, strict=False)
        if not values.has_nulls() and (isinstance(factor, int) or (factor == 1).all()):
            return values
        plain = printed_numbers.plain(cells, self.mark)
        values = printed_numbers.scaled(plain, factor)
        if (wrong := cells.is_not_null() & values.is_null()).any():
            raise self._bad_cell(column, wrong, "which is no number that fits there. Correct or remove that line.")
        if column == "start_ns" and (wrong := cells.is_null()).any():
            raise self._bad_cell(column, wrong, "so that launch has no place. Correct or remove that line.")
        if isinstance(factor, int) and (wrong := plain.str.contains(r"\.[0-9]*[1-9][0-9]*$")).any():
            raise self._bad_cell(column, wrong, "which is no whole number. Correct or remove that line.")
        if column == "start_ns" and (wrong := plain.str.contains(r"^[0-9.]{1,8}[eE]\+?[12][0-9]$")).any():
            raise self._bad_cell(
                column, wrong, "rounded by a spreadsheet, so the order is lost. Use the profiler's own file."
            )
        return values

    def _bad_cell(self, column: str, wrong: pl.Series, complaint: str) -> WorkbenchError:
        line, text = self.cells.filter(wrong).select("line", column).row(0)
        value, heading = brief(text) if text else "no value", brief(self.headings[column])
        return self.source.error(f"has {value} in line {line}, column {heading}, {complaint}")
