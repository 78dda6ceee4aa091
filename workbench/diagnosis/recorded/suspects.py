"""Reads from the first difference between two runs what may have caused it, the likeliest first."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from workbench.core.phrases import listed
from workbench.diagnosis.known_causes import ADVICE, Cause
from workbench.diagnosis.recorded.native_lines import source_line
from workbench.diagnosis.recorded.runs import Pair, Run, Treatment
from workbench.diagnosis.recorded.set_order import lines_that_follow_the_hash_seed, with_their_own_modules
from workbench.diagnosis.remedies import EXACT_ATOMICS, REMEDIES, Case
from workbench.execution.controls.listing_order import Line
from workbench.execution.controls.recording import GivenSeeds, ThreadTiming
from workbench.execution.injection.seeds import Event
from workbench.execution.injection.threads import Timing
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.tracers.place import Place
from workbench.formats.runs.layout import Kind
from workbench.measure.location import Location

_FOR_KERNELS = ("cudnn-deterministic", "wb-deterministic-torch", "torch-deterministic", "one-thread")
_IN_A_WORKER = "Seed it from `torch.initial_seed()`, which differs by worker and by epoch."


@dataclass(frozen=True, eq=False)
class Suspect:
    cause: Cause
    explanation: str
    edit: str
    where: Location | None
    experiment: str
    treatment: Treatment
    remedy: str | None = None
    """The name of the remedy that the treatment is. None for one that only an experiment may use."""

    @property
    def changes_kernels(self) -> bool:
        return self.remedy in (*_FOR_KERNELS, EXACT_ATOMICS.name)


class Suspects:
    def __init__(self, runner: ProgramRunner, pair: Pair) -> None:
        self._runner, self._pair, self._first = runner, pair, pair.gap.first
        self._case = Case(runner.situation(), runner.target.environment)

    def __iter__(self) -> Iterator[Suspect]:
        first = self._first
        if first is not None and first.operation is not None and "empty" in first.operation:
            yield self.uninitialized()
        if first is not None and first.inputs_equal:
            yield from self._of_the_operation(first)
            return
        # A thread leaves its mark on what it saves or prints, and mostly on no value of the main thread's.
        is_only_in_outputs = first is None and self._pair.is_recorded
        may_derive_a_seed = self._may_derive_a_seed
        if is_only_in_outputs:
            yield from self.threads()
        if not may_derive_a_seed:
            yield from self._given_seeds()
        # Where an operation draws from a generator in another state, that is the one to blame.
        of_generators = [self._global_generators(), self._new_generators()]
        for suspects in of_generators if self._is_a_draw else reversed(of_generators):
            yield from suspects
        if may_derive_a_seed:
            yield from self._given_seeds()
        yield from self._hash_seed()
        yield from self.listings()
        if not is_only_in_outputs:
            yield from self.threads()
        if first is not None and self._is_rounding(first):
            explanation = (
                "A kernel outside PyTorch adds floats atomically, in any order. Its result is first read here."
            )
            yield from self._with_remedy(EXACT_ATOMICS.name, Cause.ROUNDING_ORDER, explanation, "", first)

    @property
    def has_unfixed_randomness(self) -> bool:
        """Whether a generator had no seed, or another in each run, whatever that did to the outputs."""
        return self._may_derive_a_seed or any(self._given_seeds())

    def uninitialized(self) -> Suspect:
        cause, explanation = Cause.UNINITIALIZED_MEMORY, "Memory from `empty` is read before it is written."
        return Suspect(
            cause, explanation, ADVICE[cause].remedy, self._first, "`empty` gives zeros", Treatment(fill=0.0)
        )

    def listings(self) -> Iterator[Suspect]:
        if lines := self._case.uses.listing_lines:
            explanation = f"A folder's files are taken in the order in which it is listed{self._among(lines)}."
            edit = "Put `sorted(...)` around the listing."
            where = self._at(lines, may_be_in_a_worker=False)
            yield from self._with_remedy("sort-listings", Cause.FILE_ORDER, explanation, edit, where)

    def threads(self) -> Iterator[Suspect]:
        if not (lines := self._pair.a.thread_lines):
            return
        if self._pair.differs_only_in_the_order_of_lines:
            cause, explanation = Cause.OUTPUT_ORDER, f"Threads give their lines in any order{self._among(lines)}."
            edit = "Write from one thread, in the order of the tasks: use `map`, and not `as_completed`."
        elif self._pair.is_recorded and self._first is None:
            cause, edit = Cause.RACE, "Give it a copy, such as `copy.deepcopy(model.state_dict())`, or wait for it."
            explanation = f"A thread saves state while training goes on changing it{self._among(lines)}."
        else:
            cause, explanation = Cause.RACE, f"The result depends on when a thread runs{self._among(lines)}."
            edit = "Give it data and a generator of its own, and take results in the order of their tasks."
        where, treatment = self._at(lines, may_be_in_a_worker=False), Treatment((ThreadTiming(Timing.EARLY),))
        yield Suspect(cause, explanation, edit, where, "threads are waited for", treatment)

    @property
    def _is_a_draw(self) -> bool:
        differing = self._pair.gap.table.filter(~pl.col("equal"), kind=Kind.DRAWN_FROM)
        names = [name.partition(" ")[0] for name in differing["name"]]
        return self._first is not None and self._first.operation in names

    @property
    def _may_derive_a_seed(self) -> bool:
        """Whether a generator was used without a seed. A seed that was drawn from it is not to blame."""
        seeded = set()
        for entry in self._pair.a.generators:
            if entry["event"] == Event.SEEDED:
                seeded.add(entry["name"])
            elif entry["event"] == Event.UNSEEDED or (
                entry["event"] == Event.DRAWN and f"{entry['name']}.seed" not in seeded
            ):
                return True
        return False

    def _is_rounding(self, first: Location) -> bool:
        return self._pair.gap.beyond_rounding is None or self._pair.gap.beyond_rounding.step != first.step

    def _of_the_operation(self, first: Location) -> Iterator[Suspect]:
        is_rounding = self._is_rounding(first)
        cause, does = (
            (Cause.ROUNDING_ORDER, "adds in any order") if is_rounding else (Cause.RACE, "has writes that conflict")
        )
        explanation = f"`{first.operation or first.module}` {does}: it gives other bits from equal inputs."
        is_convolution = "conv" in (first.operation or "")
        for name in _FOR_KERNELS:
            hides_it = name == "one-thread" and (self._case.uses.gpu or not is_rounding)
            if not hides_it and (name != "cudnn-deterministic" or is_convolution):
                yield from self._with_remedy(name, cause, explanation, "", first)

    def _given_seeds(self) -> Iterator[Suspect]:
        a, b = (_lines(run, Event.SEEDED) for run in (self._pair.a, self._pair.b))
        if not (lines := [line for line in a if line in b and a[line] != b[line]]):
            return
        is_native = not self._case.uses.libraries
        shown = self._in_the_source(lines) if is_native else lines
        edit = "Derive it from a fixed seed and the rank." if self._is_on_a_rank else "Derive it from a fixed seed."
        explanation = f"The seed changes from run to run{self._among(shown)}, as the clock or a process id does."
        if a[lines[0]][0][0] == "std::random_device":
            explanation = f"`std::random_device` gives other numbers in every run{self._among(shown)}."
            edit = "Seed the engine with a constant in its place."
        if not shown:
            edit += f" To see the line of `{a[lines[0]][0][0]}`, compile with `-g`."
        treatment = Treatment((GivenSeeds(tuple(lines), is_native),))
        edit = _IN_A_WORKER if self._is_in_a_worker else edit
        yield Suspect(Cause.UNSEEDED_RNG, explanation, edit, self._at(shown), "that seed is fixed", treatment)

    def _in_the_source(self, calls: Sequence[Line]) -> list[Line]:
        frames = {(entry["file"], entry["line"]): entry["frames"] for entry in self._pair.a.generators}
        folder = self._runner.target.cwd or Path()
        found = (source_line(folder / call[0], frames[call]) for call in calls)
        return list(dict.fromkeys(filter(None, found)))

    def _new_generators(self) -> Iterator[Suspect]:
        if lines := list(_lines(self._pair.a, Event.UNSEEDED)):
            explanation = f"A generator is made without a seed{self._among(lines)}."
            edit = _IN_A_WORKER if self._is_in_a_worker else "Give it a seed."
            yield from self._with_remedy("seed-new-generators", Cause.UNSEEDED_RNG, explanation, edit, self._at(lines))

    def _global_generators(self) -> Iterator[Suspect]:
        names = self._pair.gap.table.filter(~pl.col("equal"), kind=Kind.GENERATOR)["name"].unique().sort().to_list()
        draws = _lines(self._pair.a, Event.DRAWN)
        if not self._pair.is_recorded:  # no state was compared, so one that has been given no seed is suspected
            seeded = {name for seen in _lines(self._pair.a, Event.SEEDED).values() for name, _ in seen}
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

    def _hash_seed(self) -> Iterator[Suspect]:
        folder = self._runner.target.cwd or Path()
        recorded = [site.file for each in self._pair.a.recording.processes for site in each.sites.values() if site.file]
        words = [word for word in self._runner.target.words if word.endswith(".py")]
        files = [str((folder / name).absolute()) for name in dict.fromkeys([*words, *recorded])]
        lines = lines_that_follow_the_hash_seed(with_their_own_modules(files))
        explanation = f"The order of a set of strings, or a `hash`, is another in every process{self._among(lines)}."
        edit = "Sort this set, or use `hashlib`." if lines else ADVICE[Cause.PROCESS_DEPENDENT].remedy
        where = self._at(lines, may_be_in_a_worker=False)
        yield from self._with_remedy("hash-seed", Cause.PROCESS_DEPENDENT, explanation, edit, where)

    def _with_remedy(
        self, name: str, cause: Cause, explanation: str, edit: str, where: Location | None
    ) -> Iterator[Suspect]:
        remedy = next(each for each in REMEDIES if each.name == name)
        if (control := remedy.control(self._case)) is not None:
            yield Suspect(cause, explanation, edit or remedy.meaning, where, f"`{name}`", Treatment((control,)), name)

    @property
    def _is_in_a_worker(self) -> bool:
        return self._first is not None and self._first.worker is not None

    @property
    def _is_on_a_rank(self) -> bool:
        return self._first is not None and self._first.rank is not None

    def _places(self, lines: Sequence[Line]) -> list[Place]:
        """Of several, one in the function where the difference enters is taken for the cause."""
        places, first = [Place(*line).shown(self._runner.user) for line in lines], self._first
        near = [
            each
            for each in places
            if first and each.file == first.file and 0 <= (first.line or 0) - (each.line or 0) <= 3
        ]
        return near if len(near) == 1 else places

    def _at(self, lines: Sequence[Line], *, may_be_in_a_worker: bool = True) -> Location | None:
        """Give the line, with the step at which its effect shows; but none where several may be to blame."""
        if len(places := self._places(lines)) != 1:
            return None
        where = Location.at(places[0], self._runner.target.name, self._runner.provenance)
        where = dataclasses.replace(where, finding=f"the cause is at {places[0]}")
        if (first := self._first) is None:
            return where
        worker = first.worker if may_be_in_a_worker else None
        return dataclasses.replace(where, step=first.step, rank=first.rank, worker=worker)

    def _among(self, lines: Sequence[Line]) -> str:
        places = self._places(lines)
        return f", at {listed(places, joint='or')}" if len(places) > 1 else ""


def _lines(run: Run, event: Event) -> dict[Line, list[tuple[str, int]]]:
    """Give for each line the names and seeds that its processes logged, whichever came first."""
    found: dict[Line, list[tuple[str, int]]] = defaultdict(list)
    for entry in run.generators:
        if entry["event"] == event:
            found[entry["file"], entry["line"]].append((entry["name"], entry["seed"]))
    return {line: sorted(seen) for line, seen in found.items()}
