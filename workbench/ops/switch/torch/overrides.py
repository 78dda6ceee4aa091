"""Puts Python functions in place of PyTorch's kernels, in its dispatcher, and so for every thread and for autograd."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from workbench.core.privacy import described
from workbench.ops.switch.route import AnyCallable
from workbench.ops.switch.torch.settings import tolerating
from workbench.ops.switch.torch.strides import with_promised_strides


@dataclass(frozen=True)
class Override:
    operation: str
    """In the namespace aten, as "name" or "name.overload"."""
    replacement: AnyCallable
    """Takes PyTorch's kernel, then the call's arguments, less those at the end that have their default values."""
    refused_if: Callable[..., bool] | None = None
    """For an operation without a fix: which calls PyTorch's mode refuses. The others are left to it."""
    layout: str = ""
    """What the dispatch key has before the back end, as in "SparseCUDA"."""

    @property
    def name(self) -> str:
        return f"aten::{self.operation.partition('.')[0]}"


@contextmanager
def registered(overrides: Iterable[Override], backend: str, handler: AnyCallable) -> Iterator[dict[str, str]]:
    """Send calls to `handler(override, original, args, kwargs)`. Gives the operations that cannot be, with why."""
    library, broken = torch.library.Library("aten", "IMPL"), {}
    try:
        with warnings.catch_warnings(action="ignore"):  # that a kernel is being overridden
            for override in overrides:
                key = override.layout + backend
                try:
                    original = torch.library.get_kernel(f"aten::{override.operation}", key)
                    kernel = _kernel(override, original, handler)
                    library.impl(override.operation, kernel, key, with_keyset=True, allow_override=True)
                except RuntimeError as error:
                    broken[override.name] = described(error)
        yield broken
    finally:
        library._destroy()


def _kernel(override: Override, boxed: Any, handler: AnyCallable) -> AnyCallable:
    if override.refused_if is None and not override.layout:
        override = replace(override, replacement=with_promised_strides(override.operation, override.replacement))

    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        original: AnyCallable = partial(boxed.call_boxed, keys)
        if override.refused_if is not None:
            if not override.refused_if(*args, **kwargs):
                return original(*args, **kwargs)
            original = tolerating()(original)
        return handler(override, original, args, kwargs)

    return kernel
