"""Launches the exact copy of a kernel."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from workbench.core.cuda import nvrtc, ptx
from workbench.core.cuda.exact_atomics import rewriting
from workbench.core.cuda.exact_atomics.hazards import Obstacle, Review
from workbench.core.cuda.exact_atomics.shadow import Failure, bytes_for, shadow_of, tiles_that_always_suffice
from workbench.core.cuda.graph_capture import is_capturing
from workbench.core.cuda.instrumented import is_library, loaded_ptx
from workbench.core.errors import WorkbenchError

_REGISTERS_FOR_ANY_BLOCK = 64


class CannotBeExact(WorkbenchError):
    """Raised before anything is launched, so the caller may run the kernel as it is."""

    def __init__(self, kernel: str, obstacle: Obstacle) -> None:
        place = obstacle.place
        where = f" ({place.file}:{place.line})" if place.line else ""
        super().__init__(f"The atomics of {kernel} cannot be made exact: it {obstacle.reason}{where}.")


class ExactKernel:
    """Each target of a launch's float atomics gets its old value plus the exact sum of its addends, rounded once.

    `original` is the kernel `symbol` as loaded from the PTX `text`. The parameters at `array_positions` are arrays.
    """

    def __init__(self, name: str, text: str, symbol: str, original: Any, array_positions: Collection[int]) -> None:
        self._name, self._text, self._original = name, text, original
        parameters = ptx.parameters(text, symbol)
        self._array_parameters = {position: parameters[position].name for position in array_positions}
        self._review = Review(text, symbol, self._array_parameters.values(), is_library)
        self._variable_bytes = dict(ptx.variables(text, "global"))
        self._target_sizes = {8 if atomic.has("f64") else 4 for atomic in self._review.atomics}
        self._copy: Any = None

    def __call__(
        self, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[Any], shared_bytes: int = 0
    ) -> None:
        """Launch it on CuPy's current stream. It waits for the GPU only if the shadow might have failed."""
        import cupy

        arrays = {name: _addresses(args[position]) for position, name in self._array_parameters.items()}
        if obstacle := self._review.obstacle(arrays):
            raise CannotBeExact(self._name, obstacle)
        if not self._review.atomics:
            self._original(grid, block, tuple(args), shared_bytes)
            return
        if is_capturing():
            raise CannotBeExact(self._name, Obstacle("is launched into a CUDA graph", ptx.Place("", 0, 0)))

        copy, shadow = self._loaded_copy(), shadow_of(cupy.cuda.Device().id)
        enough = self._tiles_that_suffice(arrays)
        with shadow.turn(min(enough or shadow.most_tiles, shadow.most_tiles)):
            copy(grid, block, (*args, np.uint64(shadow.address), np.uint32(shadow.tiles)), shared_bytes)
            shadow.fold()
            if enough is None or enough > shadow.tiles:
                self._refuse(shadow.wait_for_failures(), shadow.tiles)

    def _tiles_that_suffice(self, arrays: dict[str, range]) -> int | None:
        """None if a target is not known."""
        nbytes = self._variable_bytes | {name: len(addresses) for name, addresses in arrays.items()}
        known = [nbytes[target] for target in self._review.targets if isinstance(target, str)]
        return tiles_that_always_suffice(known, self._target_sizes) if len(known) == len(self._review.targets) else None

    def _loaded_copy(self) -> Any:
        if self._copy is None:
            import cupy

            driver = cupy.cuda.driver
            registers = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, self._original.ptr)
            ours = adders(cupy.cuda.Device().compute_capability)
            text = rewriting.with_exact_copy(self._text, self._review, ours, max(registers, _REGISTERS_FOR_ANY_BLOCK))
            self._copy = loaded_ptx(text).get_function(rewriting.KERNEL)
            nvrtc.allow_all_shared_memory(self._copy)
        return self._copy

    def _refuse(self, failures: Failure, tiles: int) -> None:
        if Failure.NOT_IN_GLOBAL_MEMORY in failures:
            cause = "one of them added to shared memory"
        elif Failure.OUT_OF_ROOM in failures:
            cause = f"their sums need more than {bytes_for(tiles) >> 20:,} MiB. Add to fewer targets in each launch"
        else:
            return
        raise WorkbenchError(f"{self._name} ran, but none of its float atomics took effect: {cause}.")


@functools.cache
def adders(arch: str) -> str:
    """Relocatable, or the compiler would drop functions that nothing calls yet."""
    return nvrtc.compile_ptx("exact_atomics/add.cu", arch, "-rdc=true")


def _addresses(array: Any) -> range:
    """Of a contiguous CuPy array. A null pointer has none."""
    return range(0) if isinstance(array, np.generic) else range(array.data.ptr, array.data.ptr + array.nbytes)
