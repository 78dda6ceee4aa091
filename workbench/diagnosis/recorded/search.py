"""The course of the search: two recorded runs, and two more for each suspect."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import Any

from workbench.core.phrases import listed
from workbench.diagnosis.audit.rows import Row
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded.clock_seeds import ClockSeeds, Cure
from workbench.diagnosis.recorded.clues import Suspect
from workbench.diagnosis.recorded.kernel_checks import KernelChecks
from workbench.diagnosis.recorded.provocations import LATE_WORKERS, Provocation, provocations
from workbench.diagnosis.recorded.runs import (
    FILLED_MEMORY,
    MARGINS,
    NO_TREATMENT,
    Pair,
    RecordedRuns,
    Run,
    Treatment,
    beside_itself,
    compared,
)
from workbench.diagnosis.recorded.suspects import Suspects
from workbench.diagnosis.recorded.trials import UNMODIFIED, TrialLog
from workbench.execution.controls.recording import FIXED_DURATIONS
from workbench.execution.monitor import OutOfTime
from workbench.execution.observation import RunLimits
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.seed_sources import SeedSources
from workbench.execution.programs.seeded_timings import following_the_seeds
from workbench.execution.targets.target import CannotRun
from workbench.formats.logs.timings import differing

_MOST_FAULTS = 6
_BY_OUTPUTS_ALONE = RunLimits(least=5, most=20, seconds=3.0)
"""The equal runs that a cure must give where no operation is recorded."""
_MOST_RUNS_TO_DIFFER_AGAIN = 8
_RUNS_TO_SPARE = 5
_ONLY_OUTPUTS = (
    "Only PyTorch's operations are recorded, so this program was judged by what it prints and saves. A difference that "
    "rounding hides there, or that shows in few runs, was not seen. `diagnose` with a budget makes more experiments."
)
_ONLY_AN_EDIT = "No setting removes that, so the runs were not compared beyond it. Investigate again after the edit."
_MAY_BE_TIMINGS = "Those numbers are computed from durations. If they are no results, hide them with `--mask`."
_OTHER_WHEN_RECORDED = "The outputs equal each other, but not the recorded ones: recording changes this program."


class NeedsTheWiderSearch(Exception):
    """The recorded runs do not explain what the program does. The message says why."""


class RecordedSearch:
    def __init__(
        self, runner: ProgramRunner, steps: int | None = None, on_finding: Callable[[], None] = lambda: None
    ) -> None:
        self.runner, self.runs, self._on_finding = runner, RecordedRuns(runner, steps), on_finding
        self.log = TrialLog(runner.monitor)
        self.as_written: Pair | None = None
        self.confirmed: list[Suspect] = []
        self.unexplained: Pair | None = None
        self.equal: Pair | None = None
        """The latest runs under the treatments of all confirmed suspects, once they agree."""
        self.equal_runs = 0
        self.is_finished = False
        """Whether nothing was left that could have made those runs differ."""
        self.slowdown: float | None = None
        self._cured: dict[Suspect, tuple[Any, ...]] = {}
        """For each suspect that was ever confirmed, how far the runs had agreed without it."""
        self._checks = KernelChecks(self.runs, self.log)
        self._made_early: dict[Treatment, Pair] = {}
        """The provoked runs that stood in for a second unmodified one, each beside the first."""
        self._without_timings: Treatment | None = None
        """What keeps the script's own timings from differing. None until that has been tried."""
        self._doubt_of_timings: str | None = None
        runner.memo[RecordedSearch] = self

    @property
    def count(self) -> int:
        return self.runs.count + self.runner.as_written.runs

    @property
    def is_verified(self) -> bool:
        """Outputs alone must have agreed in all the runs that were planned, since two may do so by chance."""
        if self.equal is None or not (self.equal.is_recorded or self.is_finished):
            return False
        return not (self.equal.gap.inconclusive or self.equal.b.outcome.inconclusive)

    @property
    def ends_at_a_kernel(self) -> bool:
        """Whether the last finding is a kernel that a replay or the sanitizer has shown, and that no remedy cures."""
        return any(each.is_proven for each in self.confirmed)

    @property
    def doubt(self) -> str | None:
        """Why the unmodified runs, though equal, do not show that the program repeats."""
        pair = self.as_written
        assert pair is not None
        of_the_outputs = self._doubt_of_timings or pair.b.outcome.inconclusive or self.runner.as_written.inconclusive
        return pair.gap.inconclusive or of_the_outputs

    def run(self, *, is_a_shortcut: bool = False) -> None:
        """Raises NeedsTheWiderSearch, or CannotRun if a run fails later on.

        As a shortcut for another verb it takes only a slow program, and runs that to its end.
        """
        self.log.announce(UNMODIFIED)
        try:
            first = self.runs.first_run(may_end_early=not is_a_shortcut)
            if not self.has_suspects(first):
                raise NeedsTheWiderSearch()
            if is_a_shortcut and not (self.runs.are_slow and first.outcome.has_output):
                raise NeedsTheWiderSearch()
            pair = self._compare_with_a_provoked(first) or self.compare_with_a_second(first)
            if self._has_results_among_its_timings(pair):
                pair = self.compare_with_a_second(self.runs.run(NO_TREATMENT))
            if not (pair.is_recorded or pair.differs):
                self._judge_by_outputs(pair)
                return
        except OutOfTime:
            raise
        except CannotRun as error:
            if self.runs.are_ended_early:
                raise  # the wider search would run the whole job, dozens of times
            raise NeedsTheWiderSearch(f"Two recorded runs could not be compared: {error}") from error
        self.explain()
        if self.equal is not None and not (self.confirmed or self._doubt_of_timings):
            self._run_unwatched(pair.a)

    def has_suspects(self, first: Run) -> bool:
        uses = self.runner.situation()
        may_take_a_seed = bool(first.generators or first.logged["clock"])
        return not self.runs.is_native or may_take_a_seed or (uses.gpu and not uses.why_unwatched)

    def compare_with_a_second(self, first: Run) -> Pair:
        self.log.announce(UNMODIFIED)
        self.as_written = self.runs.beside(first, Treatment())
        self.log.add_pair(UNMODIFIED, 2, self.as_written)
        return self.as_written

    def _has_results_among_its_timings(self, pair: Pair) -> bool:
        """If so, they count from now on. Only a program that leaves a seed to chance is worth the runs."""
        if pair.differs or not (timings := differing(pair.a.outcome.timings, pair.b.outcome.timings)):
            return False
        sources = SeedSources.logged(self.runner.target, pair.a.seeds, pair.b.seeds, is_native=self.runs.is_native)
        if not sources.leaves_a_seed_to_chance:
            return False
        self.log.announce(title := "seeded, to tell timings from results")
        before = self.runs.count
        try:
            results = following_the_seeds(
                self.runner.untried(timings),
                sources,
                self.runner.target,
                lambda controls: self.runs.run(Treatment(tuple(controls))).outcome,
            )
        except OutOfTime:
            self._doubt_of_timings = "timings differ that may be results"
            raise
        except CannotRun:
            results = []
        if runs := self.runs.count - before:
            self.log.add(title, runs, "Some timings follow the seed." if results else "No timing follows the seed.")
        return self.runner.count_as_results(results)

    def _compare_with_a_provoked(self, first: Run) -> Pair | None:
        """Where a slow program takes several other runs, one that repeats the first spares a second unmodified run."""
        if not (self.runs.are_slow and self.runner.monitor.allows(_RUNS_TO_SPARE * first.outcome.seconds)):
            return None  # the time must not run out before any two runs have been compared
        if Suspects(self.runner, beside_itself(first)).on_the_host.has_unfixed_randomness:
            return None
        pair = self._with_the_last_provocation(first) if first.is_recorded else self._with_replays_and_fill(first)
        if pair is None or pair.differs or pair.b.outcome.inconclusive:
            return None
        self.log.add(UNMODIFIED, 1, "The other runs are compared with this one.", False)
        self.as_written = pair
        return pair

    def _with_the_last_provocation(self, first: Run) -> Pair | None:
        if len(planned := self._provocations(first)) < 2:
            return None
        try:
            pair = self._made_early[planned[-1].treatment] = self._provoked(planned[-1], first)
        except OutOfTime:
            raise
        except CannotRun:
            return None  # it may also vary by itself, which is to be found first
        return pair

    def _with_replays_and_fill(self, first: Run) -> Pair | None:
        uses = self.runner.situation()
        if first.uses_xla or uses.why_unwatched or not (uses.gpu and first.outcome.has_output):
            return None
        shared = next((each for each in self._provocations(first)[1:] if each.on_the_gpu == NO_TREATMENT), None)
        if self._checks.replay(NO_TREATMENT, shared).culprits or not self._checks.replays_as(first):
            return None
        if shared is not None:
            self._made_early[shared.treatment] = beside_itself(first)
        provocation = self._provocations(first)[0]  # the replays have told whether it needs margins
        try:
            pair = self._provoked(provocation, first)
        except OutOfTime:
            raise
        except CannotRun as error:
            if self.runs.are_ended_early:
                raise
            raise NeedsTheWiderSearch(f"With {provocation.title} it fails, with {error}") from error
        self._made_early[self._provocations(first)[0].treatment] = pair  # without margins, if it failed with them
        return pair

    def explain(self) -> None:
        """Go from fault to fault, until the runs agree and nothing provokes them."""
        pair = self.as_written
        assert pair is not None
        for _ in range(_MOST_FAULTS + 1):
            pair = self._set_timings_aside(pair)
            if not pair.differs:
                is_replay_equal = not self.confirmed and self._checks.replays_as(pair.a)
                self.equal, self.equal_runs = pair, 3 if is_replay_equal else 2
                to_come = 0 if self.confirmed else 1 + len(self._checks.tools)  # unwatched, and under the sanitizer
                if (exposed := self._provoke(pair) or self._repeat(pair, to_come)) is None:
                    self.is_finished = not self._blames(self._varying_kernels_left(pair), pair)
                    return
                self.equal, pair = None, exposed
            elif (later := self._try_suspects(pair)) is not None:
                pair = later
            elif self.ends_at_a_kernel:
                return
            else:
                break
        self.unexplained = pair
        if self.runs.cut_after is None and not (self.confirmed and pair.is_recorded):
            raise NeedsTheWiderSearch("A few recorded runs did not give the cause, so all experiments were made.")

    def _judge_by_outputs(self, equal: Pair) -> None:
        """Equal outputs say less than equal operations, so few runs clear only a slow program without suspects."""
        uses = self.runner.situation()
        if (self.runs.is_native and not uses.gpu) or uses.why_unwatched or not equal.a.outcome.has_output:
            raise NeedsTheWiderSearch()
        if not (self.runs.are_slow or equal.a.logged["hazard"]):
            raise NeedsTheWiderSearch()
        if Suspects(self.runner, equal).on_the_host.has_unfixed_randomness:  # rounded outputs may have agreed by chance
            raise NeedsTheWiderSearch()
        if uses.gpu and not equal.a.uses_xla and self._blames_a_kernel(equal):
            return
        self.explain()
        if self.confirmed:
            return
        if not self.runs.are_slow:
            raise NeedsTheWiderSearch()
        if (replays := self._checks.untreated) and not self._checks.replays_as(equal.a):
            if self._blames(self._checks.blamed_by_any_tool(equal), equal):
                return
            raise NeedsTheWiderSearch(replays.doubt or "The output changed in the run whose kernels were replayed.")
        self._run_unwatched(equal.a)
        self._sanitize(equal)
        if not self.confirmed:
            self._checks.note_those_left_out()
            self.log.notes.append(_ONLY_OUTPUTS)

    def _blames_a_kernel(self, equal: Pair) -> bool:
        """Printed digits may hide a kernel that varies."""
        if not self._replay():
            return False
        suspects = self._checks.missing_barrier(equal) or self._checks.varying_kernel(equal)
        if not (self.runs.are_slow and self._blames(suspects, equal)):
            raise NeedsTheWiderSearch()
        return True

    def _varying_kernels_left(self, equal: Pair) -> list[Suspect]:
        """Printed digits may also hide one once a cause on the host is removed."""
        if equal.is_recorded or not (self.confirmed and all(each.is_on_the_host for each in self.confirmed)):
            return []
        return self._checks.varying_kernel(equal)

    def _blames(self, proven: Sequence[Suspect], equal: Pair) -> bool:
        if proven:
            self.equal = None
            self._confirm(proven, equal)
        return bool(proven)

    def _replay(self) -> Sequence[Row]:
        return self._checks.replay(self.treatment).culprits

    def _sanitize(self, equal: Pair) -> None:
        """A missing barrier or a read out of bounds can give the same bits in every run and replay on one GPU."""
        for tool in self._checks.tools:
            if self._blames(self._checks.blamed_by(tool, equal), equal):
                return
            if (reading := self._checks.reading(tool)).trouble is None:
                if reading.digest != equal.a.outcome.digest:
                    raise NeedsTheWiderSearch(f"The output is another under {reading.title}.")
                self.equal_runs += 1
        if self._repeat(equal, runs_to_come=0) is not None:  # in place of a check that failed
            raise NeedsTheWiderSearch("The output varies, but rarely.")

    @property
    def treatment(self) -> Treatment:
        """What removes all that has been confirmed."""
        return self._treatment_with([])

    def _treatment_with(self, suspects: Sequence[Suspect]) -> Treatment:
        treatment = self._without_timings or NO_TREATMENT
        for suspect in (*self.confirmed, *suspects):
            treatment = treatment.plus(suspect.treatment)
        return treatment

    def _set_timings_aside(self, pair: Pair) -> Pair:
        """Give two runs whose durations repeat, if that is all that differs. A number that is not even named like a
        timing may still be a result, and leaves a doubt."""
        if self._without_timings is not None or not Suspects(self.runner, pair).may_be_timings:
            return pair
        self.log.announce(title := "durations repeat")
        self._without_timings, fixed = NO_TREATMENT, Treatment((FIXED_DURATIONS,))
        try:
            held = self.runs.pair(self.treatment.plus(fixed))
        except OutOfTime:
            raise
        except CannotRun:
            return pair
        self.log.add_pair(title, 2, held)
        if held.differs or held.b.outcome.inconclusive:
            return pair
        self._without_timings = fixed
        if pair.differs:
            self._doubt_of_timings = f"numbers in {listed(pair.differing_outputs)} follow the time that a run takes"
            self.log.notes += [*pair.b.outcome.notes, _MAY_BE_TIMINGS]
        if pair is self.as_written:
            self.as_written = held
        return held

    def _try_suspects(self, pair: Pair) -> Pair | None:
        """Give two runs that diverge later or not at all, under the treatment of the suspect that brings that about."""
        self._acquit_the_lucky(pair)
        clocks = ClockSeeds(self.runs, self.log, pair, self.treatment)
        if pair.a.generators == pair.b.generators and (later := self._accept(clocks.try_those_named_seeds(), pair)):
            return later
        is_a_race = False
        for group in self._groups(pair):
            if group[0].is_proven:
                self.log.notes.append(_ONLY_AN_EDIT)
                self._confirm(group, pair)
                return None
            self.log.announce(_title(group))
            try:
                later = self.runs.pair(self._treatment_with(group), pair.provocation)
            except OutOfTime:
                raise
            except CannotRun as error:
                self.log.add_failure(_title(group), error)
                continue
            self.log.add_pair(_title(group), 2, later)
            if later.progress > pair.progress and not later.changed_no_kernel:
                if _may_be_the_usual_result(group, pair, later):
                    is_a_race = is_a_race or self._differs_with_late_workers(later.a)
                    if is_a_race and all(each.cause is not Cause.RACE for each in group):
                        continue  # the threads' turn will come
                    if not (is_a_race or self._differs_again(later.a)):
                        return None
                self._confirm(self._without_the_needless(group, later), pair)
                return later
        return self._accept(clocks.try_all(), pair)

    def _accept(self, cure: Cure | None, pair: Pair) -> Pair | None:
        if cure is None or self._was_confirmed(cure.suspect):
            return None
        self._confirm([cure.suspect], pair)
        return cure.equal

    def _differs_with_late_workers(self, treated: Run) -> bool:
        """A race that shows rarely by itself can be brought back at once."""
        if not treated.thread_lines:
            return False
        self.log.announce(LATE_WORKERS.title)
        self.log.add_pair(LATE_WORKERS.title, 1, late := compared(treated, self._run_provoked(LATE_WORKERS.treatment)))
        return late.differs and not late.differs_only_in_when_it_prints

    def _differs_again(self, treated: Run) -> bool:
        """Any suspect seems to cure a difference that is rare, so it must come back without the treatment."""
        self.log.announce(title := "without that again")
        before = self.runs.count
        for _ in range(_MOST_RUNS_TO_DIFFER_AGAIN):
            if (pair := compared(treated, self.runs.run(self.treatment))).differs:
                break
        self.log.add_pair(title, self.runs.count - before, pair)
        return pair.differs

    def _groups(self, pair: Pair) -> Iterator[list[Suspect]]:
        """Give each suspect once, and only when it is due, since to find the next may take a run."""
        tried: dict[Treatment, Suspect] = {}
        for suspect in Suspects(self.runner, pair, self._replay, is_slow=self.runs.are_slow):
            is_a_guess = suspect.where is None and not suspect.is_on_the_host and pair.provocation == NO_TREATMENT
            if (suspect.is_proven or is_a_guess) and (race := self._checks.missing_barrier(pair)):
                yield race
            if suspect.is_proven:
                if suspect.cause is Cause.ROUNDING_ORDER or self.runs.are_slow:  # a diagnosis finds a race's line
                    yield from _with_those_of_the_host(list(tried.values()))
                    yield [suspect]
            elif suspect.treatment not in tried and not self._was_confirmed(suspect):
                tried[suspect.treatment] = suspect
                yield [suspect]
                may_be_the_margins = (
                    suspect.cause is Cause.UNINITIALIZED_MEMORY and MARGINS in pair.provocation.controls
                )
                if may_be_the_margins and (out_of_bounds := self._checks.blamed_by("memcheck", pair)):
                    yield out_of_bounds
        if len(of_the_host := [each for each in tried.values() if each.is_on_the_host]) > 1:
            yield of_the_host  # two faults may enter through one batch

    def _without_the_needless(self, group: Sequence[Suspect], with_all: Pair) -> list[Suspect]:
        needed = list(group)
        for suspect in reversed(group if len(group) > 2 else ()):
            rest = [each for each in needed if each is not suspect]
            if len(rest) > 1:
                self.log.add_pair(_title(rest), 2, pair := self.runs.pair(self._treatment_with(rest)))
                needed = rest if pair.progress >= with_all.progress else needed
        return needed

    def _provoke(self, equal: Pair) -> Pair | None:
        """Expose a fault that is stable on this machine. Give two runs to go on from, if there is one."""
        for planned in self._provocations(equal.a):
            (_, provocation, cause, on_the_gpu, _), pair = self._make(planned, equal)
            is_exposed = pair.differs and not (cause is Cause.RACE and pair.differs_only_in_when_it_prints)
            if not is_exposed:
                is_counted = pair.b is equal.a or pair.b is equal.b
                self.equal_runs += 0 if pair.differs or is_counted else 1
                continue
            # If the listings alone give that run again, one run has cleared the GPU's part and confirmed them.
            is_mixed = cause is Cause.FILE_ORDER and on_the_gpu != NO_TREATMENT and not pair.is_recorded
            is_of_listings = is_mixed and self._is_exposed_again(provocation, Cause.FILE_ORDER, pair)
            if on_the_gpu != NO_TREATMENT and not is_of_listings:
                alone = pair
                if provocation != NO_TREATMENT:
                    self.log.add_pair(
                        "only its part on the GPU", 1, alone := compared(equal.a, self._run_provoked(on_the_gpu))
                    )
                if alone.differs:
                    alone.provocation = on_the_gpu
                    return alone
            if FILLED_MEMORY in provocation.controls:
                provocation, pair = self._without_the_fill(equal, provocation)
            suspects, first = Suspects(self.runner, pair), pair.gap.first
            if first is not None and "empty" in (first.operation or ""):
                self._acquit_the_lucky(pair)
                suspect = suspects.uninitialized()
            elif is_of_listings or (cause is not None and self._is_exposed_again(provocation, cause, pair)):
                on_the_host = suspects.on_the_host
                suspect = next(on_the_host.listings() if cause is Cause.FILE_ORDER else on_the_host.threads())
            else:
                return pair  # it varies by itself, and the first two runs agreed by luck
            self.equal = None
            self._confirm([suspect], pair)
            self.log.add_pair(suspect.experiment, 2, later := self.runs.pair(self.treatment))
            return later
        return None

    def _provocations(self, run: Run) -> list[Provocation]:
        needs_margins = self._checks.needs_margins and not self.confirmed
        return provocations(run, self.runner.situation(), self.confirmed, needs_margins=needs_margins)

    def _make(self, provocation: Provocation, equal: Pair) -> tuple[Provocation, Pair]:
        """Give its run beside an earlier one; or the run without its workers' timing, if that differs too."""
        pair = self._made_early.pop(provocation.treatment, None)
        if pair is None or pair.a is not equal.a:
            pair = self._provoked(provocation, equal.a)
        if pair.differs and provocation.without_workers is not None:
            rest, alone = self._make(provocation.without_workers, equal)
            if alone.differs:
                return rest, alone
        return provocation, pair

    def _provoked(self, provocation: Provocation, earlier: Run) -> Pair:
        self.log.announce(provocation.title)
        self.log.add_pair(provocation.title, 1, pair := compared(earlier, self._run_provoked(provocation.treatment)))
        return pair

    def _without_the_fill(self, equal: Pair, provocation: Treatment) -> tuple[Treatment, Pair]:
        """No recorded operation shows whether the fill made the difference. If it did, a diagnosis names the memory."""
        rest = provocation.without(FILLED_MEMORY)
        self.log.add_pair("the same without the fill", 1, pair := compared(equal.a, self._run_provoked(rest)))
        if not pair.differs:
            raise NeedsTheWiderSearch("The output changed when fresh memory was filled.")
        return rest, pair

    def _run_provoked(self, provocation: Treatment) -> Run:
        """A program may refuse NaN. Then it has read that memory, and any other value shows where."""
        try:
            return self.runs.run(self.treatment.plus(provocation))
        except OutOfTime:
            raise
        except CannotRun as error:
            if MARGINS in provocation.controls:
                self._checks.give_up_the_margins(error)
                return self._run_provoked(provocation.without(MARGINS))
            if provocation.fill is None:
                raise
            return self.runs.run(self.treatment.plus(provocation._replace(fill=0.5)))

    def _is_exposed_again(self, provocation: Treatment, cause: Cause, provoked: Pair) -> bool:
        """The same listings give the same run. A late thread need not, but it never gives the unprovoked one."""
        is_repeatable = cause is Cause.FILE_ORDER
        again = compared(provoked.b if is_repeatable else provoked.a, self._run_provoked(provocation))
        self.log.add_pair("the same again", 1, again)
        return again.differs != is_repeatable

    def _repeat(self, equal: Pair, runs_to_come: int) -> Pair | None:
        """Outputs alone may agree by chance, so they must do so more often. Give two runs that do not."""
        limits, started, before = _BY_OUTPUTS_ALONE, monotonic(), self.equal_runs
        self.log.announce("more runs")
        least = limits.least - runs_to_come
        while not equal.is_recorded and self.equal_runs < limits.most:
            if self.equal_runs >= least and (self.runs.are_slow or monotonic() - started > limits.seconds):
                break
            if (pair := compared(equal.a, self.runs.run(self.treatment))).differs:
                self.log.add_pair("more runs", self.equal_runs - before + 1, pair)
                self.as_written = pair if self.treatment == NO_TREATMENT else self.as_written
                return pair
            self.equal_runs += 1
        if self.equal_runs > before:
            self.log.add_pair("more runs", self.equal_runs - before, equal)
        return None

    def _run_unwatched(self, recorded: Run) -> None:
        """Recording slows the host, which can hide a race. If it changes the result, that takes two runs to tell."""
        if self.runs.cut_after is not None:
            return
        self.log.announce("not recorded")
        seen = self.runner.observe(RunLimits.exactly(1))
        if seen.digests[0] == recorded.outcome.digest:
            self.equal_runs += 1
            result = "The outputs are equal."
        else:
            self.runner.observe(RunLimits.exactly(2))
            result = "The outputs differ." if seen.varies else _OTHER_WHEN_RECORDED
            self.log.notes += [] if seen.varies else [f"Two runs were not recorded. {result}"]
        self.log.add("not recorded", seen.runs, result, seen.varies)
        if seen.varies:
            raise NeedsTheWiderSearch("The output varies, but not while the program is recorded.")
        if seen.digests[0] != recorded.outcome.digest and not recorded.is_recorded:  # only its timing was changed
            raise NeedsTheWiderSearch("The output is another while the program is watched.")

    def _was_confirmed(self, suspect: Suspect) -> bool:
        return any(each.treatment == suspect.treatment for each in self._cured)

    def _acquit_the_lucky(self, pair: Pair) -> None:
        """If runs diverge again just where a suspect seemed to cure that, they had agreed by chance."""
        if not pair.is_recorded and pair.provocation != NO_TREATMENT:
            return  # outputs do not show where, and these were made to differ
        self.confirmed = [each for each in self.confirmed if self._cured[each] != pair.progress]

    def _confirm(self, suspects: Sequence[Suspect], cured: Pair) -> None:
        self._cured |= dict.fromkeys(suspects, cured.progress)
        self.confirmed += suspects
        self._on_finding()


def _with_those_of_the_host(failed: Sequence[Suspect]) -> Iterator[list[Suspect]]:
    """A kernel's remedy seems to fail for as long as a fault on the host changes the same output."""
    of_the_host = [each for each in failed if each.is_on_the_host]
    if of_the_host and failed[-1].changes_kernels:
        yield [*of_the_host, failed[-1]]


def _may_be_the_usual_result(suspects: Sequence[Suspect], untreated: Pair, treated: Pair) -> bool:
    """Whether only outputs speak against these suspects, and the treated ones are also those of an untreated run."""
    if untreated.gap.first is not None or untreated.provocation != NO_TREATMENT:
        return False
    if not all(each.is_on_the_host for each in suspects):
        return False
    return any(not compared(run, treated.a).differs for run in (untreated.a, untreated.b))


def _title(suspects: Sequence[Suspect]) -> str:
    return listed([each.experiment for each in suspects])
