"""A seeded model of decoupled look-back, in which timing decides how the totals of tiles are grouped."""

from __future__ import annotations

import numpy as np

from workbench.ops import tree
from workbench.ops.operators import Operation, Operator

TILE = 8192

_CHANCE_FINISHED = 0.2


def look_back_scan(items: np.ndarray, op: Operator | None, rng: np.random.Generator) -> np.ndarray:
    """Each tile combines the totals of the tiles before it, back to one that has finished its own prefix."""
    _, operation = Operation.on(items, op)
    scanned = np.empty_like(items)
    totals: list[np.ndarray] = []
    through = [operation.identity[None]]
    for start in range(0, len(items), TILE):
        finished = max(len(totals) + 1 - rng.geometric(_CHANCE_FINISHED), 0)
        window = through[0]
        for total in reversed(totals[finished:]):
            window = operation.combine(total, window)
        before = operation.combine(through[finished], window)
        within = (
            np.cumsum(items[start : start + TILE])
            if op is None
            else tree.prefixes(items[start : start + TILE], operation)
        )
        scanned[start : start + TILE] = operation.combine(np.broadcast_to(before, within.shape), within)
        totals.append(within[-1:].copy())
        through.append(operation.combine(before, totals[-1]))
    return scanned
