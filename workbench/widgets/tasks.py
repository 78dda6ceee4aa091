"""Ties `capture` and `diagnose` to a widget's progress bar, live view and Stop."""

from __future__ import annotations

import itertools

from workbench.core.result import Result
from workbench.diagnosis import Diagnosis, diagnose
from workbench.diagnosis.experiments import EXPERIMENTS
from workbench.measure.partial import attach_partial
from workbench.targets.function import Function, Restoring, as_function, with_restoring
from workbench.targets.loop import run_loop
from workbench.traces import Trace, capture, compare_traces
from workbench.widgets.form import Watch


def capture_order(call: Function, runs: int, restore: Restoring, watch: Watch) -> Result:
    """The comparison of the captured runs, or the trace if there was only one."""
    traces: list[Trace] = []
    target, prepare = with_restoring(call, restore)

    def so_far() -> Result:
        return compare_traces(traces) if len(traces) > 1 else traces[0]

    def once(_: int) -> None:
        each = as_function(prepare(), "capture")
        traces.extend(capture(each.fn, each.args, kwargs=each.kwargs, runs=1, progress=False))

    def update() -> None:
        if len(traces) > 1 and not watch.stop.is_set():
            watch.advance(len(traces) / runs, f"Run {len(traces):,} of {runs:,}")
            watch.show(so_far())

    try:
        with target.repeated():
            run_loop(once, runs, watch.stop.is_set, update=update)
    except BaseException as error:
        if traces:
            attach_partial(error, so_far())
        raise
    return so_far()


def find_causes(call: Function, watch: Watch) -> Diagnosis:
    finished = itertools.count()

    def update(so_far: Diagnosis) -> None:
        current = min(next(finished) + 1, len(EXPERIMENTS))
        watch.advance(current / (len(EXPERIMENTS) + 1), f"Experiment {current} of {len(EXPERIMENTS)}")
        watch.show(so_far)

    watch.advance(0, "Running it as written…")
    return diagnose(call.fn, call.args, kwargs=call.kwargs, progress=False, stop=watch.stop, on_update=update)
