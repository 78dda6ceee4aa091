"""Sums the float atomics of the user's own kernels exactly, so that their order no longer matters."""

from __future__ import annotations

from dataclasses import dataclass, field

from workbench.execution.controls.control import InProcess, Lines, Run, Setting
from workbench.ops.switch.context import KernelSwitch


@dataclass
class Launches:
    """Those of a function's kernels that have float atomics."""

    exact: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """A sentence for each kernel that ran unmodified."""


@dataclass(frozen=True)
class ExactAtomics(Setting, InProcess[Launches]):
    new_report = Launches

    def apply(self, run: Run, report: Launches) -> None:
        switch = run.during_call.enter_context(KernelSwitch())

        def finish() -> None:
            report.exact, report.refusals = list(switch.rerouted), list(switch.refusals)

        run.afterwards.append(finish)


def _within(block: str, statement: str) -> ExactAtomics:
    lines = tuple(Lines(library, (statement,), around_the_call=(block,)) for library in ("cupy", "triton"))
    return ExactAtomics(lines=lines, keywords=(("exact_atomics", True),))


AS_A_REMEDY = _within("wb.deterministic(kernels=True)", "import workbench as wb")
AS_AN_EXPERIMENT = _within("KernelSwitch()", "from workbench.ops.switch.context import KernelSwitch")
"""It leaves CuPy's own calls as they are, since the switch also cures faults other than rounding there."""
