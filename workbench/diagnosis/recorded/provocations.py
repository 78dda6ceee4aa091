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
from workbench.diagnosis.recorded.runs import FILLED_MEMORY, MARGINS, NO_TREATMENT, Run, Treatment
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
    without_workers: Provocation | None = None
    """If it changes both listings and the workers' timing, the rest, which tells the two apart."""

    @property
    def treatment(self) -> Treatment:
        return self.on_the_host.plus(self.on_the_gpu)

    def plus(self, other: Provocation) -> Provocation:
        return Provocation(
            " and ".join(filter(None, [self.title, other.title])),
            self.on_the_host.plus(other.on_the_host),
            self.cause or other.cause,
            self.on_the_gpu.plus(other.on_the_gpu),
        )


LATE_WORKERS = Provocation("workers run late", Treatment((ThreadTiming(Timing.LATE),)), Cause.RACE)
_EARLY_WORKERS = Provocation("workers run early", Treatment((ThreadTiming(Timing.EARLY),)), Cause.RACE)


def provocations(
    run: Run, uses: Situation, confirmed: Sequence[Suspect], *, needs_margins: bool = False
) -> list[Provocation]:
    """Those of different kinds share a run, so that two runs serve all."""
    pairs = zip_longest(_on_the_gpu(run), _of_listings(run, uses, confirmed), fillvalue=Provocation())
    found = _with_filled_memory(
        [on_the_gpu.plus(listing) for on_the_gpu, listing in pairs], run, uses, confirmed, needs_margins
    )
    found = [_with_workers(*pair) for pair in zip_longest(found, _of_workers(run, confirmed), fillvalue=Provocation())]
    return found or ([Provocation("once more")] if run.is_recorded else [])


def _with_workers(rest: Provocation, workers: Provocation) -> Provocation:
    if rest.cause is None or workers.cause is None:
        return rest.plus(workers)
    return rest.plus(workers)._replace(cause=workers.cause, without_workers=rest)


def _with_filled_memory(
    found: list[Provocation], run: Run, uses: Situation, confirmed: Sequence[Suspect], needs_margins: bool
) -> list[Provocation]:
    if run.is_recorded and all(each.treatment.fill is None for each in confirmed):
        title, fill = "NaN in fresh memory", Treatment(fill=math.nan)
    elif not run.is_recorded and all(each.cause is not Cause.UNINITIALIZED_MEMORY for each in confirmed):
        title, fill = "fresh memory filled", Treatment((FILLED_MEMORY,))
        if needs_margins:
            title, fill = "fresh memory and its margins filled", Treatment((FILLED_MEMORY, MARGINS))
    else:
        return found
    first, *others = found or [Provocation()]
    # A diagnosis says more about memory on the host, but would start anew, without what has been confirmed.
    if first.on_the_gpu != NO_TREATMENT or (not run.is_recorded and (uses.gpu or confirmed)):
        return [Provocation(title, on_the_gpu=fill).plus(first), *others]
    return [Provocation(title, fill).plus(first), *others]


def _of_listings(run: Run, uses: Situation, confirmed: Sequence[Suspect]) -> list[Provocation]:
    if not run.logged["listing"] or any(each.cause is Cause.FILE_ORDER for each in confirmed):
        return []
    found = []
    for word, order in (("reversed", listings.REVERSED), ("sorted", listings.SORTED)):
        reordered = Treatment((ListingOrder(order, is_native=not uses.libraries),))
        found.append(Provocation(f"listings {word}", reordered, Cause.FILE_ORDER))
    return found


def _of_workers(run: Run, confirmed: Sequence[Suspect]) -> list[Provocation]:
    controls = [control for each in confirmed for control in each.treatment.controls]
    if not run.thread_lines or any(isinstance(each, ThreadTiming) for each in controls):
        return []
    return [LATE_WORKERS, _EARLY_WORKERS]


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
