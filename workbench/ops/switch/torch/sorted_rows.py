"""Launches kernels/torch/sorted_rows.cu, which never waits for the GPU."""

from __future__ import annotations

from typing import Any

import torch

from workbench.ops.switch.torch.launch import C_TYPES, Tensor, launch, wide_type

MOST_ROWS = (1 << 31) - 2  # keys have 32 bits, which sort in half the time
_CHUNK = 128  # part of the order of additions
_NEIGHBOURS = 8  # as in the kernel

# Each block of kernels/torch/counting_sort.cu reads every key, and its counters must fit in 48 KiB.
_MOST_COUNTED, _COUNTING_BLOCKS = 1 << 19, 128
_COUNTING = {"BLOCK": 512, "MOST_SPAN": 704}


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
    arguments, pieces, defines = _summed_chunks(target, size, target.numel() // size, keys, rows, weights, sources)
    launch("sorted_rows", "add_to_target", size * pieces, *arguments, factor, target, size * pieces, **defines)


def write_planes(images: Tensor, keys: Tensor, rows: Tensor, weights: Tensor) -> None:
    """Fill contiguous `images` with the sums that `add_rows` would add to their pixels, were the channels last."""
    batch, channels = images.shape[:2]
    size = images.numel() // channels
    arguments, pieces, defines = _summed_chunks(images, size, channels, keys, rows, weights, None)
    count = -(-size // _NEIGHBOURS) * _NEIGHBOURS * pieces
    launch("sorted_rows", "write_planes", count, *arguments, images, size // batch, size, count, **defines)


def sort_keys(keys: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Sort int32 keys stably. Gives them, the entry at each place, and the first place of each key up to `size`."""
    entries = keys.numel()
    starts = keys.new_empty(size + 1, dtype=torch.int64)
    span = size // _COUNTING_BLOCKS + 1
    if entries <= _MOST_COUNTED and span <= _COUNTING["MOST_SPAN"]:
        in_order, order = torch.empty_like(keys), starts.new_empty(entries)
        threads = (size // span + 1) * _COUNTING["BLOCK"]
        arguments = keys, entries, size, span, in_order, order, starts
        launch("counting_sort", "counting_sort", threads, *arguments, **_COUNTING)
    else:
        in_order, order = keys.sort(stable=True)
        launch("sorted_rows", "find_starts", size + 1, in_order, entries, starts, size + 1)
    return in_order, order, starts


def _summed_chunks(
    target: Tensor, size: int, width: int, keys: Tensor, rows: Tensor, weights: Tensor | None, sources: Tensor | None
) -> tuple[tuple[Any, ...], int, dict[str, Any]]:
    """Sort the keys and sum the chunks. Gives the last kernel's first arguments, a row's pieces, and the defines."""
    entries, wide = keys.numel(), wide_type(rows.dtype)
    keys, order, starts = sort_keys(keys, size)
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
