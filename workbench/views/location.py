"""Views of a `Location`."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.cuda.cxx_names import short_name
from workbench.measure.location import Location
from workbench.views.diff import first_elements
from workbench.views.page import Code, Page, Plot, Section, StaticBlock, Text

_CARD_ELEMENTS = 4
_REPORT_ELEMENTS = 30


def page(where: Location) -> Page:
    facts = {"function": where.function or ""}
    facts["kernel"] = short_name(where.kernel or "") if where.operation else ""
    if len(where.iterations) > 1:
        facts["iterations, outermost first"] = ", ".join(map(str, where.iterations))
    facts["called from"] = " → ".join(where.callers)
    is_found = bool(where.line or where.kernel or where.operation)
    return Page(
        title=f"First divergence in {where.title}",
        verdict=where.summary,
        tone="differs" if is_found else "caution",
        provenance=where.provenance,
        explains=is_found,
        facts={label: value for label, value in facts.items() if value},
        notes=where.notes,
        highlights=list(_highlights(where)),
        sections=lambda: _sections(where),
    )


def source_of(where: Location) -> Code:
    return Code(
        "\n".join(f"{number:>4}  {line}" for number, line in enumerate(where.text.split("\n"), where.line or 0))
    )


def _highlights(where: Location) -> Iterator[StaticBlock]:
    if where.line is not None and where.text:
        yield source_of(where)
    if where.diff is not None and not where.diff.equal:
        yield Text(where.diff.summary)
        yield first_elements(where.diff, _CARD_ELEMENTS, where.variable or "value")


def _sections(where: Location) -> Iterator[Section]:
    if where.diff is not None and not where.diff.equal:
        plots = [Plot(where.plot_bits), Plot(where.plot_positions)]
        elements = first_elements(where.diff, _REPORT_ELEMENTS, where.variable or "value")
        yield Section("Bitwise differences", [*plots, elements])
