"""The page of a result, under the verdict of a tolerance."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from workbench.core.phrases import listed
from workbench.measure.comparing.diff import Diff
from workbench.measure.comparing.judgement import Judgement
from workbench.measure.study import Study
from workbench.views import diff as diff_view
from workbench.views import study as study_view
from workbench.views.page import Page, Section, Table, Tone, page_of

_CARD_ROWS = 8
_LISTED = 1000
_RULE = "A gap may be at most atol + rtol × the smaller of the two values. The worst come first."


def page(judgement: Judgement) -> Page:
    result, breaches = judgement.result, judgement.breaches
    names = [breach.name for breach in breaches]
    paths = [breach.path for breach in breaches if breach.path is not None]
    if isinstance(result, Diff):
        exact = diff_view.page(result, paths[0] if paths else None)
        names = [diff_view.short_name(result, name) for name in names]
    else:
        exact = study_view.page(result, paths) if isinstance(result, Study) else page_of(result)
    table = pl.DataFrame({"beyond the tolerance": names, "why": [breach.reason for breach in breaches]})

    def sections() -> Iterator[Section]:
        if table.height > _CARD_ROWS:
            yield Section("Beyond the tolerance", [Table(table, _RULE, _LISTED, table.columns[:1])])
        yield from exact.all_sections()

    finding = re.sub(r"^(Different|Varies|Equal): ", "", exact.verdict)
    highlights = [Table(table, _RULE, _CARD_ROWS, table.columns[:1])] if breaches else []
    return replace(
        exact,
        verdict=_verdict(judgement, names),
        tone=_tone(judgement, exact),
        notes=[f"Compared exactly: {finding[:1].lower()}{finding[1:]}", *exact.notes],
        highlights=[*highlights, *exact.highlights],
        sections=sections,
    )


def _verdict(judgement: Judgement, names: list[str]) -> str:
    if names and names != ["output"]:
        return f"{judgement.verdict} It is exceeded in {listed([f'`{name}`' for name in names], 3)}."
    if judgement.within and not judgement.decided:
        return f"{judgement.verdict} That is inconclusive, since it covers only what was compared."
    return judgement.verdict


def _tone(judgement: Judgement, exact: Page) -> Tone:
    if judgement.within is False:
        return "differs"
    if isinstance(judgement.result, Diff) and judgement.result.comparisons:  # it is the tone of them all
        return exact.tone
    return "same" if judgement.decided else "caution"
