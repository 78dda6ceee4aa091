"""Ties `capture`, `diagnose`, `audit`, `invariance` and `try_fixes` to a widget's progress bar, live view and Stop."""

from __future__ import annotations

import itertools
import threading
from typing import Any

from workbench.core.progress import Progress
from workbench.core.result import Result
from workbench.diagnosis.audit.result import Audit
from workbench.diagnosis.audit.verb import Auditing, subject_for
from workbench.diagnosis.causes.function_procedure import FunctionProcedure
from workbench.diagnosis.causes.programs.procedure import ProgramProcedure
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.causes.verb import diagnose
from workbench.diagnosis.fixes.result import Fixes
from workbench.diagnosis.fixes.verb import try_fixes
from workbench.diagnosis.invariance.batch import BatchAxis
from workbench.diagnosis.invariance.verb import invariance
from workbench.execution.loop import run_loop
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import Function, Restoring, as_function, with_restoring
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
_AUDIT_RUNS = 5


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

    watch.before_first_run(runs)
    try:
        with target.repeated():
            run_loop(once, runs, watch.stop.is_set, update=update)
    except BaseException as error:
        if traces:
            attach_partial(error, so_far())
        raise
    return so_far()


def find_causes(target: Target, watch: Watch) -> Diagnosis:
    finished = itertools.count(1)
    total = len((ProgramProcedure if isinstance(target, Command) else FunctionProcedure).experiments)

    def update(so_far: Diagnosis) -> None:
        current = min(next(finished), total)
        watch.advance(current / (total + 1), f"Experiment {current} of {total}")
        watch.show(so_far)

    watch.advance(0, "Running it as written…")
    return diagnose(target, progress=False, stop=watch.stop, on_update=update)


def find_fixes(target: Target, restore: Restoring, watch: Watch) -> Fixes:
    def update(so_far: Fixes) -> None:
        number = len(so_far.tried) + 1
        watch.advance(number / (number + 3), f"Trial {number}")  # how many there will be is not known
        watch.show(so_far)

    watch.advance(0, "Diagnosing…")
    return try_fixes(target, restore=restore, progress=False, stop=watch.stop, on_update=update)


def find_culprits(target: Target, watch: Watch) -> Audit:
    """An audit has no verdict until it is whole, so a stopped one gives no result."""
    watch.advance(0, "Running it as written…")
    with subject_for(target) as subject:
        work = Auditing(subject, _AuditProgress(watch), lambda: not watch.stop.is_set())
        work.run(_AUDIT_RUNS)
    if watch.stop.is_set():
        raise KeyboardInterrupt
    return work.result()


def check_invariance(call: Function, batch_axis: BatchAxis, watch: Watch) -> Result:
    """As with an audit, a stopped one gives no result."""
    watch.advance(0, "Trying other batches…")
    return invariance(_Stoppable(call, watch.stop), batch_axis=batch_axis, progress=False)


class _Stoppable(Function):
    def __init__(self, call: Function, stop: threading.Event) -> None:
        super().__init__(call.fn, call.args, call.kwargs)
        self._stop = stop

    def __call__(self) -> Any:
        if self._stop.is_set():
            raise KeyboardInterrupt
        return super().__call__()


class _AuditProgress(Progress):
    def __init__(self, watch: Watch) -> None:
        super().__init__("", _AUDIT_RUNS + 1, enabled=False)
        self._watch = watch

    def advance(self, steps: int = 1) -> None:
        super().advance(steps)
        if self._watch.stop.is_set():
            raise KeyboardInterrupt
        self._watch.advance(self._done / (_AUDIT_RUNS + 2), "Replaying…" if self._done == 1 else "Comparing runs…")
