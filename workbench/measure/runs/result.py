"""Where two recorded runs diverge."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import polars as pl

from workbench.core.result import Result
from workbench.measure.location import Location

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RunComparison(Result):
    """What `compare_runs` returns."""

    kind: ClassVar[str] = "run_comparison"

    labels: list[str]
    """The two runs; or one, whose ranks were compared."""
    equal: bool
    """Whether no value that is used differs, and neither run lacks a step or a rank, but for those before a resume."""
    first: Location | None
    """Where bits first differ in a value that is then used, or where one run ends early."""
    beyond_rounding: Location | None
    """Where the distance first jumps beyond what rounding explains."""
    table: pl.DataFrame
    """`rank`, `step`, `name`, `phase`, `equal`, `distance` (relative, and estimated), `kind` and `module` of each value
    that both runs have. Of long runs it holds the steps from the first difference on, and a sample of the others."""
    settings: pl.DataFrame
    """The versions and settings that differ: `setting`, `a` and `b`."""
    verdict: str
    """The first sentence of `summary`."""
    rounding: str = ""
    """Its sentence on rounding."""
    level: str = "module"
    """The coarser of the two."""
    steps: int = 0
    """How many both runs have."""
    values: int = 0
    """How many were compared."""
    resumed_at: int | None = None
    """The step of the uninterrupted run at which the other begins. All steps are numbered as in that run."""
    not_restored: list[str] = field(default_factory=list)
    """Of "data order", "generator", "optimizer", "scheduler", "scaler", "buffers" and "parameters"."""
    inconclusive: str | None = None
    """Why runs in which no value was seen to differ cannot be called equal."""
    next_commands: list[str] = field(default_factory=list)
    """They record the step of the first difference operation by operation."""
    notes: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return f"{self.verdict} {self.rounding}".strip()

    def plot(self) -> Figure:
        """A map of layers against steps, coloured by distance."""
        return self._view("plot")

    def plot_step(self, step: int | None = None) -> Figure:
        """The distance along the model in one step; by default, that of `beyond_rounding` or of `first`."""
        return self._view("plot_step", step)
