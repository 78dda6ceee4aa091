"""Views of `Fixes`."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from workbench.core.phrases import counted, listed
from workbench.diagnosis.fixes.result import STILL_VARIES, Fix, Fixes
from workbench.views.diagnosis import finding_blocks
from workbench.views.page import Bullets, Code, Page, Section, StaticBlock, Table, Text, Tone

_TONES: dict[str, Tone] = {
    "hidden": "caution",
    "stateful": "caution",
    "unfixed": "differs",
    "unverified": "neutral",
}
_COLUMNS = "Slowdown and max ULP are against the unmodified code and its first result."
_SHORTENED = "Folders and your own variables are left out here; `.best.code` is whole until it is saved."


def page(found: Fixes) -> Page:
    facts = {"unmodified": f"{counted(found.distinct, 'result')} in {counted(found.runs, 'run')}"} if found.runs else {}
    facts |= {} if found.max_ulp is None else {"two of them differ by": f"{found.max_ulp:,} ULP"}
    findings = finding_blocks(found.diagnosis) if found.diagnosis and found.diagnosis.findings else []
    return Page(
        title=f"Fixes for {found.title}",
        verdict=found.summary,
        tone=_tone(found),
        provenance=found.provenance,
        explains=found.best is not None,
        facts=facts | {"time": f"{found.seconds:.1f} s"},
        notes=found.notes,
        highlights=[*_to_paste(found.best), *_table(found), *([] if found.best or found.stopped else findings)],
        sections=[Section("What the diagnosis found", findings)] if found.best and findings else [],
    )


def _tone(found: Fixes) -> Tone:
    if found.best is None:
        return "neutral" if found.stopped else _TONES[found.verdict]
    return "caution" if found.remaining else "same"


def _to_paste(best: Fix | None) -> Iterator[StaticBlock]:
    if best is not None and best.shareable_code is not None:
        yield Text("The fix, to paste:")
        yield Code(
            best.shareable_code, _SHORTENED if "…/" in best.shareable_code or best.code != best.shareable_code else ""
        )
        if best.script_lines:
            names = listed([f"`{name}`" for name in best.environment])
            given = f"With {names} set as above, and in" if names else "In"
            yield Text(f"{given} place of `workbench fix --with`, the script can begin with:")
            yield Code(best.script_lines)


def _table(found: Fixes) -> Iterator[StaticBlock]:
    """Those that work come first, the cheapest at the top. One that fails has too few runs for its time to count."""
    fixes = sorted(found.tried, key=lambda fix: (fix != found.best, not fix.reproducible, fix.slowdown or 1e9))
    rows = [
        {
            "fix": fix.name,
            "repeats": {True: "yes", False: "no", None: "unsure"}[fix.reproducible],
            "slowdown": f"{fix.slowdown:.2f}×" if fix.slowdown and fix.reproducible is not False else "",
            "runs": fix.runs,
            "max ULP": fix.max_ulp,
        }
        for fix in fixes
    ]
    if rows:
        yield Table(pl.DataFrame(rows, schema_overrides={"max ULP": pl.UInt64}), _COLUMNS, max_rows=len(rows))
        yield Bullets([f"`{fix.name}`: {fix.note}" for fix in fixes if fix.note != STILL_VARIES])
