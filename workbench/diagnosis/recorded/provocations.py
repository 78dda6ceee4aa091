"""The changes that expose a fault which is stable on this machine, and that leave a sound program's result alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from workbench.core import listings
from workbench.core.phrases import listed
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded.clues import Suspect
from workbench.diagnosis.recorded.runs import FILLED_MEMORY, Run, Treatment
from workbench.execution.controls.control import Setting, Situation
from workbench.execution.controls.gpu_work import awaiting, delaying, handicapping
from workbench.execution.controls.listing_order import ListingOrder
from workbench.execution.controls.recording import ThreadTiming
from workbench.execution.injection.hazards import Hazard, Late
from workbench.execution.injection.threads import Timing


class Provocation(NamedTuple):
    title: str
    treatment: Treatment
    cause: Cause | None = None
    """The one on the host that it exposes."""
    is_on_gpu: bool = False
    """Then the suspects tell what it has exposed."""


def provocations(run: Run, uses: Situation, confirmed: Sequence[Suspect]) -> list[Provocation]:
    """NaN in fresh memory shares the first one's run."""
    found = [*_on_the_gpu(run), *_on_the_host(run, uses, confirmed)]
    if run.is_recorded and all(each.treatment.fill is None for each in confirmed):
        title, fill = "NaN in fresh memory", Treatment(fill=math.nan)
    elif not (run.is_recorded or confirmed):
        title, fill = "fresh memory filled", Treatment((FILLED_MEMORY,))
    else:
        return found or ([Provocation("once more", Treatment())] if run.is_recorded else [])
    if not found:
        return [Provocation(title, fill, is_on_gpu=uses.gpu and not run.is_recorded)]
    first, *others = found
    return [first._replace(title=f"{title} and {first.title}", treatment=first.treatment.plus(fill)), *others]


def _on_the_host(run: Run, uses: Situation, confirmed: Sequence[Suspect]) -> list[Provocation]:
    found = []
    if uses.listing_lines and all(each.cause is not Cause.FILE_ORDER for each in confirmed):
        for word, order in (("reversed", listings.REVERSED), ("sorted", listings.SORTED)):
            found.append(Provocation(f"listings {word}", Treatment((ListingOrder(order),)), Cause.FILE_ORDER))
    controls = [control for each in confirmed for control in each.treatment.controls]
    if run.thread_lines and not any(isinstance(each, ThreadTiming) for each in controls):
        for timing in (Timing.LATE, Timing.EARLY):
            found.append(Provocation(f"threads run {timing}", Treatment((ThreadTiming(timing),)), Cause.RACE))
    return found


def _on_the_gpu(run: Run) -> list[Provocation]:
    """Recording slows the host, so that the GPU keeps up with it, and a missing wait goes unseen."""
    hazards = {Hazard(entry["hazard"]) for entry in run.logged["hazard"]}
    settings: dict[str, Setting] = {}
    if hazards & {Hazard.EARLY_COPY, Hazard.LATE_COPY}:
        settings["waits around plain copies"] = Setting.combined(map(awaiting, sorted(hazards)))
    elif hazards:
        settings["late copies and side streams"] = delaying(Late.SIDE_WORK)
    if run.logged["choice"]:
        settings["close autotuning tipped"] = handicapping(run.logged["choice"])
    found = []
    if settings:
        found.append(Provocation(listed(list(settings)), Treatment(tuple(settings.values())), is_on_gpu=True))
    if Hazard.SIDE_STREAM in hazards:
        found.append(Provocation("a late default stream", Treatment((delaying(Late.DEFAULT_STREAM),)), is_on_gpu=True))
    return found
