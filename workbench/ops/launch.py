"""How the ops' kernels are launched. No result at `gpu_to_gpu` depends on anything in this file."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from workbench.core.cuda import nvrtc
from workbench.core.cuda.launching import launch_words
from workbench.ops.mailbox import Mailbox
from workbench.ops.operands import c_type

Scratch = Any
"""A CuPy MemoryPointer, which is quicker to make than an array. Keep it until its last kernel is queued."""


_ROOMY_COUNTERS = 6144  # copies of the counters may fill 48 KiB

_forced: ContextVar[tuple[int | None, int | None]] = ContextVar("forced launch shape", default=(None, None))


@contextmanager
def forced_shape(grid: int | None = None, block: int | None = None) -> Iterator[None]:
    """Launch with this shape where a kernel can, so that tests and the catalogue can show that it does not matter."""
    token = _forced.set((grid, block))
    try:
        yield
    finally:
        _forced.reset(token)


def block_size(preferred: int, most: int = 1024) -> int:
    return min(_forced.get()[1] or preferred, most)


def op_kernel(file: str, name: str, dtype: np.dtype[Any], **defines: Any) -> Any:
    return nvrtc.kernel(f"ops/{file}.cu", name, ELEMENT=c_type(dtype), **defines)


def launch(kernel: Any, block: int, useful_blocks: int, arguments: tuple[Any, ...], shared_bytes: int = 0) -> None:
    """Launch as many blocks as fit on the GPU at once, or as have work to do. Every kernel loops over its work."""
    resident = nvrtc.resident_blocks(kernel, block, shared_bytes)
    launch_words(kernel, _forced.get()[0] or min(resident, useful_blocks) or 1, block, arguments, shared_bytes)


def zeroed_words(count: int) -> Scratch:
    """Scratch memory for one call, cleared on the current stream."""
    words = sys.modules["cupy"].cuda.alloc(8 * count)
    words.memset_async(0, 8 * count)
    return words


def posted(words: Scratch, count: int) -> Mailbox:
    """A mailbox that gets the first `count` words once the work queued so far is done."""
    mailbox = Mailbox.take()
    launch_words(nvrtc.kernel("ops/post.cu", "post"), 1, 1, (words.ptr, count, mailbox.address))
    return mailbox


def counter_copies(counters: int, additions: int) -> int:
    """How many copies of its counters a block keeps in shared memory; see kernels/ops/counters.cuh."""
    if not 0 < counters <= min(shared_bytes_limit() // 8, additions):
        return 0
    return min(1 << max(_ROOMY_COUNTERS // counters, 1).bit_length() - 1, 32)


def shared_bytes_limit() -> int:
    """The most shared memory that a block can have on the current GPU."""
    return _shared_bytes_limit(sys.modules["cupy"].cuda.runtime.getDevice())


@functools.cache
def _shared_bytes_limit(device: int) -> int:
    import cupy

    return int(cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"])


def blocks_for(elements: int, per_block: int) -> int:
    return -(-elements // per_block)
