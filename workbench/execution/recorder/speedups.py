"""Loads kernels/speedups/, which does the recorder's most frequent chores faster. Without it, Python does them."""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

from workbench.execution.injection.build import speedups_path


def speedups() -> ModuleType | None:
    """Whoever begins the recording builds it. A job runs no compiler, which an investigation would see as its own."""
    if "t" in sys.abiflags:  # a Python without the GIL has no stable interface
        return None
    try:
        return _loaded(str(speedups_path()))
    except ImportError:
        return None


@functools.cache
def _loaded(path: str) -> ModuleType:
    loader = ExtensionFileLoader("workbench_speedups", path)
    return loader.create_module(ModuleSpec(loader.name, loader, origin=path))
