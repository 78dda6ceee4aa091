"""Sums the float atomics of the user's own kernels exactly, so that their order no longer matters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from workbench.execution.controls.control import Control, InProcess, Lines, Run, Setting
from workbench.execution.injection.logs import ProcessLog

NOT_IN_BINARIES = "Kernels that nvcc compiled run without exact atomics."
CHANGED_NO_KERNEL = "no kernel got exact atomics"
"""Runs that agree all the same do so by chance, or because the injected library has changed their timing."""

_KEYWORD = ("exact_atomics", True)


@dataclass
class Launches:
    """The kernels that have float atomics."""

    exact: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """A sentence for each kernel that ran unmodified."""

    @classmethod
    def logged_in(cls, logs: list[ProcessLog]) -> Launches:
        exact = dict.fromkeys(entry["kernel"] for log in logs for entry in log.entries["exact"])
        refusals = dict.fromkeys(entry["sentence"] for log in logs for entry in log.entries["inexact"])
        return cls(list(exact), list(refusals))


@dataclass(frozen=True)
class ExactAtomics(Setting, InProcess[Launches]):
    new_report = Launches

    def apply(self, run: Run, report: Launches) -> None:
        from workbench.ops.switch.context import KernelSwitch  # `fix --with` must start quickly

        switch = run.during_call.enter_context(KernelSwitch())

        def finish() -> None:
            report.exact, report.refusals = list(switch.rerouted), list(switch.refusals)

        run.afterwards.append(finish)


def is_among(controls: Iterable[Control[Any]]) -> bool:
    """Also once it has been combined with other settings. A program then gets the injected library too."""
    return _KEYWORD in Setting.combined(controls).keywords


def _within(block: str, statement: str) -> ExactAtomics:
    lines = tuple(Lines(library, (statement,), around_the_call=(block,)) for library in ("cupy", "triton"))
    return ExactAtomics(lines=lines, keywords=(_KEYWORD,))


AS_A_REMEDY = _within("wb.deterministic(kernels=True)", "import workbench as wb")
AS_AN_EXPERIMENT = _within("logged_switch()", "from workbench.execution.injection.own_kernels import logged_switch")
"""It leaves CuPy's own calls as they are, since the switch also cures faults other than rounding there."""
