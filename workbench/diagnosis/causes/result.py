"""Why a function's result varies, and the evidence for it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

import polars as pl

from workbench.core.phrases import counted, listed
from workbench.core.result import Result
from workbench.diagnosis.invariance.result import Dependence
from workbench.measure import wording
from workbench.measure.location import Location

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Verdict = Literal["varies", "fragile", "reproducible", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    cause: str
    subject: str
    """The argument, variable, allocation, stream or output concerned."""
    explanation: str
    remedy: str
    where: Location | None = field(default=None, compare=False)
    """The line, operation and kernel, as far as they could be found."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Diagnosis(Result):
    """What `diagnose` returns."""

    kind: ClassVar[str] = "diagnosis"

    title: str
    verdict: Verdict
    """"varies"; "fragile", which varies only when an experiment provokes it; "reproducible"; or "inconclusive"."""
    findings: list[Finding]
    evidence: pl.DataFrame
    """A row per experiment: `experiment`, `status` ("ran", "not needed" or "not run"), `control_runs`,
    `control_differing`, `treatment_runs`, `treatment_differing`, `cause` and `conclusion`."""
    sensitivities: list[str]
    """What the result depends on without being at fault, such as alignment or batch size."""
    runs: int
    distinct: int
    """The unmodified runs, and the distinct results among them."""
    seconds: float
    stopped: str | None = None
    """Why the experiments did not reach their end; "running" in an update."""
    notes: list[str] = field(default_factory=list)
    depends_on: list[str] = field(default_factory=list)
    """Those of the sensitivities that `invariance` looks into: "batch-size", "alignment" and "layout"."""
    inconclusive: str | None = None
    """Why the runs settle nothing, as where a program's equal outputs do not show that they agreed."""

    @property
    def causes(self) -> list[str]:
        return [finding.cause for finding in self.findings]

    @property
    def summary(self) -> str:
        causes = listed([f"`{cause}`" for cause in self.causes], most=12)
        changes = listed([Dependence(each).words for each in self.depends_on])
        also = f" It is also sensitive to {changes}." if changes else ""
        if self.verdict == "varies":
            extent = f"Varies: {self.distinct:,} distinct results in {self.runs:,} runs"
            named = f"; the {'causes are' if len(self.findings) > 1 else 'cause is'} {causes}" if causes else ""
            if self.stopped and not causes:
                named = "; no cause is known yet"
            return f"{extent}{named}{f' ({self.stopped})' if self.stopped else ''}.{also}"
        seen = wording.identical_in(self.runs) if self.runs else "no run was finished"
        if self.verdict == "fragile":
            return f"Fragile: {seen}, but provoking it exposed {causes}.{also}"
        if self.verdict == "inconclusive":
            if self.distinct > 1:
                seen = f"{self.distinct:,} distinct results in {self.runs:,} runs"
            why = f"but {self.inconclusive}" if self.inconclusive else "and too few experiments could be made"
            return f"Inconclusive: {seen}, {why}.{also}"
        missing = int((self.evidence["status"] == "not run").sum())
        but = f"; {missing} more could not be made" if missing else ""
        headline = f"Reproducible, but sensitive to {changes}" if changes else "Reproducible"
        return f"{headline}: {seen}, and {counted(experiments_made(self), 'experiment')} exposed no fault{but}."

    def plot_evidence(self) -> Figure:
        """For each experiment, the share of runs that differed under the control and under the treatment."""
        return self._view("plot_evidence")


def experiments_made(diagnosis: Diagnosis) -> int:
    """The unmodified runs are no experiment."""
    return max(int((diagnosis.evidence["status"] == "ran").sum()) - 1, 0)
