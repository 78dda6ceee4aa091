"""`diagnose`, from its arguments to its verdict."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.core.errors import require_live_view, require_seconds
from workbench.core.progress import Progress
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.evidence import OutOfTime
from workbench.diagnosis.causes.function_procedure import FunctionProcedure
from workbench.diagnosis.causes.procedure import Procedure
from workbench.diagnosis.causes.programs.procedure import ProgramProcedure
from workbench.diagnosis.causes.reasoning.conclusion import Ending
from workbench.diagnosis.causes.result import Diagnosis
from workbench.execution.children.child import refuse_in_a_child
from workbench.execution.observation import DEFAULT_BUDGET
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import as_function, as_target
from workbench.measure.partial import attach_partial


def diagnose(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    budget: float = DEFAULT_BUDGET,
    progress: bool = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Diagnosis], None] | None = None,
) -> Diagnosis:
    """Name the causes for which `fn(*args, **kwargs)` varies, or could, by controlled experiments.

    The function is first run as written. The experiments follow in a child process, if it can be sent there.
    Its arguments, and all else that it reaches through closures, globals and attributes, are left as they were.
    A `Command` gets the experiments that can be made from outside a program.

    Parameters
    ----------
    budget
        Seconds after which no further run is started. Most diagnoses end well before; a slow function gets fewer
        runs, and `.notes` says how much less is known.
        For a program, the default is the time of 80 runs if that is more.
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
    target = as_target(fn, args, kwargs)
    require_live_view(stop, on_update)
    time_budget = Budget(require_seconds("budget", budget), stop, is_default=budget is DEFAULT_BUDGET)
    if isinstance(target, Command):
        procedure: Procedure = ProgramProcedure(target, time_budget, on_update)
    else:
        procedure = FunctionProcedure(as_function(target, "diagnose"), time_budget, on_update)
    try:
        with Progress(target.name, len(procedure.experiments) + 1, enabled=progress, unit="experiment") as bar:
            procedure.run(bar)
    except OutOfTime:
        return procedure.result(Ending.STOPPED if procedure.budget.is_stopped else Ending.OUT_OF_TIME)
    except KeyboardInterrupt:
        if not procedure.knowledge.observation.runs:
            raise
        return procedure.result(Ending.INTERRUPTED)
    except Exception as error:
        if procedure.knowledge.observation.runs:
            attach_partial(error, procedure.result(error))
        raise
    return procedure.result(Ending.FINISHED)
