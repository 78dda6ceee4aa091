"""A loaded kernel together with its PTX, which is all that a launch with exact atomics needs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.cuda import ptx
from workbench.core.cuda.exact_atomics.exact_kernel import CannotBeExact, ExactKernel
from workbench.core.cuda.exact_atomics.hazards import Obstacle, Review, may_add_floats
from workbench.core.cuda.exact_atomics.instructions import UnreadablePtx
from workbench.core.cuda.instrumented import is_library

_NULL = np.uint64(0)


@dataclass(frozen=True)
class PtxKernel:
    name: str
    module: Any
    text: str
    symbol: str

    @property
    def has_float_atomics(self) -> bool:
        """True also where that cannot be ruled out."""
        return may_add_floats(self.text) and _has_float_atomics(self.text, self.symbol)

    def launch_exactly(
        self, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[Any], shared_bytes: int = 0
    ) -> None:
        """Take arguments as CuPy does, and launch on its current stream. Raises CannotBeExact before the launch."""
        args = [_NULL if value is None else value for value in args]
        try:
            exact = _exact(self, self._array_positions(args))
        except UnreadablePtx as line:
            raise CannotBeExact(self.name, _unreadable(line)) from None
        exact(grid, block, args, shared_bytes)

    def obstacle(self, args: Sequence[Any]) -> Obstacle | None:
        """What stands in the way within the kernel's code, even if none of these arrays overlap."""
        parameters = ptx.parameters(self.text, self.symbol)
        try:
            arrays = [parameters[position].name for position in self._array_positions(args)]
            return Review(self.text, self.symbol, arrays, is_library).obstacle({})
        except UnreadablePtx as line:
            return _unreadable(line)

    def _array_positions(self, args: Sequence[Any]) -> tuple[int, ...]:
        sizes = _parameter_sizes(self.text, self.symbol)
        if len(args) != len(sizes):  # the shadow's own would then be taken for others
            raise CannotBeExact(self.name, Obstacle(f"has {len(sizes)} parameters, but was given {len(args)}"))
        return tuple(position for position, value in enumerate(args) if sizes[position] == 8 and _has_bounds(value))


def _has_bounds(value: Any) -> bool:
    """A view with gaps, or an address that is given as a number, may lead anywhere."""
    import cupy

    if isinstance(value, cupy.ndarray):
        return bool(value.flags.c_contiguous or value.flags.f_contiguous)
    return type(value) is np.uint64 and value == _NULL


@functools.lru_cache(maxsize=1024)
def _parameter_sizes(text: str, symbol: str) -> list[int]:
    return [parameter.nbytes for parameter in ptx.parameters(text, symbol)]


@functools.lru_cache(maxsize=1024)
def _has_float_atomics(text: str, symbol: str) -> bool:
    try:
        review = Review(text, symbol, (), is_library)
    except UnreadablePtx:
        return True
    return bool(review.atomics or review.obstacle({}))


@functools.cache  # a CUDA graph may hold the copy
def _exact(kernel: PtxKernel, array_positions: tuple[int, ...]) -> ExactKernel:
    return ExactKernel(kernel.name, kernel.module, kernel.text, kernel.symbol, array_positions)


def _unreadable(line: UnreadablePtx) -> Obstacle:
    return Obstacle(f"has PTX that cannot be read, at `{line}`")
