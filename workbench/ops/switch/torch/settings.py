"""PyTorch's own settings for determinism, each put back afterwards."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
import torch._decomp.decompositions
import torch._inductor.config

_relaxing = threading.RLock()


@contextmanager
def deterministic_mode() -> Iterator[None]:
    """Always the strict mode: with `warn_only`, PyTorch keeps the attention kernels that vary."""
    was_on, warned = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    with ExitStack() as undo:
        undo.callback(torch._C._set_deterministic_algorithms, was_on, warn_only=warned)
        torch.set_deterministic_debug_mode("error")
        _stop_autotuning(undo)
        _set(undo, torch.backends.cudnn, "benchmark", False)  # which algorithm wins a timing varies
        if not was_on:
            _set(undo, torch.utils.deterministic, "fill_uninitialized_memory", False)  # a kernel for each allocation
        warnings.filterwarnings("ignore", ".* does not have a deterministic implementation, but you set", UserWarning)
        undo.callback(_remove_filter, warnings.filters[0])  # it is for `tolerating`, whose calls the switch names
        yield


@contextmanager
def tolerating() -> Iterator[None]:
    """Let one call run that the strict mode refuses."""
    with _relaxing:
        mode = torch.get_deterministic_debug_mode()
        torch.set_deterministic_debug_mode(min(mode, 1))
        try:
            yield
        finally:
            torch.set_deterministic_debug_mode(mode)


@contextmanager
def native_operations() -> Iterator[None]:
    """In the mode, some of `torch.nn.functional` takes slow decompositions. Lead it back to the operations."""
    natives = {
        "_upsample_linear_vec": _upsample_linear,
        "_replication_pad": _replication_pad,
        "max_pool3d_with_indices": torch._C._nn.max_pool3d_with_indices,
    }
    with ExitStack() as undo:
        for name, native in natives.items():
            if hasattr(torch._decomp.decompositions, name):
                _set(undo, torch._decomp.decompositions, name, native)
        yield


def _stop_autotuning(undo: ExitStack) -> None:
    """Inductor keeps its options for each thread in later releases, so this one is forced as the environment would."""
    config = torch._inductor.config
    undo.callback(lambda: setattr(config, "deterministic", config.deterministic))
    config.deterministic = config.deterministic  # an assignment makes it hash its options anew
    _set(undo, config._config["deterministic"], "env_value_force", True)


def _upsample_linear(images: Any, *options: Any) -> Any:
    name = ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")[images.dim() - 3]
    return getattr(torch._C._nn, name)(images, *options)


def _replication_pad(images: Any, padding: Any) -> Any:
    return torch._C._nn.pad(images, padding, "replicate", None)


def _set(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _remove_filter(entry: Any) -> None:
    with suppress(ValueError):
        warnings.filters.remove(entry)  # type: ignore[attr-defined]
