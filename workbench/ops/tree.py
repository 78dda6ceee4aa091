"""The fixed tree on the host: the CPU reference for kernels/ops/tree_scan.cuh, and the definition of its order."""

from __future__ import annotations

import numpy as np

from workbench.ops.operators import Operation


def prefixes(values: np.ndarray, operation: Operation, starts: np.ndarray | None = None) -> np.ndarray:
    """The inclusive scan: combine neighbours, scan the pairs, and fill in the items between them.

    Where `starts` is set, a segment starts and what came before is dropped.
    """
    if not len(values):
        return values.copy()
    even, odd = slice(0, None, 2), slice(1, None, 2)
    paired = slice(0, len(values) - 1, 2)

    def joined(earlier: np.ndarray, later: slice) -> np.ndarray:
        combined = operation.combine(earlier, values[later])
        if starts is None:
            return combined
        return np.where(starts[later].reshape(-1, *[1] * len(operation.item_shape)), values[later], combined)

    pairs = prefixes(joined(values[paired], odd), operation, None if starts is None else starts[paired] | starts[odd])
    before_even = np.concatenate([operation.identity[None], pairs[: (len(values) - 1) // 2]])
    result = np.empty_like(values)
    result[even], result[odd] = joined(before_even, even), pairs
    return result


def segment_totals(items: np.ndarray, offsets: np.ndarray, operation: Operation) -> np.ndarray:
    starts = np.zeros(len(items) + 1, bool)
    starts[offsets] = True
    scanned = prefixes(operation.to_values(items), operation, starts[:-1])
    totals = np.repeat(operation.identity[None], offsets.size - 1, axis=0)
    filled = offsets[1:] > offsets[:-1]
    totals[filled] = scanned[offsets[1:][filled] - 1]
    return operation.to_output(totals)
