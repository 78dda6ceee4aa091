"""Ties `capture` and `diagnose` to a widget's progress bar, live view and Stop."""

from __future__ import annotations

import itertools

from workbench.core.result import Result
from workbench.diagnosis import Diagnosis, diagnose
from workbench.diagnosis.experiments import EXPERIMENTS
from workbench.measure.calls import Call
from workbench.measure.partial import attach_partial
from workbench.measure.updates import Pacer
from workbench.traces import Trace, capture, compare_traces
from workbench.widgets.form import Watch


def capture_order(call: Call, runs: int, restore: bool, watch: Watch) -> Result:
    """The comparison of the captured runs, or the trace if there was only one."""
    traces: list[Trace] = []
    pacer = Pacer()

    def so_far() -> Result:
        return compare_traces(traces) if len(traces) > 1 else traces[0]

    def update() -> None:
        watch.advance(len(traces) / runs, f"Run {len(traces):,} of {runs:,}")
        watch.show(so_far())

    while not traces or (len(traces) < runs and not watch.stop.is_set()):
        try:
            each = call.on_copies() if restore else call
            traces += capture(each.fn, each.args, kwargs=each.kwargs, runs=1, progress=False)
        except BaseException as error:
            if traces:
                attach_partial(error, so_far())
            raise
        if len(traces) > 1 and not watch.stop.is_set():
            pacer.if_due(update)
    return so_far()


def find_causes(call: Call, watch: Watch) -> Diagnosis:
    finished = itertools.count()

    def update(so_far: Diagnosis) -> None:
        current = min(next(finished) + 1, len(EXPERIMENTS))
        watch.advance(current / (len(EXPERIMENTS) + 1), f"Experiment {current} of {len(EXPERIMENTS)}")
        watch.show(so_far)

    watch.advance(0, "Running it as written…")
    return diagnose(call.fn, call.args, kwargs=call.kwargs, progress=False, stop=watch.stop, on_update=update)
