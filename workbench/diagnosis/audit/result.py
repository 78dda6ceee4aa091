"""Which kernels and operations vary, and all that was checked."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import polars as pl

from workbench.core.cuda.cxx_names import short_name
from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.core.result import Result
from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.rows import Row, Tallied
from workbench.formats.traces.names import without_folders
from workbench.measure import wording

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

AuditVerdict = Literal["varies", "reproducible", "inconclusive"]

_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("kernel", "operation", "module", "phase", "file"), pl.String),
    **dict.fromkeys(("line", "launch", "distinct"), pl.Int64),
    "max_ulp": pl.UInt64,
    **dict.fromkeys(("grid", "block", "status", "reason", "text"), pl.String),
    **dict.fromkeys(("runs", "launches", "checked", "process"), pl.Int64),
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Audit(Result):
    """What `audit` returns. docs/audit.md lists the columns."""

    kind: ClassVar[str] = "audit"

    title: str
    verdict: AuditVerdict
    table: pl.DataFrame
    """A row for each kernel or operation at each place, in the order of their `launch`."""
    launches: pl.DataFrame
    """For each launch, or without any for each operation: its `row` of `table`, and whether it was `checked`."""
    output_varies: bool | None
    """None if there was no output to compare."""
    runs: int
    """Those whose outputs were compared."""
    seconds: float
    inconclusive: str | None = None
    """The reason for that verdict."""
    notes: list[str] = field(default_factory=list)

    @property
    def culprits(self) -> pl.DataFrame:
        """The rows of `table` that are nondeterministic, earliest first."""
        return self.table.filter(status="varies")

    @property
    def summary(self) -> str:
        skipped = self.table.filter(status="skipped")
        but = f" Not checked: {_counted_work(skipped)}, in {counted(int(skipped['launches'].sum()), self._unit)}."
        return self._finding() + but if skipped.height else self._finding()

    def plot_launches(self) -> Figure:
        """The run's launches as a strip, with the culprits marked."""
        return self._view("plot_launches")

    @property
    def _unit(self) -> str:
        return "launch" if self.table["kernel"].null_count() < self.table.height else "call"

    def _finding(self) -> str:
        if self.verdict == "inconclusive":
            return f"Inconclusive: {self.inconclusive}."
        checked = _counted_work(self.table.filter(status="checked"))
        if self.verdict == "reproducible":
            output = "" if self.output_varies is None else f", and the output was {wording.identical_in(self.runs)}"
            return f"Reproducible: {checked} gave equal bits when replayed{output}."
        if self.culprits.is_empty():
            return (
                "The output varies, but no kernel or operation was seen to be nondeterministic. "
                "`diagnose` tests for the other causes."
            )
        names = list(dict.fromkeys(f"`{name_of(row)}`" for row in self.culprits.iter_rows(named=True)))
        first = self.culprits.row(0, named=True)
        place = (
            f"{',' if len(names) == 1 else '; the first is'} at {first['file']}:{first['line']}"
            if first["line"]
            else ""
        )
        hidden = f" That did not reach the output, which was the same in {self.runs:,} runs."
        found = f"Varies: {listed(names, 3)} {'is' if len(names) == 1 else 'are'} nondeterministic{place}."
        return found + hidden if self.output_varies is False else found


def name_of(row: dict[str, Any]) -> str:
    return row["operation"] or short_name(row["kernel"])


def tables_of(found: Tallied, user: UserCode) -> dict[str, pl.DataFrame]:
    rows = sorted(found.rows, key=lambda row: row.order)
    numbers = {row: number for number, row in enumerate(rows)}
    sequence = [(numbers[row], is_checked) for row, is_checked in found.sequence]
    return {
        "table": pl.DataFrame([_cells(row, user) for row in rows], _COLUMNS),
        "launches": pl.DataFrame(sequence, {"row": pl.UInt32, "checked": pl.Boolean}, orient="row"),
    }


def _cells(row: Row, user: UserCode) -> dict[str, Any]:
    place, status, reason = row.place.shown(user), "checked", row.why_skipped
    if row.symptom:
        status, reason = "varies", row.symptom.value
        if row.stays_inside:
            reason += ", though its operation's results stayed the same"
    elif not row.checked:
        status, reason = "skipped", reason or "the kernel was sampled on other grids"
    return {name: getattr(place, name, getattr(row, name, None)) for name in _COLUMNS} | {
        "kernel": place.kernel and without_folders(place.kernel),
        "grid": "×".join(map(str, place.grid)) or None,
        "block": "×".join(map(str, place.block)) or None,
        "status": status,
        "reason": reason and scrub(reason),
        "text": scrub(place.text) or None,
    }


def _counted_work(rows: pl.DataFrame) -> str:
    kernels = rows["kernel"].drop_nulls().n_unique()
    operations = rows.filter(pl.col("kernel").is_null())["operation"].n_unique()
    return listed([counted(count, noun) for count, noun in ((kernels, "kernel"), (operations, "operation")) if count])
