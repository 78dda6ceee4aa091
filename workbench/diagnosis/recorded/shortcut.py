"""Lets `diagnose`, `locate` and `try_fixes` try the search in recorded runs on a program."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from workbench.diagnosis.recorded import runs
from workbench.diagnosis.recorded.search import NeedsTheWiderSearch, RecordedSearch
from workbench.execution.monitor import Ending, OutOfTime
from workbench.execution.observation import RunLimits
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun


class Answer(NamedTuple):
    search: RecordedSearch
    stopped: str | None = None


def searched(runner: ProgramRunner) -> RecordedSearch:
    """Search a program that varies, as far as that goes. Each run goes to its end."""
    search = RecordedSearch(runner)
    with suppress(NeedsTheWiderSearch, CannotRun), runner.monitor.counting(runner.target.name, None):
        first = search.runs.first_run(may_end_early=False)
        if search.has_suspects(first) and search.compare_with_a_second(first).varies:
            search.explain()
    return search


def answer_if_slow(runner: Runner) -> Answer | None:
    """Search a program that is too slow for dozens of runs, as `investigate` does. None if that leaves a question.

    A budget that the user has given is meant for the experiments, so it is left to them.
    """
    if not (isinstance(runner, ProgramRunner) and runner.monitor.has_default_budget and _may_be_slow(runner)):
        return None
    search = RecordedSearch(runner)
    try:
        with runner.monitor.counting(runner.target.name, None):
            search.run(is_a_shortcut=True)
    except OutOfTime:
        return Answer(search, runner.monitor.early_ending.value) if search.as_written else None
    except (NeedsTheWiderSearch, CannotRun):
        return None
    except KeyboardInterrupt:
        if search.as_written is None:
            raise
        return Answer(search, Ending.INTERRUPTED.value)
    is_settled = search.is_finished and (search.is_verified or not search.confirmed)
    return Answer(search) if is_settled or search.ends_at_a_kernel else None


def explained_by_recorded_runs(runner: Runner) -> Answer | None:
    """For what no experiment of a diagnosis reaches, such as a seed from the clock, a deadline or a plain copy."""
    if not isinstance(runner, ProgramRunner) or not runner.monitor.allows(runner.run_seconds):
        return None
    earlier: RecordedSearch | None = runner.memo.get(RecordedSearch)
    if earlier is not None and (earlier.log.has_varied or (earlier.as_written is None and earlier.runs.is_native)):
        return None  # worth repeating is only one whose two runs agreed by chance, or that left a quick script alone
    search = searched(runner)
    return Answer(search) if search.confirmed and search.is_finished and search.is_verified else None


def has_varied_when_recorded(runner: Runner) -> bool:
    earlier: RecordedSearch | None = runner.memo.get(RecordedSearch)
    return earlier is not None and earlier.log.has_varied


def _may_be_slow(runner: ProgramRunner) -> bool:
    """A script is timed by its first recorded run, which saves a run. In place, the first run is unlike the others."""
    command = runner.target
    if any(word.endswith(".py") for word in command.words) and not command.workspace.in_place:
        return True
    seen = runner.observe(RunLimits.exactly(1))
    return not seen.failure and seen.seconds >= runs.SLOW_SECONDS_WITH_A_FRAMEWORK
