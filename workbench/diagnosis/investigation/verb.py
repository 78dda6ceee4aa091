"""`investigate`, from its arguments to its result."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError, require_integer
from workbench.diagnosis.investigation import wider_search
from workbench.diagnosis.investigation.conclusion import conclude, evidence_of, with_its_reach
from workbench.diagnosis.investigation.result import EVIDENCE, Investigation
from workbench.diagnosis.investigation.unwritten_memory import with_the_reading_kernel
from workbench.diagnosis.recorded import pricing
from workbench.diagnosis.recorded.search import NeedsTheWiderSearch, RecordedSearch
from workbench.execution.children.child import refuse_in_a_child
from workbench.execution.monitor import Ending, Monitor, OutOfTime, Progress
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target
from workbench.execution.targets.target import CannotRun


def investigate(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    steps: int | None = None,
    budget: float | None = None,
    progress: Progress = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Investigation], None] | None = None,
) -> Investigation:
    """Find whether a `Command` or a function varies, on which line and why, and a fix that is shown to work.

    A Python program is recorded twice. The first difference suggests a cause, and two more runs under the remedy for
    it confirm that. Anything else, and whatever that does not explain, goes through `diagnose` and `try_fixes`.

    Parameters
    ----------
    steps
        End each run of a program after so many of its optimizer's steps, by default those of 20 seconds. Without an
        optimizer, a long job's model calls or printed lines count.
    budget
        Seconds after which no further run is started.
    progress
        Show a progress bar once the work has taken a second.
    stop, on_update
        For live views: setting `stop` ends the work, and `on_update` gets the result so far at each finding.

    An interrupt returns what is known by then, with `.stopped` set.

    Examples
    --------
    >>> case = investigate(lambda: np.random.random(3))
    >>> case.verdict, case.causes, case.findings[0].fix.name
    ('varies', ['unseeded-rng'], 'seeds')
    """
    refuse_in_a_child("investigate")
    target = as_target(fn, args, kwargs)
    steps = None if steps is None else require_integer("steps", steps, 1)
    monitor = Monitor(progress=progress, stop=stop, on_update=on_update, budget=budget)
    with runner_for(target, monitor) as runner, monitor.counting(target.name, None):
        if isinstance(runner, ProgramRunner):
            return _of_a_program(runner, steps)
        if steps is not None:
            raise WorkbenchError(f"steps= ends a program early, but {target.name} is {target.noun}. Leave it out.")
        return wider_search.search(runner, pl.DataFrame(schema=EVIDENCE), [])


def _of_a_program(runner: ProgramRunner, steps: int | None) -> Investigation:
    monitor = runner.monitor
    search = RecordedSearch(runner, steps, lambda: monitor.update(lambda: conclude(search, Ending.RUNNING.value)))
    return with_its_reach(with_the_reading_kernel(_searched(search), runner), search.runs)


def _searched(search: RecordedSearch) -> Investigation:
    runner, monitor = search.runner, search.runner.monitor
    try:
        search.run()
        if pricing.is_worth_pricing(search):
            pricing.price(search)
    except NeedsTheWiderSearch as reason:
        return wider_search.search(runner, evidence_of(search), [str(reason)] if reason.args else [])
    except OutOfTime:
        return conclude(search, monitor.early_ending.value)
    except CannotRun as error:
        return conclude(search, f"a run failed, with {error}")
    except KeyboardInterrupt:
        if not search.log.trials:
            raise
        return conclude(search, Ending.INTERRUPTED.value)
    return conclude(search, None)
