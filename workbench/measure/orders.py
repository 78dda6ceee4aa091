"""The orders in which blocks or kernels arrived, summarised so that memory does not grow with their number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench.core.digest import short_hash

MAX_BINS = 64
SHOWN_ITEMS = 12


@dataclass(frozen=True, eq=False)
class ArrivalOrder:
    item: str
    """What arrived: "block" or "kernel"."""
    size: int
    """How many arrive in a run."""
    labels: list[str]
    """One for each row of `positions`: an item, or a range of `bin_size` items."""
    table: pl.DataFrame
    """A row per distinct order, commonest first: `runs`, `first_run`, and `begins`, its first items."""
    positions: np.ndarray
    """How often an item (row) arrived at a position (column); both are binned by `bin_size`."""

    @property
    def distinct(self) -> int:
        return self.table.height

    @property
    def bin_size(self) -> int:
        return -(-self.size // MAX_BINS)


class OrderTally:
    def __init__(self, item: str, names: Sequence[object]) -> None:
        self._item, self._names = item, names
        self._bin_size = -(-len(names) // MAX_BINS)
        self._bins = -(-len(names) // self._bin_size)
        self._positions = np.zeros(self._bins**2, np.int64)
        self._orders: dict[bytes, list] = {}
        self._runs = 0

    def add(self, order: np.ndarray) -> None:
        """`order[k]` is the number of the item that arrived k-th."""
        order = order.astype(np.int64)
        cells = order // self._bin_size * self._bins + np.arange(order.size) // self._bin_size
        self._positions += np.bincount(cells, minlength=self._positions.size)
        key = short_hash(order.tobytes())
        if key not in self._orders:
            begins = [str(self._names[item]) for item in order[:SHOWN_ITEMS]]
            self._orders[key] = [0, self._runs, " ".join(begins + (["…"] if order.size > SHOWN_ITEMS else []))]
        self._orders[key][0] += 1
        self._runs += 1

    def snapshot(self) -> ArrivalOrder:
        names, step = self._names, self._bin_size
        groups = (names[start : start + step] for start in range(0, len(names), step))
        labels = [f"{group[0]}–{group[-1]}" if len(group) > 1 else str(group[0]) for group in groups]
        schema = {"runs": pl.Int64, "first_run": pl.Int64, "begins": pl.String}
        table = pl.DataFrame(list(self._orders.values()), schema, orient="row")
        positions = self._positions.reshape(self._bins, self._bins).copy()
        commonest_first = table.sort("runs", descending=True, maintain_order=True)
        return ArrivalOrder(self._item, len(names), labels, commonest_first, positions)
