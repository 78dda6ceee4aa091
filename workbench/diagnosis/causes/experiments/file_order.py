"""Does the output follow the order in which a folder is listed, which is another on the next disk?"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from workbench.core import listings
from workbench.core.phrases import listed
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.causes.experiments.generators import NO_PYTHON
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import contrast, responsible
from workbench.execution.controls.listing_order import ListingOrder
from workbench.execution.runner import Runner
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

_OTHER_ORDERS = (listings.REVERSED, 2)


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    if not runner.situation().libraries:
        yield not_needed(NO_PYTHON)
        return
    in_order = runner.held().plus(ListingOrder())
    lines = (
        runner.situation().listing_lines if runner.is_each_run_a_process else runner.run(in_order).report(ListingOrder)
    )
    if not lines:
        yield not_needed("No folder is listed.")
        return
    treatments = (in_order.plus(ListingOrder(order), treatment="another order of listings") for order in _OTHER_ORDERS)
    found = contrast(runner, treatments, in_order)
    if found.treatment is None:
        yield evidence_of(found, "The output is the same whichever order a folder is listed in.")
        return
    places = {str(place): place for place in (Place(*line).shown(runner.user) for line in lines)}
    alone = {name: found.treatment.changed(ListingOrder, only=line) for name, line in zip(places, lines, strict=False)}
    names, where = responsible(runner, found, alone), None
    if names:
        where = Location.at(places[names[0]], runner.target.name, runner.provenance)
        where = dataclasses.replace(where, finding=f"the folder is listed at {names[0]}")
    subject = f"the listing at {listed(names) if names else listed(list(places), joint='or')}"
    conclusion = "When a folder is listed in another order, the output changes."
    yield evidence_of(found, conclusion, cause=Cause.FILE_ORDER, subject=subject, hold=ListingOrder(), where=where)
