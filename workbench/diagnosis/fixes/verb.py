"""`try_fixes`, from its arguments to its result."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.core.errors import WorkbenchError, brief, require_choice, require_integer
from workbench.diagnosis.causes.from_recordings import diagnosis_of
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.conclusion import conclude
from workbench.diagnosis.fixes.from_recordings import fixes_of
from workbench.diagnosis.fixes.result import Fixes
from workbench.diagnosis.fixes.search import FixSearch
from workbench.diagnosis.fixes.trials import Trials
from workbench.diagnosis.recorded.shortcut import answer_if_slow
from workbench.execution.children.child import refuse_in_a_child
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import Ending, Monitor, OutOfTime, Progress
from workbench.execution.runner import Runner
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import Restoring, as_function, as_target
from workbench.measure.loop import MAX_RUNS

_DEFAULT_BUDGET = 600.0


def try_fixes(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    diagnosis: Diagnosis | None = None,
    restore: Restoring = False,
    runs: int | None = None,
    budget: float | None = None,
    progress: Progress = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Fixes], None] | None = None,
) -> Fixes:
    """Find the cheapest setting that makes a function, `Kernel` or `Command` repeat, and give it as text to paste.

    The remedies that fit a diagnosis are tried alone and then combined, each in fresh processes. This process's
    settings and the function's data are left as they were.

    Parameters
    ----------
    diagnosis
        One that was made of the same target, which saves making another.
    restore
        Start every run of a function from the same state, as is done anyway if the diagnosis finds `hidden-state`.
    runs
        The least equal runs that a fix must give. By default, as many as rule out luck, and more while they are quick.
    budget
        Seconds after which no further run is started: by default 600, and for a program the time of 150 runs more.
    progress
        Show a progress bar once the work has taken a second.
    stop, on_update
        For live views: setting `stop` ends the work, and `on_update` gets the result so far before each trial.

    An interrupt returns the finished trials, with `.stopped` set.

    Examples
    --------
    >>> try_fixes(lambda: np.random.random(3)).best.name
    'seeds'
    """
    refuse_in_a_child("try_fixes")
    target = as_target(fn, args, kwargs)
    monitor = Monitor(progress=progress, stop=stop, on_update=on_update, budget=budget, default_budget=_DEFAULT_BUDGET)
    if not isinstance(diagnosis, Diagnosis | None):
        raise WorkbenchError(f"diagnosis={brief(diagnosis)} is not allowed: give what wb.diagnose returned.")
    if require_choice("restore", restore, (False, True, "all")):
        as_function(target, "restore=")
    runs = None if runs is None else require_integer("runs", runs, 2, MAX_RUNS)
    with runner_for(target, monitor) as runner:
        return try_fixes_with(runner, diagnosis, runs, restore=bool(restore))


def try_fixes_with(
    runner: Runner, diagnosis: Diagnosis | None, runs: int | None = None, *, restore: bool = False
) -> Fixes:
    monitor, name = runner.monitor, runner.target.name

    def before_trial() -> None:
        monitor.advance()
        monitor.update(lambda: conclude(search, name, Ending.RUNNING.value))

    _refuse_the_unreachable(runner)
    search, ending = FixSearch(Trials(runner), runs, before_trial), Ending.FINISHED
    with monitor.counting(name, None, "trial"):
        try:
            if diagnosis is None and (answer := answer_if_slow(runner)) is not None:
                if runs is None or answer.stopped:
                    return fixes_of(*answer)
                diagnosis = diagnosis_of(*answer)
            search.run(diagnosis, restore=restore)
        except OutOfTime:
            ending = monitor.early_ending
        except KeyboardInterrupt:
            if not search.tried:
                raise
            ending = Ending.INTERRUPTED
    return conclude(search, name, ending.value)


def _refuse_the_unreachable(runner: Runner) -> None:
    if isinstance(runner, FunctionRunner) and runner.children.why_not:
        raise WorkbenchError(
            f"Fixes are tried in fresh processes. {runner.children.why_not} Have the function make that part itself, "
            "or put the call in a script and pass wb.Command([...])."
        )
