"""Finds the reading of the clock that a binary's result follows, as where it seeds a C++ engine."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded.clues import Clues, Suspect
from workbench.diagnosis.recorded.runs import NO_TREATMENT, Pair, RecordedRuns, Run, Treatment, compared
from workbench.diagnosis.recorded.trials import TrialLog
from workbench.execution.controls.listing_order import Line
from workbench.execution.controls.recording import fixed_clock, is_a_tick
from workbench.execution.monitor import OutOfTime
from workbench.execution.programs.program_output import STREAM_LABELS
from workbench.execution.programs.seed_sources import ClockReading, clock_readings, names_a_seed
from workbench.execution.targets.target import CannotRun

_DECIMAL = re.compile(r"\d+\.\d+")
_MOST_LINES_TRIED_ALONE = 6
_AS_A_SEED = "Seed the generator with a constant in its place."
_AS_ANYTHING = "If it seeds a generator, use a constant. Keep a time stamp out of the result, or use `--mask`."


class Cure(NamedTuple):
    suspect: Suspect
    equal: Pair


class ClockSeeds(Clues):
    """Nearly every program has a timer, so a reading is blamed only if another time of day gives another result."""

    def __init__(self, runs: RecordedRuns, log: TrialLog, pair: Pair, treatment: Treatment) -> None:
        super().__init__(runs.runner, pair)
        self._runs, self._log, self._treatment = runs, log, treatment
        entries = pair.a.logged["clock"] if pair.provocation == NO_TREATMENT else []
        self._readings = clock_readings(entries, runs.runner.target)

    def try_those_named_seeds(self) -> Cure | None:
        return self._try([each for each in self._readings if names_a_seed(each.line)])

    def try_all(self) -> Cure | None:
        return self._try([] if all(names_a_seed(each.line) for each in self._readings) else self._readings)

    def _try(self, readings: Sequence[ClockReading]) -> Cure | None:
        if not readings or (together := self._fix(readings)) is None:
            return None
        placed = [each for each in readings if each.line and len(readings) > 1]
        return next(filter(None, (self._fix([each]) for each in placed[:_MOST_LINES_TRIED_ALONE])), together)

    def _fix(self, readings: Sequence[ClockReading]) -> Cure | None:
        lines = [each.line for each in readings if each.line] if all(each.line for each in readings) else []
        title = f"the clock is fixed at {self._places(lines)[0]}" if len(lines) == 1 else "the clock is fixed"
        sites = [site for each in readings for site in each.sites]
        seconds = self._pair.a.outcome.seconds
        fixed, later = (Treatment((fixed_clock(sites, first_tick, seconds),)) for first_tick in (1, 2))
        self._log.announce(title)
        try:
            self._log.add_pair(title, 2, equal := self._runs.pair(self._treatment.plus(fixed)))
            if equal.differs or (moved := self._at_another_time(equal.a, later)) is None:
                return None
        except OutOfTime:
            raise
        except CannotRun as error:
            self._log.add_failure(title, error)
            return None
        is_a_seed = any(map(names_a_seed, lines)) or _prints_other_numbers(moved)
        return Cure(self._suspect(lines, is_a_seed, title, fixed), equal)

    def _at_another_time(self, earlier: Run, later: Treatment) -> Pair | None:
        """Give the difference that this makes. A duration or a deadline makes none, and a rare race not twice."""
        moved = compared(earlier, self._runs.run(self._treatment.plus(later)))
        self._log.add_pair("the same at another time", 1, moved)
        if not moved.differs:
            return None
        self._log.add_pair("the same again", 1, again := compared(moved.b, self._runs.run(moved.b.treatment)))
        return None if again.differs else moved

    def _suspect(self, lines: Sequence[Line], is_a_seed: bool, experiment: str, treatment: Treatment) -> Suspect:
        cause, edit = (Cause.UNSEEDED_RNG, _AS_A_SEED) if is_a_seed else (Cause.UNKNOWN, _AS_ANYTHING)
        explanation = f"The result follows the time at which the clock is read{self._among(lines)}."
        if not any(each.line for each in self._readings):
            edit += " To see the line, compile with `-g`."
        return Suspect(cause, explanation, edit, self._at(lines), experiment, treatment)


def _prints_other_numbers(moved: Pair) -> bool:
    """Whether they are drawn anew. A time stamp moves with the clock, and a duration changes only by rounding."""
    for a, b in zip(_printed_decimals(moved.a), _printed_decimals(moved.b), strict=False):
        if not (is_a_tick(a - b) or math.isclose(a, b, rel_tol=1e-6)):
            return True
    return False


def _printed_decimals(run: Run) -> list[float]:
    text = "\n".join(run.outcome.parts.get(label, "") for label in STREAM_LABELS.values())
    return list(map(float, _DECIMAL.findall(text)))
