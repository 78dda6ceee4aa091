"""Folds whole outputs, run after run, and keeps a few of them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from workbench.core.arrays import on_device
from workbench.core.digest import Layout, array_digest, output_digest
from workbench.core.errors import WorkbenchError
from workbench.core.folds.host_fold import HostFold
from workbench.core.folds.narrowing import narrow_spread
from workbench.core.folds.statistics import FoldTotals, LeafStatistics, RunSummary, Spread
from workbench.core.leaf import AnyLeaf, Leaf

if TYPE_CHECKING:
    from workbench.core.folds.device_fold import FoldBatch

DEFAULT_KEEP_BYTES = 64 << 20
DEFAULT_KEEP_OUTPUTS = 8


class Fold(Protocol):
    """The statistics of one leaf, on the host or on the device."""

    first: Leaf

    @property
    def digest(self) -> int: ...
    @property
    def flips(self) -> np.ndarray: ...
    @property
    def ulp_histogram(self) -> np.ndarray: ...
    @property
    def varied(self) -> bool: ...
    def begin(self, leaf: Leaf) -> None:
        """Start on one more run. All leaves are begun before any is finished, so the GPU is waited for once."""

    def finish(self) -> RunSummary: ...
    def totals(self, *, with_extremes: bool) -> FoldTotals: ...
    def spread(self) -> Spread: ...
    def extremes(self) -> tuple[Leaf, Leaf]: ...


def start_fold(leaf: Leaf) -> Fold:
    if not on_device(leaf.bits) or not leaf.size:
        return HostFold(leaf.on_host())
    from workbench.core.folds.device_fold import DeviceFold

    return DeviceFold(leaf)


def leaf_digest(leaf: Leaf) -> int:
    return start_fold(leaf).digest if on_device(leaf.bits) else array_digest(leaf.bits)


class RunRow(NamedTuple):
    """One run against the first."""

    digest: str
    result: int
    differing: int
    max_ulp: int
    nan_mismatches: int
    first_path: str | None
    first_index: int | None
    structure_change: str | None
    seconds: float


_SCHEMA: dict[str, Any] = {
    "digest": pl.String,
    "result": pl.Int64,
    "differing": pl.Int64,
    "max_ulp": pl.UInt64,
    "nan_mismatches": pl.Int64,
    "first_path": pl.String,
    "first_index": pl.Int64,
    "structure_change": pl.String,
    "seconds": pl.Float64,
}


class Tally:
    def __init__(self, keep: int | None = None) -> None:
        self.rows: list[RunRow] = []
        self.kept: dict[int, list[Leaf]] = {}
        self.folds: dict[Layout, Fold] = {}
        self.reshaped: set[Layout] = set()
        self._keep = keep
        self._kept_bytes = 0
        self._results: dict[frozenset[tuple[Layout, int | None]], tuple[str, int]] = {}
        """By the digests of the leaves that differ from the first run's, with None for one that is missing."""
        self._layouts: list[Layout] = []
        self._batches: list[FoldBatch] = []
        self._unbatched: list[tuple[int, Fold]] = []
        self._table: pl.DataFrame | None = None

    def add(self, leaves: Sequence[AnyLeaf], seconds: float = 0.0) -> RunRow:
        layouts = [leaf.layout for leaf in leaves]
        changed: dict[Layout, int | None] = {}
        change = None
        if not self.rows:
            self._start([leaf.resolved() for leaf in leaves], layouts)
            runs = []
        elif layouts == self._layouts:
            runs = _differing(leaves, self._unbatched)
            for batch in self._batches:
                if (found := batch.fold(leaves)) is not None:
                    changed.update(found.digests)
                    runs = sorted([*runs, (found.first_place, found.summary)])
        else:
            whole = [leaf.resolved() for leaf in leaves]
            known = [(place, self.folds[layout]) for place, layout in enumerate(layouts) if layout in self.folds]
            runs, missing = _differing(whole, known), self.folds.keys() - layouts
            changed = {leaf.layout: leaf_digest(leaf) for leaf in whole if leaf.layout not in self.folds}
            changed |= dict.fromkeys(missing)
            change = structure_change(self.kept[0], whole) if changed else None
            self.reshaped |= missing

        differing = max_ulp = nan_mismatches = 0
        first_path = first_index = None
        for place, run in runs:
            changed[layouts[place]] = run.digest
            if not differing:
                first_path, first_index = leaves[place].path, leaves[place].start + (run.first_index or 0)
            differing += run.differing
            nan_mismatches += run.nan_mismatches
            max_ulp = max(max_ulp, run.max_ulp)

        key = frozenset(changed.items())
        is_new = key not in self._results
        if is_new:
            digests = {layout: fold.digest for layout, fold in self.folds.items()} | changed
            parts = [(layout, digest) for layout in layouts if (digest := digests[layout]) is not None]
            self._results[key] = output_digest(parts), len(self._results)
        row = RunRow(*self._results[key], differing, max_ulp, nan_mismatches, first_path, first_index, change, seconds)
        self.rows.append(row)
        if is_new:
            self._consider_keeping(leaves)
        return row

    def table(self) -> pl.DataFrame:
        """Built from columns and stacked, because waking polars' threads costs as much as a hundred small runs."""
        done = 0 if self._table is None else self._table.height
        if self._table is None or done < len(self.rows):
            columns = zip(_SCHEMA.items(), zip(*self.rows[done:], strict=True), strict=True)
            runs = pl.Series("run", np.arange(done, len(self.rows), dtype=np.int64))
            new = pl.DataFrame([runs, *(pl.Series(name, values, dtype) for (name, dtype), values in columns)])
            self._table = new if self._table is None else self._table.vstack(new).rechunk()
        return self._table.clone()

    def statistics(self, *, with_spread: bool = True) -> list[LeafStatistics]:
        found = []
        spreads = self._spreads() if with_spread else {}
        for layout, fold in self.folds.items():
            flips, histogram = fold.flips.copy(), fold.ulp_histogram.copy()
            spread = spreads[layout] if with_spread else Spread.none(fold.first.size)
            narrow = narrow_spread(fold.first, *fold.extremes(), flips) if spread.max_ulp else None
            found.append(LeafStatistics(*layout, flips, histogram, spread, layout in self.reshaped, narrow))
        return found

    def _spreads(self) -> dict[Layout, Spread]:
        spreads = {layout: spread for batch in self._batches for layout, spread in batch.spreads().items()}
        return spreads | {layout: fold.spread() for layout, fold in self.folds.items() if layout not in spreads}

    def _start(self, leaves: list[Leaf], layouts: list[Layout]) -> None:
        folds = [start_fold(leaf) for leaf in leaves]
        self._layouts, self.folds = layouts, dict(zip(layouts, folds, strict=True))
        self.kept[0] = [fold.first for fold in self.folds.values()]
        if len(folds) > 1 and any(on_device(fold.first.bits) for fold in folds):
            from workbench.core.folds.device_fold import FoldBatch

            self._batches = FoldBatch.gather(folds)
        batched = {place for batch in self._batches for place in batch.places}
        self._unbatched = [(place, fold) for place, fold in enumerate(folds) if place not in batched]

    def _consider_keeping(self, leaves: Sequence[AnyLeaf]) -> None:
        run, size = len(self.rows) - 1, sum(leaf.nbytes for leaf in leaves)
        if run and self._has_room(size):
            with suppress(MemoryError):  # the statistics do not need it
                self.kept[run] = self._copies(leaves)
        if run in self.kept:
            self._kept_bytes += size

    def _copies(self, leaves: Sequence[AnyLeaf]) -> list[Leaf]:
        batches = self._batches if [leaf.layout for leaf in leaves] == self._layouts else []
        copied = {place: leaf for batch in batches for place, leaf in batch.copies(leaves).items()}
        return [copied.get(place) or leaf.resolved().copy() for place, leaf in enumerate(leaves)]

    def _has_room(self, size: int) -> bool:
        """The first output and the first that differs are always kept; later ones while the budget lasts."""
        if len(self.kept) == 1:
            return True
        if self._keep is None:
            return len(self.kept) < DEFAULT_KEEP_OUTPUTS and self._kept_bytes + size <= DEFAULT_KEEP_BYTES
        return self._kept_bytes + size <= self._keep


def _differing(leaves: Sequence[AnyLeaf], folds: list[tuple[int, Fold]]) -> list[tuple[int, RunSummary]]:
    """Fold one more run. Gives the place and the summary of each leaf that differs from the first run's, in order."""
    for place, fold in folds:
        fold.begin(leaves[place].resolved())
    return [(place, run) for place, fold in folds if (run := fold.finish()).differing or run.digest != fold.digest]


class StructureError(WorkbenchError):
    """Two outputs differ in their paths, dtypes or shapes."""

    change = ""


def require_same_structure(a: list[Leaf], b: list[Leaf], labels: tuple[str, str]) -> None:
    if change := structure_change(a, b):
        error = StructureError(
            f"Cannot compare {labels[0]} and {labels[1]} element by element: {change}. Reshape or cast them to match."
        )
        error.change = change
        raise error


def structure_change(before: list[Leaf], after: list[Leaf]) -> str | None:
    """The first difference in paths, dtypes or shapes, in words."""
    old, new = ({leaf.path: leaf for leaf in leaves} for leaves in (before, after))
    for path in old | new:
        if path not in old or path not in new or old[path].layout != new[path].layout:
            was, now = (side[path].describe() if path in side else "absent" for side in (old, new))
            return f"output{path} is {was} in one and {now} in the other"
    return None
