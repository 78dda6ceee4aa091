"""Views of a `Diagnosis`."""

from __future__ import annotations

import polars as pl

from workbench.core.cuda.cxx_names import short_name
from workbench.diagnosis.causes.result import Diagnosis, experiments_made
from workbench.measure.location import Location
from workbench.views import evidence_chart
from workbench.views.location import source_of
from workbench.views.page import Bullets, Page, Plot, Section, StaticBlock, Table, Text, Tone

plot_evidence = evidence_chart.plot

TONES: dict[str, Tone] = {"varies": "differs", "fragile": "caution", "reproducible": "same", "inconclusive": "neutral"}
_BARS = (
    "Each experiment has its control above its treatment. Red marks the runs in which a cause was at work. "
    "On other inputs, the size of the differences can tell more than their number."
)
_SHOWN_AS = {"run as written": "unmodified runs", "hold everything still": "fix everything at once"}
"""Two experiments whose names in `evidence`, and so in stored results, are not the words that we show."""
_COUNTS = (
    "Counts are the runs that differed, out of those made. Where a control is noisy itself, only runs far beyond "
    "that noise count. Runs on other inputs are compared with one another, bit by bit."
)
_ALL_FIXED = ' The control of "fix everything at once" is the unmodified code.'


def page(found: Diagnosis) -> Page:
    status = found.evidence["status"]
    facts = {
        "verdict": found.verdict,
        "unmodified runs": f"{found.runs:,}",
        "experiments made": str(experiments_made(found)),
        "not run": str(int((status == "not run").sum())),
        "time": f"{found.seconds:.1f} s",
    }
    figure = Plot(found.plot_evidence, _BARS)
    return Page(
        title=f"Diagnosis of {found.title}",
        verdict=found.summary,
        tone="caution" if found.verdict == "reproducible" and found.depends_on else TONES[found.verdict],
        provenance=found.provenance,
        explains=bool(found.findings),
        facts=facts,
        notes=found.notes,
        highlights=finding_blocks(found),
        sections=lambda: [Section("Evidence", [figure, evidence_table(found), *_skipped(found)])],
    )


def evidence_table(found: Diagnosis) -> Table:
    frame = found.evidence.filter(pl.col("status") != "not needed").select(
        _experiment(),
        control=_out_of("control"),
        treatment=_out_of("treatment"),
        cause=pl.col("cause").str.replace_all("-", "\N{NON-BREAKING HYPHEN}"),
        conclusion=pl.when(pl.col("status") == "ran")
        .then("conclusion")
        .otherwise("Not run. " + pl.col("conclusion"))
        .str.replace_all("`", ""),
    )
    caption = _COUNTS + _ALL_FIXED if "fix everything at once" in frame["experiment"] else _COUNTS
    return Table(frame, caption, max_rows=frame.height)


def _experiment() -> pl.Expr:
    return pl.col("experiment").replace(_SHOWN_AS)


def _out_of(side: str) -> pl.Expr:
    return pl.format("{} of {}", f"{side}_differing", f"{side}_runs")


def finding_blocks(found: Diagnosis) -> list[StaticBlock]:
    blocks: list[StaticBlock] = []
    for finding in found.findings:
        blocks.append(Text(f"`{finding.cause}`, in {finding.subject}"))
        facts, remedy = [finding.explanation, *_where(finding.where)], f"Remedy: {finding.remedy}"
        if finding.where and finding.where.text:
            blocks += [Bullets(facts), source_of(finding.where), Bullets([remedy])]
        else:
            blocks.append(Bullets([*facts, remedy]))
    if found.sensitivities:
        blocks += [Text("No fault, but worth knowing:"), Bullets(found.sensitivities)]
    return blocks


def _where(where: Location | None) -> list[str]:
    if where is None:
        return []
    kernel = f" Its kernel is `{short_name(where.kernel)}`." if where.operation and where.kernel else ""
    return [f"Where: {where.summary}{kernel}"]


def _skipped(found: Diagnosis) -> list[StaticBlock]:
    rows = found.evidence.filter(pl.col("status") == "not needed").select(_experiment(), "conclusion").rows()
    return (
        [Text("Not needed:"), Bullets([f"{title}: {why[0].lower()}{why[1:]}" for title, why in rows])] if rows else []
    )
