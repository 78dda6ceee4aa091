"""Whether a row's result depends on the batch around it, and the trials that show it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import polars as pl

from workbench.core.errors import require_choice
from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.core.result import Result
from workbench.measure.location import Location

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Dependence(enum.StrEnum):
    BATCH_SIZE = "batch-size"
    POSITION = "position"
    NEIGHBOURS = "neighbours"
    ALIGNMENT = "alignment"
    LAYOUT = "layout"
    PADDING = "padding"

    @property
    def words(self) -> str:
        return self.replace("-", " ")


class TrialStatus(enum.StrEnum):
    SAME = "same"
    DIFFERS = "differs"
    VARIES = "varies"
    NOT_RUN = "not run"


class TrialRow(NamedTuple):
    dependence: Dependence
    trial: str
    batch_size: int | None
    status: TrialStatus
    rows: int | None = None
    differing_rows: int | None = None
    max_ulp: int | None = None
    note: str | None = None

    @classmethod
    def not_run(cls, dependence: Dependence, reason: str, trial: str = "all", size: int | None = None) -> TrialRow:
        return cls(dependence, trial, size, TrialStatus.NOT_RUN, note=scrub(reason))


_TYPES: tuple[Any, ...] = (pl.String, pl.String, pl.Int64, pl.String, pl.Int64, pl.Int64, pl.UInt64, pl.String)
_ESSENTIAL = (Dependence.BATCH_SIZE, Dependence.POSITION, Dependence.NEIGHBOURS)


def dependences_in(table: pl.DataFrame) -> list[Dependence]:
    """Padding applies only to a batch that has a mask."""
    return [each for each in Dependence if each is not Dependence.PADDING or each.value in table["dependence"]]


def table_of(trials: list[TrialRow]) -> pl.DataFrame:
    ordered = sorted(trials, key=lambda trial: list(Dependence).index(trial.dependence))
    rows = [[str(cell) if isinstance(cell, enum.Enum) else cell for cell in trial] for trial in ordered]
    return pl.DataFrame(rows, dict(zip(TrialRow._fields, _TYPES, strict=True)), orient="row")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Invariance(Result):
    """What `invariance` returns."""

    kind: ClassVar[str] = "invariance"

    title: str
    batch_size: int
    """As given."""
    table: pl.DataFrame
    """A row per trial: `dependence`, `trial`, `batch_size`, `status` ("same", "differs", "varies" or "not run"), the
    `rows` compared, `differing_rows`, `max_ulp` and a `note`."""
    varies: bool
    """Whether one and the same batch gave two results."""
    where: Location | None = None
    """The first line or operation at which a row differs, for the first of `depends_on`."""
    not_compared: list[str] = field(default_factory=list)
    """The outputs that have no row for each row of the batch."""
    notes: list[str] = field(default_factory=list)

    @property
    def invariant(self) -> bool:
        """Whether no trial changed a row, and batch size, position and neighbours could all be tried."""
        return not (self.depends_on or self.varies or self.inconclusive)

    @property
    def depends_on(self) -> list[str]:
        """Of "batch-size", "position", "neighbours", "alignment", "layout" and "padding"."""
        return [each.value for each in Dependence if self._trials(each, TrialStatus.DIFFERS).height]

    @property
    def inconclusive(self) -> str | None:
        """Why the trials that found nothing do not show invariance, as a clause."""
        missing = [each.words for each in self._untried if each in _ESSENTIAL]
        if self.depends_on or self.varies or not missing:
            return None
        return f"{listed(missing)} could not be tried"

    @property
    def summary(self) -> str:
        statuses = self.table["status"].to_list()
        missing = statuses.count(TrialStatus.NOT_RUN)
        made, left_out = len(statuses) - missing, ""
        if self.not_compared:
            left_out = f" Not compared: {listed(self.not_compared)}."
        if self.depends_on:
            what = listed([Dependence(each).words for each in self.depends_on])
            extent = f"{statuses.count(TrialStatus.DIFFERS)} of {counted(made, 'trial')} changed the bits"
            varies = " Some batches also vary from run to run." if self.varies else ""
            where = f" {self.where.summary}" if self.where else ""
            return f"A row's result depends on {what}: {extent}.{varies}{where}{left_out}"
        if self.varies:
            return "Varies from run to run on one and the same batch, so nothing can be put down to batching."
        if self.inconclusive:
            first = next(each for each in self._untried if each in _ESSENTIAL)
            return f"Inconclusive: {self.inconclusive}. {self._trials(first, TrialStatus.NOT_RUN)['note'][0]}"
        sizes = [self.batch_size, *self._trials(Dependence.BATCH_SIZE, TrialStatus.SAME)["batch_size"]]
        span = f"at {len(sizes)} batch sizes from {min(sizes):,} to {max(sizes):,}"
        untried = listed([each.words for each in self._untried])
        but = f"; {untried} could not be tried" if untried else ""
        if more := missing - sum(self._trials(each, TrialStatus.NOT_RUN).height for each in self._untried):
            but += f"; {counted(more, 'more trial')} could not be run"
        return f"Invariant in {counted(made, 'trial')}, {span}: each row kept its bits{but}.{left_out}"

    def finding(self, dependence: str) -> str:
        """What the trials of one dependence showed, as a clause."""
        which = require_choice("dependence", dependence, [each.value for each in Dependence])
        same, differing, varying, missing = (self._trials(Dependence(which), status) for status in TrialStatus)
        parts = []
        if differing.height:
            most = max(differing["max_ulp"])
            parts.append(f"differs in {differing.height} of {counted(differing.height + same.height, 'trial')}")
            parts[0] += f", by up to {most:,} ULP" if most else ""
            parts[0] += f"; first with {differing['trial'][0]}"
        elif same.height:
            parts.append(f"the same bits in {counted(same.height, 'trial')}")
        if varying.height:
            parts.append(f"varies from run to run in {counted(varying.height, 'trial')}")
        if missing.height:
            parts.append(f"{missing.height} not run" if parts else "not run")
        return "; ".join(parts)

    def plot_trials(self) -> Figure:
        """For each dependence, the trials that changed a row, those that did not, and those not run."""
        return self._view("plot_trials")

    def plot_batch_sizes(self) -> Figure:
        """For each batch size, the share of rows whose bits differ from those in the batch as given."""
        return self._view("plot_batch_sizes")

    @property
    def _untried(self) -> list[Dependence]:
        made = set(self.table.filter(pl.col("status") != TrialStatus.NOT_RUN.value)["dependence"])
        return [each for each in dependences_in(self.table) if each.value not in made]

    def _trials(self, dependence: Dependence, status: TrialStatus) -> pl.DataFrame:
        return self.table.filter(dependence=dependence.value, status=status.value)
