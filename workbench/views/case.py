"""Views of an `Investigation`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.core.phrases import listed
from workbench.diagnosis.investigation.result import Fault, Investigation
from workbench.views import diagnosis, run_comparison
from workbench.views.location import source_of
from workbench.views.page import Code, Page, Section, StaticBlock, Table, Text


def page(case: Investigation) -> Page:
    return Page(
        title=f"Investigation of {case.title}",
        verdict=case.summary,
        tone=diagnosis.TONES[case.verdict],
        provenance=case.provenance,
        explains=bool(case.findings),
        facts=_facts(case),
        notes=case.notes,
        highlights=list(_highlights(case)),
        sections=lambda: _sections(case),
    )


def _facts(case: Investigation) -> dict[str, str]:
    """The verdict counts only the unmodified runs, so the two counts are told apart."""
    unmodified = {} if case.diagnosis is None else {"unmodified runs": f"{case.diagnosis.runs:,}"}
    files = {} if case.is_isolated is None else {"your files": "unchanged" if case.is_isolated else "changed in place"}
    return unmodified | {"total runs": f"{case.runs:,}", "time": f"{case.seconds:.0f} s"} | files


def _highlights(case: Investigation) -> Iterator[StaticBlock]:
    for number, finding in enumerate(case.findings, 1):
        is_long = case.diagnosis is not None  # its explanations and remedies are a paragraph each
        yield Text(f"{number}. {_with_its_place(finding)}{'' if is_long else f' {finding.remedy}'}")
        if finding.where is not None and finding.where.text:
            yield source_of(finding.where)
        if is_long:
            yield Text(f"Remedy: {finding.remedy}")
    fix = next((finding.fix for finding in case.findings if finding.fix), None)
    unit = "step" if case.gap is not None and case.gap.steps else "run"
    price = f" A {unit} takes {fix.slowdown:.2f} times as long." if fix and fix.slowdown and not case.diagnosis else ""
    if case.verification:
        yield Text(f"{case.verification}{price}")
    if fix is not None and fix.shareable_code:
        if to_edit := [number for number, finding in enumerate(case.findings, 1) if not finding.fix]:
            yield Text(f"This is only a part of the fix. {_still_to_edit(to_edit)}")
        elif case.diagnosis is None:
            yield Text("This runs the unedited script with the fix, on your real files:")
        yield Code(fix.shareable_code)


def _still_to_edit(numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return f"Finding {numbers[0]} still needs its edit."
    return f"Findings {listed(list(map(str, numbers)))} still need their edits."


def _with_its_place(finding: Fault) -> str:
    where = finding.where
    if where is None or where.line is None:
        return f"{finding.explanation} No single line could be named."
    details = "; ".join(filter(None, [where.moment, where.library_line]))
    return f"`{where.file}:{where.line}`{f' ({details})' if details else ''}: {finding.explanation}"


def _sections(case: Investigation) -> Iterator[Section]:
    if case.evidence.height:
        caption = "Each experiment also has the treatments that were confirmed before it."
        yield Section("Recorded runs", [Table(case.evidence, caption)])
    if case.gap is not None:
        yield from run_comparison.page(case.gap).all_sections()
    if case.diagnosis is not None:
        yield from diagnosis.page(case.diagnosis).all_sections()
