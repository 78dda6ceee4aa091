"""Refuses work that a CUDA graph cannot hold, before it invalidates the capture."""

from __future__ import annotations

import sys

from workbench.core.arrays import Array, on_device
from workbench.core.errors import WorkbenchError


def is_capturing() -> bool:
    """Whether CuPy's current stream records its work into a CUDA graph. The legacy default stream never does."""
    stream = sys.modules["cupy"].cuda.get_current_stream()
    return bool(stream.ptr) and stream.is_capturing()


def refuse_capture(array: Array, action: str) -> None:
    """`action` says what is about to be done for `array`, such as waiting for the GPU."""
    if on_device(array) and is_capturing():
        raise WorkbenchError(
            f"{action}, which a stream cannot do while it captures a graph. Make the call outside the capture."
        )
