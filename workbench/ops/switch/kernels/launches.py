"""What the switch does with a launch in CuPy's form."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn

from workbench.core.cuda.exact_atomics.exact_kernel import CannotBeExact
from workbench.core.cuda.exact_atomics.hazards import Obstacle
from workbench.core.cuda.exact_atomics.ptx_kernel import PtxKernel
from workbench.ops.switch.route import AnyCallable, Unfixable


@dataclass(frozen=True)
class ExactLaunch:
    """For a kernel with float atomics."""

    kernel: PtxKernel

    @property
    def name(self) -> str:
        return self.kernel.name

    def replacement(
        self,
        _original: AnyCallable,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[Any],
        shared_mem: int = 0,
        stream: Any = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        try:
            if enable_cooperative_groups:
                raise CannotBeExact(self.name, self.kernel.obstacle(args) or Obstacle("is launched cooperatively"))
            with stream or nullcontext():
                self.kernel.launch_exactly(grid, block, args, shared_mem)
        except CannotBeExact as refusal:
            raise Unfixable(f"it {refusal.obstacle}.") from None


@dataclass(frozen=True)
class RefusedLaunch:
    """For a kernel that cannot be rewritten, whatever its arguments."""

    name: str
    reason: str

    def replacement(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise Unfixable(self.reason)
