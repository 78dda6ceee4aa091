"""Takes another library's GPU array into CuPy through DLPack, whichever default stream CuPy uses."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from workbench.core.arrays import Array

_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2


def cupy_from_dlpack(array: Any) -> Array:
    """`cupy.from_dlpack`, but it never names the per-thread default stream, which PyTorch refuses.

    The owner orders its work before the legacy default stream instead, for which the per-thread one always waits.
    """
    import cupy

    def export(*, stream: int, **options: Any) -> Any:
        return array.__dlpack__(stream=_LEGACY_STREAM if stream == _PER_THREAD_STREAM else stream, **options)

    return cupy.from_dlpack(SimpleNamespace(__dlpack__=export, __dlpack_device__=array.__dlpack_device__))
