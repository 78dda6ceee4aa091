"""`diagnose`, from its arguments to its verdict."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.diagnosis.causes.from_recordings import diagnosis_of
from workbench.diagnosis.causes.procedure import Procedure
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded.shortcut import answer_if_slow, explained_by_recorded_runs
from workbench.execution.children.child import refuse_in_a_child
from workbench.execution.monitor import DEFAULT_BUDGET, Ending, Monitor, OutOfTime, Progress
from workbench.execution.runner import Runner
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target
from workbench.measure.partial import attach_partial


def diagnose(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    budget: float | None = None,
    progress: Progress = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Diagnosis], None] | None = None,
) -> Diagnosis:
    """Name the causes for which `fn(*args, **kwargs)` varies, or could, by controlled experiments.

    The function is first run unmodified. The experiments follow in a child process, if it can be sent there.
    Its arguments, and all else that it reaches through closures, globals and attributes, are left as they were.
    A `Command` gets the experiments that can be made from outside a program. A slow one is first searched
    in a few recorded runs, as by `investigate`, unless a budget is given.

    Parameters
    ----------
    budget
        Seconds after which no further run is started. They are shared out among the experiments, so more of them buy
        more runs. By default they are 25, and a slow program still gets the runs that it needs at least.
    progress
        Show a progress bar once the work has taken a second.
    stop, on_update
        For live views: setting `stop` ends the work after the current run, and `on_update` gets the diagnosis so
        far after each experiment.

    An interrupt returns what is known by then, with `.stopped` set. An exception in the first call is raised as is.

    Examples
    --------
    >>> diagnose(lambda x: np.add(x, 1, out=x), (np.zeros(3),)).causes
    ['input-mutation']
    """
    refuse_in_a_child("diagnose")
    monitor = Monitor(progress=progress, stop=stop, on_update=on_update, budget=budget, default_budget=DEFAULT_BUDGET)
    with runner_for(as_target(fn, args, kwargs), monitor) as runner:
        return diagnose_with(runner, may_record=True)


def diagnose_with(runner: Runner, part: Monitor | None = None, *, may_record: bool = False) -> Diagnosis:
    """The experiments get the time of `part`. What they leave unexplained is searched for in recorded runs."""
    whole, runner.monitor = runner.monitor, part or runner.monitor
    try:
        found = _by_experiments(runner, may_record)
    finally:
        runner.monitor = whole
    if found.verdict != "varies" or set(found.causes) - {Cause.UNKNOWN} or found.stopped == Ending.INTERRUPTED.value:
        return found
    try:
        answer = explained_by_recorded_runs(runner)
    except KeyboardInterrupt:
        return replace(found, stopped=Ending.INTERRUPTED.value)
    return found if answer is None else diagnosis_of(*answer)


def _by_experiments(runner: Runner, may_record: bool) -> Diagnosis:
    procedure = Procedure(runner)
    try:
        if may_record and (answer := answer_if_slow(runner)) is not None:
            return diagnosis_of(*answer)
        procedure.run()
    except OutOfTime:
        return procedure.result(runner.monitor.early_ending)
    except KeyboardInterrupt:
        if not runner.as_written.runs:
            raise
        return procedure.result(Ending.INTERRUPTED)
    except Exception as error:
        if runner.as_written.runs:
            attach_partial(error, procedure.result(error))
        raise
    return procedure.result(Ending.FINISHED)
