"""Launches the exact copy of a kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.core.cuda import nvrtc, ptx
from workbench.core.cuda.cxx_names import demangled
from workbench.core.cuda.exact_atomics import rewriting
from workbench.core.cuda.exact_atomics.hazards import Obstacle, Review
from workbench.core.cuda.exact_atomics.relaunching import plain_accesses
from workbench.core.cuda.exact_atomics.shadow import (
    Failure,
    bytes_for,
    shadow_of,
    tiles_for_addends,
    tiles_that_always_suffice,
)
from workbench.core.cuda.exact_atomics.variables import program_variables
from workbench.core.cuda.graph_capture import is_capturing
from workbench.core.cuda.instrumented import is_library, loaded_ptx
from workbench.core.errors import WorkbenchError


class CannotBeExact(WorkbenchError):
    """Raised before anything is launched, so the caller may run the kernel as it is."""

    def __init__(self, kernel: str, obstacle: Obstacle) -> None:
        super().__init__(f"The atomics of {kernel} cannot be made exact: it {obstacle}.")
        self.kernel, self.obstacle = kernel, obstacle

    def __reduce__(self) -> Any:
        return CannotBeExact, (self.kernel, self.obstacle)


class _Judgement(NamedTuple):
    """Of a launch on certain arrays."""

    obstacle: Obstacle | None
    enough_tiles: int | None
    """None if a target is not known."""
    is_idempotent: bool


class ExactKernel:
    """Each target of a launch's float atomics gets its old value plus the exact sum of its addends, rounded once.

    `module` was loaded from the PTX `text`, and has the kernel `symbol`. The parameters at `array_positions` are
    arrays.
    """

    def __init__(self, name: str, module: Any, text: str, symbol: str, array_positions: Collection[int]) -> None:
        self._name, self._text, self._module, self._original = name, text, module, module.get_function(symbol)
        parameters = ptx.parameters(text, symbol)
        self._array_parameters = {position: parameters[position].name for position in array_positions}
        self._review = Review(text, symbol, self._array_parameters.values(), is_library)
        self._accesses = plain_accesses(self._review)
        self._target_sizes = {atomic.addend_bytes for atomic in self._review.atomics}
        # The copy is loaded as another module, with variables of its own.
        used = self._review.names.intersection(program_variables(text))
        self._constants = [each for each in ptx.variables(text, "const") if each.name in used]
        self._variables = sorted(used.difference(each.name for each in self._constants))
        self._copy: Any = None
        self._judged = functools.lru_cache(maxsize=64)(self._judge)

    def __call__(
        self, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[Any], shared_bytes: int = 0
    ) -> None:
        """Launch it on CuPy's current stream. It waits for the GPU only if the shadow might not hold all the sums."""
        import cupy

        obstacle, enough, is_idempotent = self._judged(*(_addresses(args[at]) for at in self._array_parameters))
        if obstacle:
            raise CannotBeExact(self._name, obstacle)
        if not self._review.atomics:
            self._original(grid, block, tuple(args), shared_bytes)
            return
        if reason := self._why_not_launched(math.prod(grid), math.prod(block), shared_bytes):
            raise CannotBeExact(self._name, Obstacle(reason))

        if (added := self._review.bytes_added_by_a_thread) is not None:
            for_all_threads = tiles_for_addends(added * math.prod(grid) * math.prod(block))
            enough = min(enough or for_all_threads, for_all_threads)
        copy, shadow = self._loaded_copy(), shadow_of(cupy.cuda.Device().id)
        ample = min(enough or shadow.most_tiles, shadow.most_tiles)
        while True:
            tiles = shadow.tiles_to_try(ample) if is_idempotent else ample
            with shadow.turn(tiles) as table:
                self._copy_constants()
                copy(grid, block, (*args, np.uint64(table.address), np.uint32(table.tiles)), shared_bytes)
                table.fold()
                if (enough is not None and table.tiles >= enough) or is_capturing():
                    return table.trap_on_failure()
                failures = shadow.wait_for_failures(table)
            if failures != Failure.OUT_OF_ROOM or not tiles <= table.tiles < ample:
                return self._refuse(failures, table.tiles, is_gpu_full=table.tiles < tiles)

    def _why_not_launched(self, blocks: int, threads: int, shared_bytes: int) -> str | None:
        if self._variables:
            return f"uses the variable `{demangled(self._variables[0])}`, which a copy of it cannot share"
        if self._review.may_wait:
            kernels = self._loaded_copy(), self._original
            of_copy, of_original = (nvrtc.resident_blocks(kernel, threads, shared_bytes) for kernel in kernels)
            if of_copy < blocks <= of_original:
                return f"may wait for other blocks, and with exact atomics only {of_copy:,} are resident at once"
        return None

    def _judge(self, *addresses: range) -> _Judgement:
        arrays, targets = dict(zip(self._array_parameters.values(), addresses, strict=True)), self._review.targets
        known = [len(arrays[name]) for name in arrays if name in targets]
        return _Judgement(
            self._review.obstacle(arrays),
            tiles_that_always_suffice(known, self._target_sizes) if len(known) == len(targets) else None,
            self._accesses is not None and self._accesses.are_idempotent(arrays),
        )

    def _loaded_copy(self) -> Any:
        if self._copy is None:
            import cupy

            driver = cupy.cuda.driver
            registers = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, self._original.ptr)
            ours = adders(cupy.cuda.Device().compute_capability)
            text = rewriting.with_exact_copy(self._text, self._review, ours, registers)
            try:
                self._copy = loaded_ptx(text).get_function(rewriting.KERNEL)
            except WorkbenchError as error:
                raise CannotBeExact(self._name, Obstacle("has PTX that the driver refuses once rewritten")) from error
            nvrtc.allow_all_shared_memory(self._copy)
        return self._copy

    def _copy_constants(self) -> None:
        import cupy

        runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream()
        for name, nbytes in self._constants:
            addresses = self._copy.module.get_global_var(name), self._module.get_global_var(name)
            runtime.memcpyAsync(*addresses, nbytes, runtime.memcpyDefault, stream.ptr)

    def _refuse(self, failures: Failure, tiles: int, *, is_gpu_full: bool) -> None:
        if Failure.NOT_IN_GLOBAL_MEMORY in failures:
            cause = "one of them added to shared memory"
        elif Failure.OUT_OF_ROOM in failures and is_gpu_full:
            cause = "the GPU has too little free memory for their sums"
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
