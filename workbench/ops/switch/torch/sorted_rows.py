"""Launches kernels/torch/sorted_rows.cu, which never waits for the GPU."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from workbench.ops.switch.torch.launch import C_TYPES, Tensor, launch, wide_type

MOST_ROWS = (1 << 31) - 2  # keys have 32 bits, which sort in half the time
_CHUNK = 128  # part of the order of additions
_NEIGHBOURS = 8  # as in the kernel

# Each block of kernels/torch/counting_sort.cu reads every key, and its counters must fit in 48 KiB.
_MOST_COUNTED, _COUNTING_BLOCKS = 1 << 18, 128
_COUNTING = {"BLOCK": 512, "MOST_SPAN": 704}


class SortedKeys(NamedTuple):
    keys: Tensor
    order: Tensor
    """The entry at each place. Those with equal keys keep their order."""
    starts: Tensor
    """The first place of each of the target's keys, and of those beyond it."""


def keys_of(index: Tensor, size: int, *, wraps: bool) -> Tensor:
    """Check, on the GPU, that each index names one of `size` rows."""
    keys, count = index.new_empty(index.numel(), dtype=torch.int32), index.numel()
    launch("sorted_rows", "make_keys", count, index.long().contiguous(), keys, count, -size * wraps, size)
    return keys


def add_rows(
    target: Tensor,
    keys: Tensor,
    rows: Tensor,
    weights: Tensor | None = None,
    sources: Tensor | None = None,
    factor: float = 1.0,
) -> None:
    """`target[keys[i]] += factor * rows[i]`, for contiguous tensors. A key beyond the target is left out.

    With `weights`, one for each key, a row may have several keys: those for which `sources` names it, or else
    equally many in turn.
    """
    size = target.shape[0]
    arguments, pieces, defines = _summed_chunks(target, sort_keys(keys, size), rows, weights, sources)
    launch("sorted_rows", "add_to_target", size * pieces, *arguments, factor, target, size * pieces, **defines)


def write_planes(images: Tensor, keys: Tensor, rows: Tensor, weights: Tensor) -> None:
    """Fill contiguous `images` with the sums that `add_rows` would add to their pixels, were the channels last."""
    batch, channels = images.shape[:2]
    size = images.numel() // channels
    arguments, pieces, defines = _summed_chunks(images, sort_pixels(keys, size), rows, weights, None)
    count = -(-size // _NEIGHBOURS) * _NEIGHBOURS * pieces
    launch("sorted_rows", "write_planes", count, *arguments, images, size // batch, size, count, **defines)


def sort_keys(keys: Tensor, size: int) -> SortedKeys:
    in_order, order = keys.sort(stable=True)
    starts = order.new_empty(size + 1)
    launch("sorted_rows", "find_starts", size + 1, in_order, keys.numel(), starts, size + 1)
    return SortedKeys(in_order, order, starts)


def sort_pixels(keys: Tensor, size: int) -> SortedKeys:
    """As `sort_keys`, in one launch if they are few. That is slower for keys that crowd, as a vocabulary's do."""
    entries, span = keys.numel(), size // _COUNTING_BLOCKS + 1
    if entries > _MOST_COUNTED or span > _COUNTING["MOST_SPAN"]:
        return sort_keys(keys, size)
    order = keys.new_empty(entries, dtype=torch.int64)
    result = SortedKeys(torch.empty_like(keys), order, order.new_empty(size + 1))
    threads = (size // span + 1) * _COUNTING["BLOCK"]
    launch("counting_sort", "counting_sort", threads, keys, entries, size, span, *result, **_COUNTING)
    return result


def _summed_chunks(
    target: Tensor, sorted_keys: SortedKeys, rows: Tensor, weights: Tensor | None, sources: Tensor | None
) -> tuple[tuple[Any, ...], int, dict[str, Any]]:
    """Sum the chunks. Gives the last kernel's first arguments, a row's pieces, and the defines."""
    keys, order, starts = sorted_keys
    entries, width, wide = keys.numel(), target.numel() // (starts.numel() - 1), wide_type(rows.dtype)
    is_aligned = not (target.data_ptr() | rows.data_ptr()) % (4 * rows.itemsize)
    columns = 4 if is_aligned and not width % 4 else 1
    taps = 0 if weights is None else entries * width // rows.numel() if sources is None else 1
    weights = weights if weights is None else weights.to(wide).contiguous()
    defines = {"ELEMENT": C_TYPES[rows.dtype], "CHUNK": _CHUNK, "COLUMNS": columns, "TAPS": taps}
    pieces, chunks = width // columns, entries // _CHUNK
    chunk_sums = rows.new_empty(chunks * width, dtype=wide)
    common = (rows, weights, sources, order, pieces)
    launch("sorted_rows", "sum_chunks", chunks * pieces, *common, keys, chunk_sums, chunks * pieces, **defines)
    return (*common, starts, chunk_sums), pieces, defines
