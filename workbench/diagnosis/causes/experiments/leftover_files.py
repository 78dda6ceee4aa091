"""Does a run that finds the files of an earlier one give other results?

Such a run may well say and write more: a warning that its folder is not empty, a longer log, a `version_1` beside
`version_0`. What counts is whether something is missing that every run from the user's own files gave.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench.core.phrases import listed
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, not_needed
from workbench.diagnosis.known_causes import Cause
from workbench.execution.controls.restore import Leftovers
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.targets.target import CannotRun

Results = frozenset[tuple[str, str]]
"""The label of a stream or file, without its numbers, and one of its lines or its digest."""

_PATH = re.compile(r"\S*[^\W\d]\S*/\S+|\S+\.[a-z]\w{1,11}\b")
_COUNTER = re.compile(r"[-_]?v?\d+| \(\d+\)")
_REMEDY = "Start each run in a clean folder, or have the program remove or ignore what earlier runs left."


def run(runner: ProgramRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    if not (written := runner.target.reader.written_files):
        yield not_needed("It writes no file.")
        return
    if runner.target.workspace.in_place:
        raise CannotRun("In place, every run finds the files of the one before. Leave out --in-place or in_place=.")
    baseline, carrying = runner.baseline(), runner.held().plus(Leftovers())
    names, untreated = listed([f"`{name}`" for name in written]), Count.of(baseline)
    _, second = runner.series([carrying], 2)
    if second.error:
        yield Evidence(f"It refuses to run beside the files of an earlier run: {second.error}", untreated)
        return
    if not _lost(_common(baseline), _results(second)):
        conclusion = f"The program writes {names}, but the next run's results do not follow that."
        yield Evidence(conclusion, untreated, Count(1, 0))
        return
    third = runner.run(carrying)
    # A result that varies now and then is no longer common to all after some more runs.
    if not (changed := _lost(_common(baseline + runner.series([runner.held()], 2)), _results(second))):
        yield Evidence("Its results vary without the files of an earlier run too.", untreated, Count(2, 0))
        return
    goes_on = set(_lost(_results(second), _results(third))) & set(changed)
    cause = Cause.HIDDEN_STATE if goes_on else Cause.FIRST_CALL
    conclusion = f"A run that finds the files of the one before gives other results, in {listed(changed)}."
    yield Evidence(conclusion, untreated, Count(2, 2), cause=cause, subject=names, remedy=_REMEDY)


def _results(outcome: Outcome) -> Results:
    parts = outcome.parts if isinstance(outcome, ProgramOutcome) else {}
    return frozenset(
        (_COUNTER.sub("", label), _PATH.sub(_without_counters, line))
        for label, text in parts.items()
        for line in text.splitlines()
    )


def _common(outcomes: list[Outcome]) -> Results:
    distinct = {outcome.digest: outcome for outcome in outcomes if not outcome.error}
    return frozenset.intersection(*map(_results, distinct.values()))


def _lost(usual: Results, now: Results) -> list[str]:
    """Give the labels in which `now` lacks something. A file that was not written again lacks nothing."""
    written = {label for label, _ in now}
    # A line without an end is doubled by appending.
    return sorted({label for label, line in usual - now if label in written and (label, 2 * line) not in now})


def _without_counters(path: re.Match[str]) -> str:
    return path[0] if re.search(r"[=:]-?\d+\.\d", path[0]) else _COUNTER.sub("", path[0])
