"""Lets `diagnose`, `locate` and `try_fixes` try the search in recorded runs on a program."""

from __future__ import annotations

from contextlib import suppress

from workbench.diagnosis.recorded.search import NeedsTheWiderSearch, RecordedSearch
from workbench.execution.observation import RunLimits
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun

_SLOW_SECONDS, _SLOW_SECONDS_WITH_A_FRAMEWORK = 5.0, 1.0
_FRAMEWORKS = {"torch", "jax"}


def searched(runner: ProgramRunner, *, needs_a_framework: bool = False) -> RecordedSearch:
    """Search a program that varies, as far as that goes. Each run goes to its end."""
    search = RecordedSearch(runner)
    with suppress(NeedsTheWiderSearch, CannotRun), runner.monitor.counting(runner.target.name, None):
        first, libraries = search.runs.first_run(may_end_early=False), runner.situation().libraries
        can_tell = libraries & _FRAMEWORKS if needs_a_framework else libraries or first.generators
        if can_tell and search.compare_with_a_second(first).varies:
            search.explain()
    return search


def explained(runner: Runner) -> RecordedSearch | None:
    """Give a search that explains all that varies in a program too slow for dozens of runs, or else None.

    A budget that the user has given is meant for the experiments, so it is left to them.
    """
    if not (isinstance(runner, ProgramRunner) and runner.monitor.has_default_budget):
        return None
    seen = runner.observe(RunLimits.exactly(2))
    if not seen.varies or seen.failure or (seconds := min(seen.times)) < _SLOW_SECONDS_WITH_A_FRAMEWORK:
        return None
    return _if_whole(searched(runner, needs_a_framework=seconds < _SLOW_SECONDS))


def explained_by_a_native_seed(runner: Runner) -> RecordedSearch | None:
    """No experiment of a diagnosis reaches the seeds of a program without Python."""
    if not isinstance(runner, ProgramRunner) or not runner.monitor.allows(runner.run_seconds):
        return None
    return None if runner.situation().libraries else _if_whole(searched(runner))


def _if_whole(search: RecordedSearch) -> RecordedSearch | None:
    return search if search.confirmed and search.is_finished and search.is_verified else None
