"""The catalogue: real kernels to repeat, each with its parameters, guarantee, CPU reference and recordings."""

from __future__ import annotations

import functools
import importlib

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.parameters import Parameter
from workbench.core.errors import require_choice

__all__ = ["Algorithm", "Parameter", "get", "names"]

# Modules in `entries`, in the order shown. Each has a tuple ALGORITHMS.
_ENTRIES = (
    "sums",
    "cupy_cumsum",
    "scatter_add",
    "histogram",
    "compaction",
    "concurrent_kernels",
    "ops",
    "random_numbers",
    "particle_walks",
)


def names() -> list[str]:
    """The name of every algorithm."""
    return list(_catalogue())


def get(name: str) -> Algorithm:
    """The algorithm of this name.

    Examples
    --------
    >>> get("atomic_sum").run(runs=5, device="cpu").source
    'simulated'
    """
    return _catalogue()[require_choice("name", name, names())]


@functools.cache
def _catalogue() -> dict[str, Algorithm]:
    modules = [importlib.import_module(f"{__name__}.entries.{entry}") for entry in _ENTRIES]
    return {algorithm.name: algorithm for module in modules for algorithm in module.ALGORITHMS}
