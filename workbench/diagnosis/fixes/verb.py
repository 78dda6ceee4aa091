"""`try_fixes`, from its arguments to its result."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.core.errors import (
    WorkbenchError,
    brief,
    require_choice,
    require_integer,
    require_live_view,
    require_seconds,
)
from workbench.core.progress import Progress
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.evidence import OutOfTime
from workbench.diagnosis.causes.reasoning.conclusion import Ending
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.conclusion import conclude
from workbench.diagnosis.fixes.function_trials import FunctionTrials
from workbench.diagnosis.fixes.program_trials import ProgramTrials
from workbench.diagnosis.fixes.result import Fixes
from workbench.diagnosis.fixes.search import FixSearch
from workbench.diagnosis.fixes.trials import TrialRunner
from workbench.execution.children.child import refuse_in_a_child
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import Restoring, as_function, as_target
from workbench.execution.targets.kernel_call import KernelCall
from workbench.execution.targets.target import Target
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
    progress: bool = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Fixes], None] | None = None,
) -> Fixes:
    """Find the cheapest setting that makes a function or a `Command` repeat, and give it as text to paste.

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
        Seconds after which no further run is started: by default 600, or the time of 150 runs of a slow program.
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
    require_live_view(stop, on_update)
    if not isinstance(diagnosis, Diagnosis | None):
        raise WorkbenchError(f"diagnosis={brief(diagnosis)} is not allowed: give what wb.diagnose returned.")
    if require_choice("restore", restore, (False, True, "all")):
        as_function(target, "restore=")
    runs = None if runs is None else require_integer("runs", runs, 2, MAX_RUNS)
    seconds = _DEFAULT_BUDGET if budget is None else require_seconds("budget", budget)

    def before_trial() -> None:
        bar.advance()
        if on_update is not None:
            on_update(conclude(search, target.name, Ending.RUNNING.value))

    with (
        _runner_for(target, Budget(seconds, stop, is_default=budget is None)) as runner,
        Progress(target.name, None, enabled=progress, unit="trial") as bar,
    ):
        search, ending = FixSearch(runner, runs, before_trial), Ending.FINISHED
        try:
            search.run(diagnosis, restore=bool(restore))
        except OutOfTime:
            ending = Ending.STOPPED if runner.budget.is_stopped else Ending.OUT_OF_TIME
        except KeyboardInterrupt:
            if not search.trials:
                raise
            ending = Ending.INTERRUPTED
        return conclude(search, target.name, ending.value)


def _runner_for(target: Target, budget: Budget) -> TrialRunner:
    if isinstance(target, KernelCall):
        raise WorkbenchError(
            f"{target.name} is a kernel, and every remedy is a setting of a library or a process, which cannot reach "
            "inside it. wb.diagnose names the cause, and the change to make in its source."
        )
    if isinstance(target, Command):
        return ProgramTrials(target, budget)
    return FunctionTrials(as_function(target, "try_fixes"), budget)
