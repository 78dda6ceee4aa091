"""The suspects on the host: seeds, the order of sets and listings, threads, random names and the clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from workbench.core.phrases import listed
from workbench.diagnosis.known_causes import ADVICE, Cause
from workbench.diagnosis.recorded.clock_lines import lines_that_decide_by_the_clock
from workbench.diagnosis.recorded.clues import Clues, Suspect
from workbench.diagnosis.recorded.runs import Treatment
from workbench.diagnosis.recorded.set_order import lines_that_follow_the_hash_seed, sorts_its_listings
from workbench.execution.controls.listing_order import Line, ListingOrder
from workbench.execution.controls.recording import (
    FIXED_DURATIONS,
    FIXED_NAMES,
    FIXED_OBJECT_HASHES,
    GivenSeeds,
    ThreadTiming,
)
from workbench.execution.injection.logs import Entry
from workbench.execution.injection.random_names import COMPILED_CODE
from workbench.execution.injection.seeds import Event
from workbench.execution.injection.threads import Timing
from workbench.execution.programs.native_lines import lines_of_calls
from workbench.execution.programs.seed_sources import changing_seeds, draws_without_a_seed, seeds_by_line
from workbench.formats.runs.layout import Kind

_IN_A_WORKER = "Seed it from `torch.initial_seed()`, which differs by worker and by epoch."
_IN_ORDER = "`map` and `imap` keep that order, unlike `as_completed`, `imap_unordered`, a callback or a queue."


class HostSuspects(Clues):
    def __iter__(self) -> Iterator[Suspect]:
        first = self._first
        # A thread leaves its mark on what it saves or prints, and mostly on no value of the main thread's.
        is_only_in_outputs = first is None and self._pair.is_recorded
        may_derive_a_seed = self._may_derive_a_seed
        if is_only_in_outputs:
            yield from self.threads()
        if first is not None and first.variable is None:  # one run ends sooner
            yield from self._deadlines()
        if not set(self._changing_seeds).isdisjoint(self._set_lines):  # the seed is a `hash`
            yield from self.hash_seed()
        if not may_derive_a_seed:
            yield from self._given_seeds()
        # Where an operation draws from a generator in another state, that is the one to blame.
        of_generators = [self._global_generators(), self._new_generators()]
        for suspects in of_generators if self._is_a_draw else reversed(of_generators):
            yield from suspects
        if may_derive_a_seed:
            yield from self._given_seeds()
        if self._set_lines or not self._case.uses.gpu:  # otherwise it is a mere guess, and comes last
            yield from self.hash_seed()
        yield from self.listings()
        if not is_only_in_outputs:
            yield from self.threads()
        yield from self._object_hashes()
        yield from self._random_names()
        if not is_only_in_outputs:
            yield from self._deadlines()

    @property
    def has_unfixed_randomness(self) -> bool:
        """Whether a generator had no seed, or another in each run, whatever that did to the outputs."""
        return self._may_derive_a_seed or bool(self._changing_seeds)

    def listings(self) -> Iterator[Suspect]:
        if not (entries := self._pair.a.logged["listing"]):
            return
        cause, lines = Cause.FILE_ORDER, self._in_the_source(entries)
        lines = [line for line in lines if not sorts_its_listings(*line)] or lines
        explanation = f"A folder's files are taken in the order in which it is listed{self._among(lines)}."
        where = self._at(lines, may_be_in_a_worker=False)
        if self._case.uses.libraries:
            edit = "Put `sorted(...)` around the listing."
            yield from self._with_remedy("sort-listings", cause, explanation, edit, where)
        else:
            edit = "Collect the names, and sort them first." + ("" if lines else " To see the line, compile with `-g`.")
            treatment = Treatment((ListingOrder(is_native=True),))
            yield Suspect(cause, explanation, edit, where, "listings are sorted", treatment)

    def threads(self) -> Iterator[Suspect]:
        if not (lines := list(started := self._pair.a.thread_lines)):
            return
        worker, among = listed(sorted(set(started.values())), joint="or"), self._among(lines)
        if self._pair.differs_only_in_the_order_of_lines:
            cause, explanation = Cause.OUTPUT_ORDER, f"The order of the lines depends on when a {worker} runs{among}."
            edit = f"Write from the main thread, in the order of the tasks. {_IN_ORDER}"
        elif self._pair.is_recorded and self._first is None and worker == "thread":
            cause, edit = Cause.RACE, "Give it a copy, such as `copy.deepcopy(model.state_dict())`, or wait for it."
            explanation = f"A thread saves state while training goes on changing it{among}."
        else:
            cause, explanation = Cause.RACE, f"The result depends on when a {worker} runs{among}."
            edit = f"Have tasks share no data or generator, and return their results in order. {_IN_ORDER}"
        where, treatment = self._at(lines, may_be_in_a_worker=False), Treatment((ThreadTiming(Timing.EARLY),))
        yield Suspect(cause, explanation, edit, where, "workers are waited for", treatment)

    @property
    def _is_a_draw(self) -> bool:
        differing = self._pair.gap.table.filter(~pl.col("equal"), kind=Kind.DRAWN_FROM)
        names = [name.partition(" ")[0] for name in differing["name"]]
        return self._first is not None and self._first.operation in names

    @property
    def _may_derive_a_seed(self) -> bool:
        """Whether a generator was used without a seed. A seed that was drawn from it is not to blame."""
        return draws_without_a_seed(self._pair.a.generators)

    @cached_property
    def _changing_seeds(self) -> dict[Line, str]:
        return changing_seeds(self._pair.a.generators, self._pair.b.generators)

    def _given_seeds(self) -> Iterator[Suspect]:
        if not (lines := list(self._changing_seeds)):
            return
        seeder = self._changing_seeds[lines[0]]
        is_native = not self._case.uses.libraries
        shown = self._in_the_source([each for each in self._pair.a.generators if (each["file"], each["line"]) in lines])
        edit = "Derive it from a fixed seed and the rank." if self._is_on_a_rank else "Derive it from a fixed seed."
        explanation = f"The seed changes from run to run{self._among(shown)}, as the clock or a process id does."
        if seeder == "std::random_device":
            explanation = f"`std::random_device` gives other numbers in every run{self._among(shown)}."
            edit = "Seed the engine with a constant in its place."
        if not shown:
            edit += f" To see the line of `{seeder}`, compile with `-g`."
        treatment = Treatment((GivenSeeds(tuple(lines), is_native),))
        edit = _IN_A_WORKER if self._is_in_a_worker else edit
        yield Suspect(Cause.UNSEEDED_RNG, explanation, edit, self._at(shown), "that seed is fixed", treatment)

    def _in_the_source(self, calls: Sequence[Entry]) -> list[Line]:
        """Give none if one is unknown, since the others may be innocent."""
        lines = list(lines_of_calls(calls, self._folder).values())
        return list(dict.fromkeys(filter(None, lines))) if all(lines) else []

    def _new_generators(self) -> Iterator[Suspect]:
        if lines := list(seeds_by_line(self._pair.a.generators, Event.UNSEEDED)):
            explanation = f"A generator is made without a seed{self._among(lines)}."
            edit = _IN_A_WORKER if self._is_in_a_worker else "Give it a seed."
            yield from self._with_remedy("seed-new-generators", Cause.UNSEEDED_RNG, explanation, edit, self._at(lines))

    def _global_generators(self) -> Iterator[Suspect]:
        names = self._pair.gap.table.filter(~pl.col("equal"), kind=Kind.GENERATOR)["name"].unique().sort().to_list()
        draws = seeds_by_line(self._pair.a.generators, Event.DRAWN)
        if not self._pair.is_recorded:  # no state was compared, so one that has been given no seed is suspected
            seeded = {each["name"] for each in self._pair.a.generators if each["event"] == Event.SEEDED}
            names = sorted({seen[0][0] for seen in draws.values() if f"{seen[0][0]}.seed" not in seeded})
        lines = [line for line, seen in draws.items() if seen[0][0] in names]
        if self._is_a_draw:
            explanation = "PyTorch's generator is drawn from before it has a seed."
            edit, where = "Call `torch.manual_seed` before this line.", self._first
        elif lines:
            library = draws[lines[0]][0][0]
            explanation = f"The generator of `{library}` is drawn from without a seed{self._among(lines)}."
            edit, where = f"Call `{library}.seed` at the top of the script.", self._at(lines)
        elif names:
            explanation = f"The generator of {listed([f'`{name}`' for name in names])} is drawn from without a seed."
            edit, where = "Call `wb.seed(0)` at the top of the script.", None
        else:
            return
        yield from self._with_remedy("seeds", Cause.UNSEEDED_RNG, explanation, edit, where)

    @cached_property
    def _set_lines(self) -> list[Line]:
        return lines_that_follow_the_hash_seed(self._python_files)

    def hash_seed(self) -> Iterator[Suspect]:
        lines = self._set_lines
        explanation = f"The order of a set of strings, or a `hash`, is another in every process{self._among(lines)}."
        edit = "Sort this set, or use `hashlib`." if lines else ADVICE[Cause.PROCESS_DEPENDENT].remedy
        where = self._at(lines, may_be_in_a_worker=False)
        yield from self._with_remedy("hash-seed", Cause.PROCESS_DEPENDENT, explanation, edit, where)

    def _object_hashes(self) -> Iterator[Suspect]:
        if lines := self._set_lines:
            explanation = f"A set of objects is ordered by their addresses, which change{self._among(lines)}."
            edit = "Sort it by a key such as a name, or use `dict.fromkeys`, which keeps the order."
            where, treatment = self._at(lines, may_be_in_a_worker=False), Treatment((FIXED_OBJECT_HASHES,))
            yield Suspect(Cause.PROCESS_DEPENDENT, explanation, edit, where, "objects get fixed hashes", treatment)

    def _random_names(self) -> Iterator[Suspect]:
        if not (entries := self._pair.a.logged["random_name"]):
            return
        lines, sources = self._in_the_source(entries), sorted({each["name"] for each in entries})
        what = listed([name if name == COMPILED_CODE else f"`{name}`" for name in sources], joint="or")
        explanation = f"The result depends on what {what} draws without a seed{self._among(lines)}."
        edit = "Number the items, or derive each name from its content, and keep random names out of any order."
        if sources == [COMPILED_CODE]:
            edit = "Seed its own generator. For Numba, call `np.random.seed` within a compiled function."
        yield Suspect(Cause.UNSEEDED_RNG, explanation, edit, self._at(lines), "names repeat", Treatment((FIXED_NAMES,)))

    def _deadlines(self) -> Iterator[Suspect]:
        if lines := lines_that_decide_by_the_clock(self._python_files):
            explanation = f"The clock decides how much is computed{self._among(lines)}."
            edit = ADVICE[Cause.DEADLINE].remedy
            where, treatment = self._at(lines, may_be_in_a_worker=False), Treatment((FIXED_DURATIONS,))
            yield Suspect(Cause.DEADLINE, explanation, edit, where, "durations repeat", treatment)

    @property
    def _is_in_a_worker(self) -> bool:
        return self._first is not None and self._first.worker is not None

    @property
    def _is_on_a_rank(self) -> bool:
        return self._first is not None and self._first.rank is not None
