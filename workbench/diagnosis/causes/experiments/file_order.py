"""Does the output follow the order in which a folder is listed, which is another on the next disk?"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from workbench.core import listings
from workbench.core.phrases import listed
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import contrast, responsible
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.listing_order import Line, ListingOrder
from workbench.execution.injection.logs import read_logs
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.native_lines import lines_of_calls
from workbench.execution.runner import Runner
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

_OTHER_ORDERS = (listings.REVERSED, 2)


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    by_name = ListingOrder(is_native=not runner.situation().libraries)
    in_order = runner.held().plus(by_name)
    if not (calls := _listing_calls(runner, in_order)):
        yield not_needed("No listing of a folder was seen.")
        return
    orders = (dataclasses.replace(by_name, order=order) for order in _OTHER_ORDERS)
    found = contrast(runner, (in_order.plus(each, treatment="another order of listings") for each in orders), in_order)
    if found.treatment is None:
        yield evidence_of(found, "The output is the same whichever order a folder is listed in.")
        return
    places = {call: Place(*line).shown(runner.user) for call, line in calls.items() if line is not None}
    if len(places) < len(calls):  # those that are known may be innocent
        places = {}
    alone = {str(place): found.treatment.changed(ListingOrder, only=call) for call, place in places.items()}
    names, where = responsible(runner, found, alone), None
    if names:
        first = next(place for place in places.values() if str(place) == names[0])
        where = Location.at(first, runner.target.name, runner.provenance, f"the folder is listed at {names[0]}")
    subject = f"the listing at {listed(names) if names else listed(list(alone), joint='or')}" if alone else "a listing"
    conclusion = "When a folder is listed in another order, the output changes."
    yield evidence_of(found, conclusion, cause=Cause.FILE_ORDER, subject=subject, hold=by_name, where=where)


def _listing_calls(runner: Runner, in_order: Conditions) -> dict[Line, Line | None]:
    """Give each call that lists a folder, as the control names it, with its line in the source if that is known."""
    if not isinstance(runner, ProgramRunner):
        return {line: line for line in runner.run(in_order).report(ListingOrder)}
    if runner.situation().libraries:
        return {line: line for line in runner.situation().listing_lines}
    runner.run(in_order)
    entries = [entry for log in read_logs(runner.injection.folder) for entry in log.entries["listing"]]
    return lines_of_calls(entries, runner.target.cwd or Path())
