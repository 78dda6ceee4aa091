"""A `Kernel` with its arguments, as the verbs run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from workbench.core.cuda import ptx
from workbench.core.cuda.cxx_names import demangled
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks import is_array
from workbench.core.phrases import listed
from workbench.core.values.copies import copy_arguments
from workbench.execution.targets.function import Function, SelfRestoring
from workbench.execution.targets.kernel_signature import KernelParameter, bare_name

if TYPE_CHECKING:
    from workbench.execution.targets.kernel import Kernel

_MOST_LOGGED_BLOCKS = 1 << 20


class KernelCall(SelfRestoring):
    """A kernel cannot clear its own output, so each run starts from the arguments as they were given.

    An array behind a pointer to const is part of the output only if it changes.
    """

    noun = "a kernel"
    restores_arguments: ClassVar[bool] = True
    fn: Kernel

    def __init__(self, fn: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        super().__init__(fn, args, kwargs, restore=True)
        self._owns_arguments = False
        self._why_no_order: str | None = None

    def __reduce__(self) -> Any:
        return KernelCall, (self.fn, self.args, self.kwargs)

    @property
    def name(self) -> str:
        return self.fn.name

    @property
    def identifier(self) -> str:
        return bare_name(self.name)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.fn._settings(self.kwargs)

    def __call__(self) -> Any:
        return Function.__call__(self) if self._owns_arguments else super().__call__()

    def on_copies(self) -> Function:
        other = super().on_copies()
        assert isinstance(other, KernelCall)
        other._owns_arguments = True
        return other

    def block_order(self) -> tuple[int, Callable[[], np.ndarray]] | None:
        """From a launch of its own, so that the kernel whose output counts runs unmodified."""
        self.fn._signature(self.kwargs)  # an error in the source is no mere reason to go without
        if (blocks := self.fn._blocks(self.kwargs)) > _MOST_LOGGED_BLOCKS:
            self._why_no_order = f"There are over {_MOST_LOGGED_BLOCKS:,} blocks."
        elif self._holders_of_pointers or "vprintf" in self.fn._signature(self.kwargs).ptx:
            self._why_no_order = "That takes a second launch, whose effects could not be kept from you."
        else:
            try:
                self.fn._with_block_log(self.kwargs)
            except WorkbenchError as error:
                self._why_no_order = str(error)
            else:
                return blocks, lambda: self.fn._block_order(copy_arguments(self.args), self.kwargs)
        return None

    @property
    def notes(self) -> list[str]:
        variables = ptx.variables(self.fn._signature(self.kwargs).ptx, "global")
        names = [f"`{demangled(each.name)}`" for each in variables if not each.name.startswith(("$", "__", "_ZN4cuda"))]
        left_out = [f"the `__device__` variable {name}" for name in names]
        left_out += [f"any memory that `{each.name}` holds pointers to" for each in self._holders_of_pointers]
        notes = [f"Neither compared nor restored: {listed(left_out)}."] if left_out else []
        notes += [f"The order of blocks was not recorded. {self._why_no_order}"] if self._why_no_order else []
        return notes + self.reference_notes + self.unprotected

    @property
    def inconclusive(self) -> str | None:
        tables = [f"`{each.name}`" for each in self._holders_of_pointers if each.is_pointer]
        return f"the kernel may write through the pointers in {listed(tables)}" if tables else None

    def _like(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> KernelCall:
        return KernelCall(self.fn, args, kwargs)

    @property
    def _returns_none(self) -> bool:
        return True

    @property
    def _kernel_parameters(self) -> list[KernelParameter]:
        return self.fn._signature(self.kwargs).parameters

    @property
    def _holders_of_pointers(self) -> list[KernelParameter]:
        return [each for each in self._kernel_parameters if each.may_hold_pointers]

    @property
    def _parameter_names(self) -> list[str]:
        return [each.name for each in self._kernel_parameters]

    @property
    def _array_arguments(self) -> dict[str, Any]:
        pairs = zip(self._kernel_parameters, self.args, strict=False)
        return {each.name: value for each, value in pairs if each.is_writable and is_array(value)}
