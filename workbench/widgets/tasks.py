"""Ties `capture`, `diagnose`, `audit`, `invariance` and `try_fixes` to a widget's progress bar, live view and Stop."""

from __future__ import annotations

from workbench.core.result import Result
from workbench.diagnosis.audit.verb import audit
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.causes.verb import diagnose
from workbench.diagnosis.fixes.result import Fixes
from workbench.diagnosis.fixes.verb import try_fixes
from workbench.diagnosis.invariance.batch import BatchAxis
from workbench.diagnosis.invariance.verb import invariance
from workbench.execution.monitor import Monitor
from workbench.execution.targets.function import Function, Restoring, with_restoring
from workbench.execution.targets.target import Target
from workbench.formats.traces.trace import Trace
from workbench.measure.partial import attach_partial
from workbench.measure.traces.capturing import capture
from workbench.measure.traces.comparing import compare_traces
from workbench.widgets.form import Watch

DIAGNOSE = "Name the cause by experiments, which choose their own runs"
AUDIT = "List the kernels and PyTorch operations that give other bits from equal inputs"
INVARIANCE = "Whether a row's result depends on the batch size, its position, its neighbours, alignment or layout"
TRY_FIXES = "Find the cheapest setting that makes it repeat, in fresh processes"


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


def find_causes(target: Target, watch: Watch) -> Diagnosis:
    watch.advance(0, "Running it as written…")
    return diagnose(target, progress=watch.advance, stop=watch.stop, on_update=watch.show)


def find_fixes(target: Target, restore: Restoring, watch: Watch) -> Fixes:
    watch.advance(0, "Diagnosing…")
    return try_fixes(target, restore=restore, progress=watch.advance, stop=watch.stop, on_update=watch.show)


def find_culprits(target: Target, watch: Watch) -> Result:
    watch.advance(0, "Running it as written…")
    return _unless_stopped(audit(target, progress=watch.advance, stop=watch.stop), watch)


def check_invariance(call: Function, batch_axis: BatchAxis, watch: Watch) -> Result:
    watch.advance(0, "Trying other batches…")
    return _unless_stopped(invariance(call, batch_axis=batch_axis, progress=watch.advance, stop=watch.stop), watch)


def _unless_stopped(result: Result, watch: Watch) -> Result:
    """A part of such a result says little, so the one before stays on show."""
    if watch.stop.is_set():
        raise KeyboardInterrupt
    return result
