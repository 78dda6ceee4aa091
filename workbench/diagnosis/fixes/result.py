"""The fixes that were tried, and the cheapest that worked."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import polars as pl

from workbench.core.files import PathLike
from workbench.core.phrases import counted, listed
from workbench.core.result import Result
from workbench.diagnosis.causes.result import Diagnosis
from workbench.measure import wording

FixesVerdict = Literal["fixed", "hidden", "stateful", "unfixed", "unverified"]
STILL_VARIES = "Still varies."

_SCHEMA: dict[str, Any] = {
    "fix": pl.String,
    "reproducible": pl.Boolean,
    "runs": pl.Int64,
    "slowdown": pl.Float64,
    "max_ulp": pl.UInt64,
    "note": pl.String,
}


@dataclass(frozen=True)
class Fix:
    """One remedy, or several together."""

    name: str
    reproducible: bool | None
    """None if the runs were equal in what was compared, but that does not settle it."""
    runs: int
    processes: int
    slowdown: float | None
    """Its time over the baseline's."""
    max_ulp: int | None
    """Of its first result from the baseline's first; None for text."""
    note: str
    hides_bug: bool
    environment: dict[str, str]
    """The variables with which the process must start."""
    code: str | None = None
    """To paste: Python for a function, a command line for a program. None unless it is a fix that worked."""
    shareable_code: str | None = None
    """Without folders, and without the values of a `Command`'s own variables. Files and reports hold only this."""
    script_lines: str = ""
    """What that command line runs inside a script, for those who would rather edit it."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Fixes(Result):
    """What `try_fixes` returns."""

    kind: ClassVar[str] = "fixes"

    title: str
    verdict: FixesVerdict
    tried: list[Fix]
    best: Fix | None
    """The cheapest that worked and hides no bug."""
    remaining: list[str]
    """The causes in the diagnosis that `best` does not cure."""
    runs: int
    distinct: int
    """The baseline runs in fresh processes, and the distinct results among them."""
    max_ulp: int | None
    """Between the first two of those results."""
    diagnosis: Diagnosis | None
    seconds: float
    stopped: str | None = None
    """Why the trials did not reach their end; "running" in an update."""
    notes: list[str] = field(default_factory=list)
    inconclusive: str | None = None
    """Why a program's equal outputs do not show that its baseline runs agreed."""

    @property
    def table(self) -> pl.DataFrame:
        """A row per fix tried: `fix`, `reproducible`, `runs`, `slowdown`, `max_ulp` and `note`."""
        rows = [(fix.name, fix.reproducible, fix.runs, fix.slowdown, fix.max_ulp, fix.note) for fix in self.tried]
        return pl.DataFrame(rows, _SCHEMA, orient="row")

    @property
    def summary(self) -> str:
        causes = listed([f"`{cause}`" for cause in self.remaining])
        ending = f" ({self.stopped})." if self.stopped else "."
        working = [fix for fix in self.tried if fix.reproducible]
        if (best := self.best) is not None:
            but = f" It does not cure {causes}, which the diagnosis also found." if causes else ""
            steady = wording.identical_in(best.runs)
            return f"Fixed by `{best.name}`, with a slowdown of {best.slowdown:.2f}×: {steady}{ending}{but}"
        if self.verdict == "unverified":
            if not self.runs:
                return f"No fix could be verified{ending}"
            but = f" The diagnosis found {causes} all the same." if causes else ""
            steady = wording.identical_in(self.runs)
            if self.inconclusive:
                return f"No fix could be verified: what was compared was {steady}, but {self.inconclusive}{ending}{but}"
            where = " in a fresh process" if self.diagnosis is not None and self.diagnosis.verdict == "varies" else ""
            return f"No fix could be verified, since the unmodified code does not vary{where}: {steady}{ending}{but}"
        if self.verdict == "stateful":
            steady = wording.identical_in(working[0].runs)
            return f"No setting fixes it: calls carry state over, and from the same start it is {steady}{ending}"
        if self.verdict == "hidden":
            name = min((fix.name for fix in working), key=len)
            bug = f"only hides the bug ({causes})" if causes else "may only hide a bug"
            return f"No fix works: `{name}` makes it reproducible, but {bug}{ending}"
        if self.stopped:
            return f"No fix has worked yet: {counted(len(self.tried), 'setting')} tried{ending}"
        found = f" The diagnosis found {causes}." if causes else ""
        outcome = f"{len(self.tried):,} tried, and it still varies" if self.tried else "none applies"
        return f"No setting fixes it: {outcome}.{found}"

    def save(self, path: PathLike) -> Path:
        def shareable(fix: Fix) -> Fix:
            return replace(fix, code=fix.shareable_code)

        stored = replace(self, tried=list(map(shareable, self.tried)), best=self.best and shareable(self.best))
        return Result.save(stored, path)
