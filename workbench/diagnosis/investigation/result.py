"""What an investigation found."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import polars as pl

from workbench.core.files import PathLike
from workbench.core.phrases import counted, listed
from workbench.core.result import Result
from workbench.diagnosis.causes.result import Diagnosis, Verdict
from workbench.diagnosis.fixes.result import Fix
from workbench.measure.location import Location
from workbench.measure.runs.result import RunComparison

EVIDENCE = pl.Schema({"experiment": pl.String, "runs": pl.Int64, "result": pl.String})


@dataclass(frozen=True)
class Fault:
    cause: str
    explanation: str
    remedy: str
    """The edit, in words."""
    where: Location | None = field(default=None, compare=False)
    fix: Fix | None = None
    """The setting that was shown to cure it, together with the other faults' settings. None if it takes an edit."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Investigation(Result):
    """What `investigate` returns."""

    kind: ClassVar[str] = "case"

    title: str
    verdict: Verdict
    findings: list[Fault]
    runs: int
    """How often the target was run, in all. For a function, the runs of its experiments and trials."""
    seconds: float
    evidence: pl.DataFrame
    """A row per experiment on recorded runs: `experiment`, `runs` and `result`."""
    symptom: str = ""
    """What was seen to differ, or why nothing can be said, as the rest of the first sentence."""
    verification: str = ""
    steps: int | None = None
    """The steps after which each run was ended. None if the runs went to their end."""
    unit: str = "step"
    """What `steps` counts: "step", "model call" or "printed line"."""
    is_isolated: bool | None = None
    """Whether the runs of a program left the user's files alone. None for a function."""
    gap: RunComparison | None = None
    """Between two baseline runs."""
    diagnosis: Diagnosis | None = None
    """That of the wider search, if that was needed."""
    stopped: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def reproducible(self) -> bool:
        """Whether that is the verdict, and the work was finished."""
        return self.verdict == "reproducible" and not self.stopped

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys(finding.cause for finding in self.findings))

    @property
    def summary(self) -> str:
        causes = (
            f" The {'causes are' if len(self.causes) > 1 else 'cause is'} {listed(self.causes)}." if self.causes else ""
        )
        reach = "" if self.steps is None else f" Only the first {counted(self.steps, self.unit)} were run."
        stopped = f" ({self.stopped})" if self.stopped else ""
        return f"{self.verdict.capitalize()}{self.symptom}{stopped}.{causes}{reach}"

    def save(self, path: PathLike) -> Path:
        findings = [
            replace(each, fix=each.fix and replace(each.fix, code=each.fix.shareable_code)) for each in self.findings
        ]
        return Result.save(replace(self, findings=findings), path)
