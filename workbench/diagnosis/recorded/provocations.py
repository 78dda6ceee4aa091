"""The changes that expose a fault which is stable on this machine, and that leave a sound program's result alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from workbench.core import listings
from workbench.core.phrases import listed
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded.clues import Suspect
from workbench.diagnosis.recorded.runs import FILLED_MEMORY, NO_TREATMENT, Run, Treatment
from workbench.execution.controls.control import Setting, Situation
from workbench.execution.controls.gpu_work import awaiting, delaying, handicapping
from workbench.execution.controls.listing_order import ListingOrder
from workbench.execution.controls.recording import ThreadTiming
from workbench.execution.injection.hazards import Hazard, Late
from workbench.execution.injection.threads import Timing


class Provocation(NamedTuple):
    title: str = ""
    on_the_host: Treatment = NO_TREATMENT
    cause: Cause | None = None
    """The one on the host that it exposes."""
    on_the_gpu: Treatment = NO_TREATMENT
    """The suspects tell what this has exposed."""

    def plus(self, other: Provocation) -> Provocation:
        return Provocation(
            " and ".join(filter(None, [self.title, other.title])),
            self.on_the_host.plus(other.on_the_host),
            self.cause or other.cause,
            self.on_the_gpu.plus(other.on_the_gpu),
        )


def provocations(run: Run, uses: Situation, confirmed: Sequence[Suspect]) -> list[Provocation]:
    """Each on the GPU shares a run with one on the host, and NaN in fresh memory shares the first."""
    pairs = zip_longest(_on_the_gpu(run), _on_the_host(run, uses, confirmed), fillvalue=Provocation())
    found = [on_the_gpu.plus(on_the_host) for on_the_gpu, on_the_host in pairs]
    if run.is_recorded and all(each.treatment.fill is None for each in confirmed):
        title, fill = "NaN in fresh memory", Treatment(fill=math.nan)
    elif not run.is_recorded and all(each.cause is not Cause.UNINITIALIZED_MEMORY for each in confirmed):
        title, fill = "fresh memory filled", Treatment((FILLED_MEMORY,))
    else:
        return found or ([Provocation("once more")] if run.is_recorded else [])
    first, *others = found or [Provocation()]
    # A diagnosis says more about memory on the host, but would start anew, without what has been confirmed.
    if first.on_the_gpu != NO_TREATMENT or (not run.is_recorded and (uses.gpu or confirmed)):
        return [Provocation(title, on_the_gpu=fill).plus(first), *others]
    return [Provocation(title, fill).plus(first), *others]


def _on_the_host(run: Run, uses: Situation, confirmed: Sequence[Suspect]) -> list[Provocation]:
    found = []
    if run.logged["listing"] and all(each.cause is not Cause.FILE_ORDER for each in confirmed):
        for word, order in (("reversed", listings.REVERSED), ("sorted", listings.SORTED)):
            reordered = Treatment((ListingOrder(order, is_native=not uses.libraries),))
            found.append(Provocation(f"listings {word}", reordered, Cause.FILE_ORDER))
    controls = [control for each in confirmed for control in each.treatment.controls]
    if run.thread_lines and not any(isinstance(each, ThreadTiming) for each in controls):
        for timing in (Timing.LATE, Timing.EARLY):
            found.append(Provocation(f"workers run {timing}", Treatment((ThreadTiming(timing),)), Cause.RACE))
    return found


def _on_the_gpu(run: Run) -> list[Provocation]:
    """Recording slows the host, so that the GPU keeps up with it, and a missing wait goes unseen."""
    hazards = {Hazard(entry["hazard"]) for entry in run.logged["hazard"]}
    settings: dict[str, Setting] = {}
    if hazards & {Hazard.EARLY_COPY, Hazard.LATE_COPY}:
        settings["waits around plain copies"] = Setting.combined(map(awaiting, sorted(hazards)))
    elif hazards:
        settings["late copies or side streams"] = delaying(Late.SIDE_WORK)
    if run.logged["choice"]:
        settings["close autotuning tipped"] = handicapping(run.logged["choice"])
    found = []
    if settings:
        found.append(Provocation(listed(list(settings)), on_the_gpu=Treatment(tuple(settings.values()))))
    if Hazard.SIDE_STREAM in hazards:
        found.append(Provocation("a late default stream", on_the_gpu=Treatment((delaying(Late.DEFAULT_STREAM),))))
    return found
