"""Choosing among the arrays of a nested output, and listing them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.folds.statistics import LeafStatistics
from workbench.measure.comparing.diff import has_distances
from workbench.views.page import Table

_LONGEST_NAME = 36


def most_changed_first(outputs: Sequence[LeafStatistics], leads: Sequence[str] = ()) -> list[LeafStatistics]:
    """Those at the paths `leads` go before all others, in that order."""
    places = {path: place for place, path in enumerate(reversed(leads), 1)}

    def rank(leaf: LeafStatistics) -> tuple[int, int, bool, int, int]:
        spread = leaf.spread
        return places.get(leaf.path, 0), spread.changed, leaf.format.kind != "text", spread.max_ulp, leaf.size

    return sorted(outputs, key=rank, reverse=True)


def choose(outputs: Sequence[LeafStatistics], path: str | None) -> LeafStatistics:
    """The leaf with this path or name; for None, the one that changed most."""
    if path is None and outputs:
        return most_changed_first(outputs)[0]
    for leaf in outputs:
        if path in (leaf.path, leaf.name):
            return leaf
    paths = brief([leaf.path for leaf in outputs])
    raise WorkbenchError(f"output={brief(path)} is not part of this result: choose one of {paths}.")


def titled(title: str, leaf: LeafStatistics) -> str:
    if not leaf.path:
        return title
    return f"{title}: {leaf.name if len(leaf.name) <= _LONGEST_NAME else '…' + leaf.path[-_LONGEST_NAME:]}"


def table(outputs: Sequence[LeafStatistics], leads: Sequence[str] = ()) -> Table:
    leaves = most_changed_first(outputs, leads)
    distances = [leaf.spread if has_distances(leaf) else None for leaf in leaves]
    frame = pl.DataFrame(
        [
            pl.Series("output", [leaf.name for leaf in leaves]),
            pl.Series("dtype", [leaf.dtype for leaf in leaves]),
            pl.Series("shape", [f"{leaf.shape}{', changes' if leaf.reshaped else ''}" for leaf in leaves]),
            pl.Series("elements changed", [leaf.spread.changed for leaf in leaves]),
            pl.Series("max ULP", [spread and spread.max_ulp for spread in distances], pl.UInt64),
            *_narrow_columns(leaves),
            rounded(pl.Series("max absolute", [spread and spread.max_absolute for spread in distances], pl.Float64)),
            pl.Series("elements with NaN mismatches", [leaf.spread.nan_elements for leaf in leaves]),
        ]
    )
    return Table(frame, monospace=["output"])


def rounded(differences: pl.Series) -> pl.Series:
    """To four digits. Unlike the values themselves, a difference need not round-trip, and would crowd its table."""
    return pl.Series(differences.name, [size and _rounded(size) for size in differences], pl.Float64)


def _rounded(size: float) -> float:
    # Python prints these without an exponent, where zeros in place of digits would pass for exact.
    return float(round(size) if 1e4 <= size < 1e16 else f"{size:.4g}")


def _narrow_columns(leaves: list[LeafStatistics]) -> Iterator[pl.Series]:
    narrow = [{leaf.narrow.dtype: leaf.narrow.max_ulp} if leaf.narrow else {} for leaf in leaves]
    for dtype in sorted(set().union(*narrow)):
        yield pl.Series(f"max {dtype} ULP", [each.get(dtype) for each in narrow], pl.UInt64)


def facts(outputs: Sequence[LeafStatistics], word: str) -> dict[str, str]:
    """The widest absolute `word`, and how it compares with its output's largest value."""
    spread = max((leaf.spread for leaf in outputs), key=lambda spread: spread.max_absolute)
    if not spread.max_absolute:
        return {}
    relative = {"against the output's scale": f"{spread.max_absolute / spread.scale:.2g}"} if spread.scale else {}
    return {f"absolute {word}": f"{spread.max_absolute:.3g}", **relative}
