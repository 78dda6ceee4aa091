"""The course of an investigation of a PyTorch program: two recorded runs, and two more for each suspect."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from workbench.core import listings
from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.causes import ADVICE, Cause
from workbench.diagnosis.causes.result import Verdict
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.diagnosis.fixes.result import Fix
from workbench.diagnosis.investigation.result import EVIDENCE, Fault, Investigation
from workbench.diagnosis.investigation.runs import Pair, RecordedRuns, Run, Treatment, compared
from workbench.diagnosis.investigation.suspects import Suspect, Suspects
from workbench.execution.controls.control import Setting
from workbench.execution.controls.listing_order import ListingOrder
from workbench.execution.monitor import OutOfTime
from workbench.execution.observation import RunLimits
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.targets.target import CannotRun
from workbench.formats.runs.layout import Kind, Level

_MOST_FAULTS = 6
_OF_KERNELS = (Cause.ROUNDING_ORDER, Cause.RACE)
_STEPS_FOR_A_SMALL_COST = 50


class NeedsTheWiderSearch(Exception):
    """The recorded runs do not explain what the program does. The message says why."""


class RecordedProcedure:
    def __init__(self, runner: ProgramRunner, steps: int | None, on_finding: Callable[[], None]) -> None:
        self.runner, self.runs, self._on_finding = runner, RecordedRuns(runner, steps), on_finding
        self.evidence: list[tuple[str, int, str]] = []
        self._as_written: Pair | None = None
        self._confirmed: list[Suspect] = []
        self._cured: dict[Suspect, tuple[Any, ...]] = {}
        """For each suspect that was ever confirmed, how far the runs had agreed without it."""
        self._treatment = Treatment()
        """That of all confirmed suspects."""
        self._unexplained: Pair | None = None
        self._equal: Pair | None = None
        """The latest runs under that treatment, once they agree."""
        self._equal_runs = 0
        self._slowdown: float | None = None

    def run(self) -> None:
        pair = self._as_written = self._first_pair()
        for _ in range(_MOST_FAULTS):
            if not pair.differs:
                self._equal, self._equal_runs = pair, 2
                if (provoked := self._provoke(pair)) is None:
                    break
                self._equal = None
                pair = provoked
            if pair.differs:
                if (later := self._explain(pair)) is None:
                    self._unexplained = pair
                    break
                pair = later
        else:
            self._unexplained = pair if pair.differs else None
        if self._unexplained is not None and self.runs.cut_after is None and not self._confirmed:
            raise NeedsTheWiderSearch("No suspect explained the first difference between two recorded runs.")
        if self._equal is not None and self._confirmed:
            self._price()
        elif self._equal is not None:
            self._run_unwatched()

    def _first_pair(self) -> Pair:
        try:
            if not (first := self.runs.run(Treatment())).recording.processes:
                raise NeedsTheWiderSearch()
            pair = compared(first, self.runs.run(Treatment()))
        except OutOfTime:
            raise
        except CannotRun as error:
            raise NeedsTheWiderSearch(f"Two recorded runs could not be compared: {error}") from error
        self._note("as written", 2, pair)
        return pair

    def _explain(self, pair: Pair) -> Pair | None:
        """Give two runs that diverge later or not at all, under the treatment of the suspect that brings that about."""
        self._acquit_the_lucky(pair)
        untried = [each for each in Suspects(self.runner, pair) if not self._has(each)]
        groups: list[Sequence[Suspect]] = [[each] for each in untried]
        of_the_host = [each for each in untried if each.cause not in _OF_KERNELS]
        if len(of_the_host) > 1:  # two faults may enter through one batch
            groups.append(of_the_host)
        for group in groups:
            treatment = _together([*self._confirmed, *group])
            try:
                later = self.runs.pair(treatment)
            except OutOfTime:
                raise
            except CannotRun as error:
                self.evidence.append((_title(group), 1, scrub(f"The program fails, with {error}")))
                continue
            self._note(_title(group), 2, later)
            if later.progress > pair.progress:
                self._confirm(self._without_the_needless(group, later), pair)
                return later
        return None

    def _without_the_needless(self, group: Sequence[Suspect], with_all: Pair) -> list[Suspect]:
        needed = list(group)
        for suspect in reversed(group if len(group) > 2 else ()):
            rest = [each for each in needed if each is not suspect]
            if len(rest) > 1:
                self._note(_title(rest), 2, pair := self.runs.pair(_together([*self._confirmed, *rest])))
                needed = rest if pair.progress >= with_all.progress else needed
        return needed

    def _provoke(self, equal: Pair) -> Pair | None:
        """Run with NaN in fresh memory, and with folders listed in other orders. A fault that this exposes is stable
        on this machine. Give two runs to go on from, if there is one."""
        is_sorted = any(each.cause is Cause.FILE_ORDER for each in self._confirmed)
        may_follow_listings = self.runner.situation().listing_lines and not is_sorted
        fill = math.nan if self._treatment.fill is None else None
        orders = [listings.REVERSED, listings.SORTED] if may_follow_listings else [None]
        for order in orders:
            provocation = Treatment(() if order is None else (ListingOrder(order),), fill)
            title = " and ".join(
                filter(None, ["NaN in fresh memory" if fill else "", "" if order is None else "other listings"])
            )
            pair = compared(equal.a, self._run_provoked(provocation))
            self._note(title or "once more", 1, pair)
            if not pair.differs:
                self._equal_runs += 1
                continue
            suspects, first = Suspects(self.runner, pair), pair.gap.first
            if first is not None and "empty" in (first.operation or ""):
                suspect = suspects.uninitialized()
            elif order is not None and not self._varies_again(provocation, pair):
                suspect = next(suspects.listings())
            else:
                return pair  # it varies by itself, and the first two runs agreed by luck
            self._acquit_the_lucky(pair)
            self._confirm([suspect], pair)
            self._note(suspect.experiment, 2, later := self.runs.pair(self._treatment))
            return later
        return None

    def _run_provoked(self, provocation: Treatment) -> Run:
        """A program may refuse NaN. Then it has read that memory, and any other value shows where."""
        try:
            return self.runs.run(self._treatment.plus(provocation))
        except OutOfTime:
            raise
        except CannotRun:
            return self.runs.run(self._treatment.plus(provocation._replace(fill=0.5)))

    def _varies_again(self, provocation: Treatment, provoked: Pair) -> bool:
        again = compared(provoked.b, self._run_provoked(provocation))
        self._note("the same listings again", 1, again)
        return again.differs

    def _run_unwatched(self) -> None:
        """Recording slows the host, which can hide a race between its threads."""
        if self.runs.cut_after is None:
            seen = self.runner.observe(RunLimits.exactly(2))
            self.evidence.append(
                ("not recorded", 2, "The outputs differ." if seen.varies else "The outputs are equal.")
            )
            if seen.varies:
                raise NeedsTheWiderSearch("The output varies, but not while the program is recorded.")

    def _price(self) -> None:
        """By the time of a step, with only the cheapest level recorded."""
        changes_kernels = any(each.cause in _OF_KERNELS for each in self._confirmed)
        least_steps = 3 if changes_kernels else _STEPS_FOR_A_SMALL_COST
        if self._is_curable and self._equal is not None and self._equal.gap.steps >= least_steps:
            plain, fixed = (self.runs.run(each, Level.STEP).step_seconds for each in (Treatment(), self._treatment))
            if plain and fixed:
                self._slowdown = fixed / plain
                self.evidence.append(("step time", 2, f"{plain * 1e3:.3g} ms as written, {fixed * 1e3:.3g} ms fixed."))

    @property
    def _is_curable(self) -> bool:
        return any(each.remedy for each in self._confirmed)

    def _has(self, suspect: Suspect) -> bool:
        return any(each.treatment == suspect.treatment for each in self._cured)

    def _acquit_the_lucky(self, pair: Pair) -> None:
        """If runs diverge again just where a suspect seemed to cure that, they had agreed by chance."""
        self._confirmed = [each for each in self._confirmed if self._cured[each] != pair.progress]
        self._treatment = _together(self._confirmed)

    def _confirm(self, suspects: Sequence[Suspect], cured: Pair) -> None:
        self._cured |= dict.fromkeys(suspects, cured.progress)
        self._confirmed += suspects
        self._treatment = _together(self._confirmed)
        self._on_finding()

    def _note(self, experiment: str, runs: int, pair: Pair) -> None:
        result = pair.gap.verdict
        if pair.gap.first is None and pair.differs:
            result = f"No recorded value differs, but {listed(pair.differing_outputs)} does."
        self.evidence.append((experiment.replace("`", ""), runs, result.replace("`", "")))

    @property
    def count(self) -> int:
        return self.runs.count + self.runner.as_written.runs

    def result(self, stopped: str | None) -> Investigation:
        fix = self._fix()
        findings = [
            Fault(each.cause.value, scrub(each.explanation), each.edit, each.where, fix if each.remedy else None)
            for each in self._confirmed
        ]
        verdict, symptom = self._verdict(stopped)
        if (pair := self._unexplained) is not None and verdict != "inconclusive":
            first = pair.gap.first
            explanation = (
                first.summary if first else f"No recorded value differs, but {listed(pair.differing_outputs)} does."
            )
            findings.append(Fault(Cause.UNKNOWN.value, explanation, ADVICE[Cause.UNKNOWN].remedy, first))
        return Investigation(
            provenance=self._as_written.gap.provenance if self._as_written else self.runner.provenance,
            title=self.runner.target.name,
            verdict=verdict,
            findings=findings,
            runs=self.count,
            seconds=self.runner.monitor.spent,
            evidence=pl.DataFrame(self.evidence, EVIDENCE, orient="row"),
            symptom=symptom,
            verification=self._verification(),
            steps=self.runs.cut_after,
            gap=self._as_written.gap if self._as_written else None,
            stopped=stopped,
            notes=self.runner.target.notes,
        )

    def _verdict(self, stopped: str | None) -> tuple[Verdict, str]:
        pair = self._as_written
        if pair is None:
            return "inconclusive", ": no two runs were finished"
        results, outputs = pair.differing_results, pair.differing_outputs
        if results.height or outputs:
            losses = results.filter(kind=Kind.LOSS)
            since = f" from step {results['step'].min()!r}" if results.height else ""
            return "varies", f"{since} ({'; '.join([*losses['name'].head(1), *outputs[:3]]) or results['name'][0]})"
        if self._confirmed:
            return "fragile", ": two runs as written had equal results, but they need not"
        if self._unexplained is not None:
            first = self._unexplained.gap.first
            return "inconclusive", f": the results were equal, but {first.finding if first else 'a later run differed'}"
        reasons = [pair.gap.inconclusive, pair.a.outcome.inconclusive, self.runner.as_written.inconclusive]
        if reason := next(filter(None, reasons), None):
            return "inconclusive", f": no difference was seen, but {reason}"
        if stopped:
            return "inconclusive", ": no difference was seen so far"
        return "reproducible", f": identical in {counted(self.count, 'run')}"

    def _verification(self) -> str:
        if self._equal is None or self._equal.gap.inconclusive:
            return ""
        values = counted(self._equal.gap.values, "recorded value")
        means = "with all of that held, " if self._confirmed else ""
        return f"{means}all {values} were equal in {counted(self._equal_runs, 'run')}.".capitalize()

    def _fix(self) -> Fix | None:
        if not (self._is_curable and self._verification()):
            return None
        controls: dict[str, Any] = {each.remedy: each.treatment.controls[0] for each in self._confirmed if each.remedy}
        code, is_whole = pasteable(self.runner.target, controls), len(controls) == len(self._confirmed)
        note = "" if is_whole else "The other findings need their edits too."
        variables = dict(Setting.combined(controls.values()).variables)
        runs = self._equal_runs
        return Fix(" + ".join(controls), True, runs, runs, self._slowdown, None, note, False, variables, *code)


def _together(suspects: Sequence[Suspect]) -> Treatment:
    treatment = Treatment()
    for suspect in suspects:
        treatment = treatment.plus(suspect.treatment)
    return treatment


def _title(suspects: Sequence[Suspect]) -> str:
    return listed([each.experiment for each in suspects])
