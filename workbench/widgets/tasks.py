"""Ties `investigate` and the other verbs to a widget's progress bar, live view and Stop."""

from __future__ import annotations

from workbench.core.result import Result
from workbench.diagnosis.audit.verb import audit
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.causes.verb import diagnose
from workbench.diagnosis.fixes.result import Fixes
from workbench.diagnosis.fixes.verb import try_fixes
from workbench.diagnosis.invariance.batch import BatchAxis
from workbench.diagnosis.invariance.verb import invariance
from workbench.diagnosis.investigation.verb import investigate
from workbench.execution.monitor import Monitor
from workbench.execution.targets.function import Function, Restoring, with_restoring
from workbench.execution.targets.target import Target
from workbench.formats.traces.trace import Trace
from workbench.measure.partial import attach_partial
from workbench.measure.traces.capturing import capture
from workbench.measure.traces.comparing import compare_traces
from workbench.widgets.form import Watch

INVESTIGATE = "Find whether it varies, on which line and why, and verify a fix"
DIAGNOSE = "Name the cause by experiments, which choose their own runs"
AUDIT = "List the kernels and PyTorch operations that are nondeterministic"
INVARIANCE = "Whether a row's result depends on the batch size, its position, its neighbours, alignment or layout"
TRY_FIXES = "Find the cheapest setting that makes it reproducible, in fresh processes"


def capture_order(call: Function, runs: int, restore: Restoring, watch: Watch) -> Result:
    """Give the comparison of the captured runs, or the trace if there was only one."""
    traces: list[Trace] = []
    target, prepare = with_restoring(call, restore)
    monitor = Monitor(progress=watch.advance, stop=watch.stop, on_update=watch.show)

    def so_far() -> Result:
        return compare_traces(traces) if len(traces) > 1 else traces[0]

    watch.before_first_run(runs)
    try:
        with target.repeated(), monitor.counting(call.name, runs):
            while len(traces) < runs and not (traces and monitor.is_stopped):
                each = prepare()
                traces += capture(each.fn, each.args, kwargs=each.kwargs, runs=1, progress=False)
                monitor.advance()
                if len(traces) > 1:
                    monitor.update_if_due(so_far)
    except BaseException as error:
        if traces:
            attach_partial(error, so_far())
        raise
    return so_far()


def keywords(**limits: int | None) -> dict[str, str]:
    """Give the fields that are filled in, for the line of code."""
    return {name: str(value) for name, value in limits.items() if value is not None}


def find_all(target: Target, budget: int | None, steps: int | None, watch: Watch) -> Result:
    watch.advance(0, "Looking for the cause…")
    return investigate(
        target, budget=budget, steps=steps, progress=watch.advance, stop=watch.stop, on_update=watch.show
    )


def find_causes(target: Target, budget: int | None, watch: Watch) -> Diagnosis:
    watch.advance(0, "Baseline runs…")
    return diagnose(target, budget=budget, progress=watch.advance, stop=watch.stop, on_update=watch.show)


def find_fixes(
    target: Target, restore: Restoring, budget: int | None, diagnosis: Diagnosis | None, watch: Watch
) -> Fixes:
    watch.advance(0, "Diagnosing…" if diagnosis is None else "Using the last diagnosis…")
    return try_fixes(
        target,
        diagnosis=diagnosis,
        restore=restore,
        budget=budget,
        progress=watch.advance,
        stop=watch.stop,
        on_update=watch.show,
    )


def find_culprits(target: Target, watch: Watch) -> Result:
    watch.advance(0, "Baseline runs…")
    return _unless_stopped(audit(target, progress=watch.advance, stop=watch.stop), watch)


def check_invariance(call: Function, batch_axis: BatchAxis, watch: Watch) -> Result:
    watch.advance(0, "Trying other batches…")
    return _unless_stopped(invariance(call, batch_axis=batch_axis, progress=watch.advance, stop=watch.stop), watch)


def _unless_stopped(result: Result, watch: Watch) -> Result:
    """A part of such a result says little, so the one before stays on show."""
    if watch.stop.is_set():
        raise KeyboardInterrupt
    return result
