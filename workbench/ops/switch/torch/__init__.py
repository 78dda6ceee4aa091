"""The switch's part for PyTorch: its deterministic mode, with our kernels where that refuses or is slow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from workbench.core.devices import why_no_gpu
from workbench.core.errors import WorkbenchError
from workbench.core.versions import OLDEST_TORCH, release
from workbench.ops.switch.route import AnyCallable
from workbench.ops.switch.torch import (
    grid_sampling,
    losses,
    max_pooling,
    resampling,
    scans,
    scatters,
    sparse_products,
    unfixable,
)
from workbench.ops.switch.torch.overrides import registered
from workbench.ops.switch.torch.settings import deterministic_mode, native_operations

_FAMILIES = (resampling, max_pooling, grid_sampling, losses, scatters, scans, sparse_products, unfixable)
OVERRIDES = tuple(override for family in _FAMILIES for override in family.OVERRIDES)


@contextmanager
def patched(handler: AnyCallable) -> Iterator[dict[str, str]]:
    """Turn the mode on, and send the overridden operations to `handler`. Gives what cannot be intercepted, and why."""
    if release(torch.__version__) < OLDEST_TORCH:
        oldest = "{}.{}".format(*OLDEST_TORCH)
        raise WorkbenchError(f"torch=True needs PyTorch {oldest} or later, and this is {torch.__version__}.")
    with deterministic_mode():
        if (key := dispatch_key()) is not None:
            with registered(OVERRIDES, key, handler) as broken, native_operations():
                yield broken
        elif torch.cuda.is_available():
            yield {"PyTorch's CUDA operations": f"our kernels are loaded by CuPy, and {why_no_gpu()}"}
        else:
            yield {}


def dispatch_key() -> str | None:
    """The back end on which our kernels can run here."""
    return "CUDA" if torch.cuda.is_available() and why_no_gpu() is None else None
