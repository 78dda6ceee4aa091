"""Launches the kernels that are built on kernels/ops/tree_scan.cuh."""

from __future__ import annotations

import functools
import math
from typing import Any

from workbench.core.arrays import Array
from workbench.ops.launch import block_size, blocks_for, launch, op_kernel, shared_bytes_limit, zeroed_words
from workbench.ops.operators import Operation

# Threads and bytes of a tile. Several tiles must fit on a multiprocessor, to keep memory busy while some wait
# for their prefix; within that, larger is faster.
LARGE_TILE = 256, 64 << 10
SMALL_TILE = 128, 32 << 10
# By the bytes that a line stays under. Its last tile is partly empty, and a smaller one wastes less.
_LINE_TILES = {8 << 10: (32, 4 << 10), 16 << 10: (64, 8 << 10), 1 << 20: (128, 16 << 10)}

_MAX_ITEMS = 64  # a row's segment starts are the bits of one word
_STATE_WORDS = 1


def run_tiled(
    name: str,
    items: Array,
    operation: Operation,
    arguments: tuple[Any, ...],
    *,
    racing: bool,
    key_bytes: int = 0,
    lines: int = 1,
    **defines: Any,
) -> None:
    """Run the kernel `name` over `items`. The scan can take them as several `lines` of equal length."""
    input_bytes = items.dtype.itemsize * operation.identity.size
    block, tile_bytes = LARGE_TILE if shared_bytes_limit() >= 3 * LARGE_TILE[1] else SMALL_TILE
    sizes = input_bytes, operation.output_bytes, key_bytes or operation.output_bytes
    length = len(items) // lines
    if lines > 1:
        defines["MANY_LINES"] = 1
        block, tile_bytes = _line_tile(length * operation.output_bytes, (block, tile_bytes))
    block, row, shared_bytes = tile_shape(block_size(block), tile_bytes, sizes)
    node_bytes = operation.identity.nbytes
    if name != "scan":
        defines["COUNT"] = "u32" if len(items) < 1 << 32 else "u64"
        node_bytes += 16  # the count, and padding before it
    kernel = op_kernel(
        name, name, items.dtype, BLOCK=block, ITEMS=row, RACING=int(racing), **operation.defines, **defines
    )
    tiles = blocks_for(length, block * row)
    slots = 2 * tiles if racing else tiles + tiles // 31 + 8
    state = zeroed_words(_STATE_WORDS + lines * slots * blocks_for(node_bytes, 4))
    if name == "scan":
        arguments = (*arguments, lines, slots)
    launch(kernel, block, lines * tiles, (items, length, state.ptr, *arguments), shared_bytes)


def _line_tile(line_bytes: int, largest: tuple[int, int]) -> tuple[int, int]:
    return next((tile for limit, tile in _LINE_TILES.items() if line_bytes < limit), largest)


@functools.cache
def tile_shape(block: int, tile_bytes: int, item_sizes: tuple[int, ...]) -> tuple[int, int, int]:
    """The block size, the items in a thread's row, and the shared memory that they need."""
    row = 16 // math.gcd(16, *item_sizes)  # a row is whole 16-byte chunks
    while row < _MAX_ITEMS and 2 * row * block * max(item_sizes) <= tile_bytes:
        row *= 2
    pitch = (row * max(item_sizes) // 16 | 1) * 16
    while block > 32 and block * pitch > 1.5 * tile_bytes:
        block //= 2
    return block, row, block * pitch
