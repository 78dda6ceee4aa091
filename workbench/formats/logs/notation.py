"""The values of a log's cells. The decimal mark is decided once for a log."""

from __future__ import annotations

import polars as pl

from workbench.formats import printed_numbers

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$"
_WITH_COMMA = rf"^[-+]?(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+),\d+{_EXPONENT}$"
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?$"


def in_plain_notation(cells: pl.Series) -> tuple[pl.Series, str | None]:
    """With a decimal point and no grouping; and a cell such as "1,234", if nothing tells what its comma is."""
    with_comma = cells.filter(cells.str.contains(",", literal=True))
    grouped = with_comma.str.contains(_GROUPED)
    decimals = (with_comma.str.contains(_WITH_COMMA) & ~grouped).sum()
    if not decimals and not grouped.any():
        return cells, None
    points = (cells.str.contains(rf"^[-+]?[\d,]*\.\d+{_EXPONENT}$") & ~cells.str.contains(_GROUPED_BY_POINTS)).sum()
    cell = pl.first()
    if decimals > points:
        is_number = cell.str.contains(_WITH_COMMA) | cell.str.contains(_GROUPED_BY_POINTS)
        plain = cell.str.replace_all(".", "", literal=True).str.replace(",", ".")
    else:
        is_number, plain = cell.str.contains(_GROUPED), cell.str.replace_all(",", "")
    doubtful = None if decimals or points else with_comma.filter(grouped)[0]
    return cells.to_frame().select(pl.when(is_number).then(plain).otherwise(cell)).to_series(), doubtful


def values_in(cells: pl.Series) -> pl.Series:
    """As float64, of cells in plain notation; null where one is no number."""
    values = cells.cast(pl.Float64, strict=False)
    unread = cells.filter(values.is_null()).drop_nulls().unique()
    if others := {cell: printed_numbers.value_of(cell) for cell in unread if printed_numbers.NUMBER.fullmatch(cell)}:
        return values.fill_null(cells.replace_strict(others, default=None, return_dtype=pl.Float64))
    return values
