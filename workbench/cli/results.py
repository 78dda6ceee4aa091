"""Any result as an answer: its exit code, its figures for JSON, and its card as text."""

from __future__ import annotations

import textwrap
from typing import Any

from workbench.cli import terminal
from workbench.cli.answer import Answer, ExitCode
from workbench.core.result import Result
from workbench.core.tolerance import Tolerance
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.result import Fix, Fixes
from workbench.diagnosis.investigation.result import Investigation
from workbench.measure.comparing.diff import Diff
from workbench.measure.comparing.judgement import Judgement
from workbench.measure.location import Location
from workbench.measure.runs.result import RunComparison
from workbench.views.page import Bullets, Page, StaticBlock, Table

_JSON_ELEMENTS = 20
_TEXT_ROWS = 12

_PLACE = "file line function kernel operation module phase step rank worker library_line"
_FIX = "name runs processes slowdown max_ulp note code environment script_lines"
# By kind of result, the attributes that go into JSON under their own names.
_ATTRIBUTES = {
    "study": "title parameters runs distinct reproducible differing_runs excluded_rate digest max_ulp "
    "varying_fraction nan_mismatches structure_changes stopped notes inconclusive differences",
    "sweep": "title reproducible invariant table stopped",
    "diff": "labels equal differing max_ulp nan_mismatches notes structure_changes table",
    "drift": "labels equal first_step first_line first_columns growth ignored cut notes inconclusive",
    "trace_comparison": "verdict runs first_divergence distinct_orders whole_graphs caveats table",
    "diagnosis": "title verdict causes sensitivities depends_on evidence stopped notes",
    "fixes": "title verdict table remaining runs distinct max_ulp stopped notes",
    "audit": "title verdict culprits output_varies runs inconclusive notes table",
    "invariance": "title invariant depends_on varies inconclusive notes table",
    "location": _PLACE + " title text variable iterations callers vanished notes",
    "run_comparison": "labels equal level steps resumed_at not_restored inconclusive settings next_commands notes",
    "case": "title verdict causes runs seconds steps unit evidence stopped notes",
    "atlas": "varying unfixed table stopped",
}


def answer_for(result: Result, status: ExitCode) -> Answer:
    return Answer(status, result.summary, card(result._view("page")), details(result), result)


def judged(result: Any, tolerance: Tolerance | None, *, differs: bool, decided: bool = True) -> Answer:
    """For a result with `within`. A difference that the tolerance allows is shown, but does not count."""
    if tolerance is None:
        return answer_for(result, ExitCode.of(differs=differs, decided=decided))
    judgement = Judgement.of(result, tolerance, differs=differs, decided=decided)
    beyond = [{"name": breach.name, "reason": breach.reason} for breach in judgement.breaches]
    return Answer(
        ExitCode.of(differs=judgement.within is False, decided=judgement.decided),
        judgement.summary,
        card(judgement._view("page")),
        details(result) | {"within": judgement.within, **vars(tolerance), "beyond_tolerance": beyond},
        judgement,
    )


def details(result: Any) -> dict[str, Any]:
    provenance = result.provenance
    found = {"kind": result.kind, "source": result.source, "device": provenance.device, "versions": provenance.versions}
    found |= {name: getattr(result, name) for name in _ATTRIBUTES[result.kind].split()}
    if isinstance(result, Diff):
        found["first_differences"] = result.elements(0, _JSON_ELEMENTS)
    if isinstance(result, Diagnosis):
        found["findings"] = [vars(finding) | {"where": _place(finding.where)} for finding in result.findings]
    if isinstance(result, RunComparison):
        for name, where in {"first": result.first, "beyond_rounding": result.beyond_rounding}.items():
            found[name] = _place(where, "variable inputs_equal summary")
    if isinstance(result, Fixes):
        found["best"] = _fix(result.best)
    if isinstance(result, Investigation):
        found["findings"] = [
            vars(each) | {"where": _place(each.where), "fix": _fix(each.fix)} for each in result.findings
        ]
    return found


def _fix(fix: Fix | None) -> dict[str, Any] | None:
    return None if fix is None else {name: getattr(fix, name) for name in _FIX.split()}


def _place(where: Location | None, more: str = "") -> dict[str, Any] | None:
    return None if where is None else {name: getattr(where, name) for name in f"{_PLACE} {more}".split()}


def card(page: Page) -> str:
    """What a notebook's card shows."""
    parts = [f"{page.title} [{page.provenance.describe()}]", page.verdict, terminal.columns(page.facts.items())]
    parts += [_block(block) for block in (Bullets(page.notes), *page.highlights)]
    return "\n".join(part for part in parts if part)


def _block(block: StaticBlock) -> str:
    if isinstance(block, Bullets):
        return "\n".join(f"  - {item}" for item in block.items)
    if not isinstance(block, Table):
        return textwrap.indent(block.text, "  ")
    shown = block.frame.head(min(block.max_rows, _TEXT_ROWS))
    rest = (
        f"{block.frame.height - shown.height:,} more rows are in the report. "
        if shown.height < block.frame.height
        else ""
    )
    return f"\n{terminal.columns([shown.columns, *shown.rows()])}\n  {rest}{block.caption}".rstrip()
