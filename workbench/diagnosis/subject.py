"""The user's function with all that it can reach, run once under stated conditions."""

from __future__ import annotations

import inspect
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from workbench.core.devices import context_is_alive, gpu_available, wait_for_gpu
from workbench.core.errors import WorkbenchError
from workbench.diagnosis.controls import entropy, memory, snapshot
from workbench.diagnosis.controls.allocations import Allocations
from workbench.diagnosis.controls.draws import Draws
from workbench.diagnosis.controls.generators import Rewindable, Source, global_sources
from workbench.diagnosis.controls.holders import Entry, Holder, Origin, identity, rebind
from workbench.diagnosis.controls.memory import ZERO, Band, Pattern
from workbench.diagnosis.controls.patches import Patches
from workbench.diagnosis.controls.reach import Reach
from workbench.diagnosis.controls.snapshot import Choice, Snapshot
from workbench.diagnosis.controls.streams import StreamPlan, Streams
from workbench.diagnosis.controls.threads import Schedule, Threads
from workbench.diagnosis.controls.usercode import LineHook, UserCode
from workbench.diagnosis.outcome import Effects, Outcome
from workbench.measure.calls import Call

T = TypeVar("T")
Follower = Callable[[list[LineHook]], AbstractContextManager[Any]]

_ONE_AT_A_TIME = threading.RLock()  # two at once would take each other's patches and changes for the user's
_STRAGGLER_SECONDS = 1.0


@dataclass(frozen=True)
class Conditions:
    """The defaults change nothing: the function runs as written, on whatever the last call left."""

    label: str = ""
    start: Snapshot | None = None
    """Go back to this state first, and give the call copies of its array arguments."""
    restored: Choice = snapshot.everything
    overlay: tuple[Snapshot, Choice] | None = None
    """Then take a part of the state from another moment."""
    guard: Pattern = ZERO
    guard_all: bool = False
    """Bands around the arrays of closures and globals too, and around host temporaries."""
    shift: bool = False
    fill: Pattern | None = None
    seed: int | None = None
    only: str | None = None
    """The one buffer or generator that `guard`, `fill` or `seed` is for. The others get zero."""
    clock: entropy.Clock | None = None
    note_seeds: bool = False
    threads: Schedule | None = None
    draws_apart: tuple[str, ...] | None = None
    """Note which generators the tasks share, and give each task its own numbers from those named here."""
    streams: StreamPlan | None = None

    def chooser(self, value: T, zero: T) -> Callable[[str], T]:
        return lambda name: value if self.only in (None, name) else zero


class Subject:
    """`disposable` says that this process is a child, in which bolder means may be used."""

    def __init__(self, call: Call, *, disposable: bool = False) -> None:
        self.name, self.user, self.disposable = call.name, UserCode(call.fn), disposable
        self.gpu = False
        self.call_seconds = 0.0
        self.threads: Threads | None = None
        self.raised: Exception | None = None
        self.current_run: Effects | None = None
        self._positions, self._keywords = range(len(call.args)), list(call.kwargs)
        self._slots: dict[Any, Any] = {**dict(enumerate(call.args)), **call.kwargs, None: call.fn}
        names = [*_parameter_names(call), *call.kwargs]
        owner = "self" if inspect.ismethod(call.fn) else self.name
        origins = [*(Origin(name, True, name) for name in names), Origin(owner, False, owner)]
        self._roots: list[Holder] = [Entry(self._slots, *pair) for pair in zip(self._slots, origins, strict=True)]

    @property
    def call(self) -> Call:
        slots = self._slots
        return Call(slots[None], tuple(slots[i] for i in self._positions), {k: slots[k] for k in self._keywords})

    def reach(self) -> Reach:
        return Reach(self._roots, self.user)

    def capture(self) -> Snapshot:
        return Snapshot(self.reach())

    @contextmanager
    def kept_safe(self) -> Iterator[Snapshot]:
        """Whatever happens within, all that the function can reach is put back as it is now."""
        with _ONE_AT_A_TIME:
            yield from self._kept_safe()

    def _kept_safe(self) -> Iterator[Snapshot]:
        threads = set(threading.enumerate())
        try:
            original = self.capture()
        except MemoryError as error:
            raise WorkbenchError(
                f"There is no room for a safe copy of the arrays that {self.name} can reach. Use smaller inputs."
            ) from error
        with entropy.global_generators_kept():
            try:
                stand_ins = {id(iterator): Rewindable(iterator) for iterator in original.reach.iterators}
                if stand_ins:
                    rebind((holder for holder, _ in original.reach.holders), stand_ins)
                yield self.capture() if stand_ins else original
            finally:
                _wait_for_stragglers(threads)
                original.restore(on_gpu=context_is_alive())

    def uses_gpu(self, start: Snapshot, first: Outcome) -> bool:
        libraries = {name.partition(".")[0] for name in start.reach.modules}
        torch = sys.modules.get("torch")
        names_one = libraries & {"cupy", "cupyx"} or ("torch" in libraries and torch and torch.cuda.is_initialized())
        return bool(first.on_gpu or start.on_gpu or names_one) and wait_for_gpu() and gpu_available()

    def unseeded(self, start: Snapshot) -> dict[str, Source]:
        sources = ((origin, source) for origin, source in start.reach.sources if source.seed and not source.is_seeded)
        own = {origin.path: source for origin, source in sources if not origin.is_argument}
        return own | global_sources()

    def stage(self, conditions: Conditions, undo: ExitStack | None = None) -> list[Band]:
        """Put the state in place and move the arrays into copies. `undo` is told how to move them back."""
        if conditions.start is None:
            return []
        parts = [(conditions.start, conditions.restored), *filter(None, [conditions.overlay])]
        for state, chosen in parts:
            state.restore(chosen)
        guard_for = conditions.chooser(conditions.guard, ZERO)
        bands: list[Band] = []
        moves: list[tuple[Any, Any]] = []
        for state, chosen in parts:
            for region in state.regions:
                if chosen(region.origin) and region.movable and (region.origin.is_argument or conditions.guard_all):
                    shift = max(layout.dtype.itemsize for layout in region.layouts) * conditions.shift
                    raw, around = region.move(guard_for(f"`{region.origin.path}`"), shift)
                    bands += around
                    moves += region.arrays_on(raw)
        holders = [holder for state, _ in parts for holder in state.reach.array_holders]
        if undo is not None:
            undo.callback(lambda: rebind(holders, {identity(new): old for old, new in moves}))
        rebind(holders, {identity(old): new for old, new in moves})
        wait_for_gpu()
        return bands

    def run(self, conditions: Conditions, follow: Follower | None = None) -> Outcome:
        follow = follow or self.user.each_line
        imports = conditions.start.reach.imports if conditions.start else {}
        effects, hooks = Effects(), list[LineHook]()
        draws = None if conditions.draws_apart is None else Draws(self.user, conditions.draws_apart)
        with ExitStack() as undo:
            self.current_run = effects
            undo.callback(setattr, self, "current_run", None)
            bands = self.stage(conditions, undo)
            with Patches(imports) as scheduling:  # lasts until the output is copied: a late task must stay late
                self.threads = None
                if conditions.threads is not None:
                    self.threads = Threads(
                        conditions.threads, self.call_seconds, lambda own: follow(hooks + own), draws
                    )
                    self.threads.install(scheduling, self.user)
                with Patches(imports) as patches:
                    allocations = self._install(conditions, patches, effects, hooks)
                    output = self._call(effects, follow(hooks))
                if self.threads is not None:
                    turns = self.threads.turns
                    effects.tasks, effects.unfinished_tasks = len(turns.tasks), turns.unfinished
                    effects.unscheduled_threads = self.threads.unscheduled_threads
                wait_for_gpu()
                outcome = Outcome.of(output) if self.raised is None else Outcome.of_error(self.raised)
            effects.shared_generators = draws.shared() if draws else {}
            effects.guarded = list(dict.fromkeys(band.buffer for band in bands))
            effects.overwritten = memory.overwritten(bands)
            if allocations is not None:
                effects.buffers = list(allocations.buffers)
                effects.overwritten += allocations.overwritten()
        outcome.effects = effects
        return outcome

    def _install(self, given: Conditions, patches: Patches, seen: Effects, hooks: list[LineHook]) -> Allocations | None:
        if given.seed is not None and given.start is not None:
            sources = self.unseeded(given.start)
            seen.entropy_lines = entropy.pin(patches, self.user, sources, given.chooser(given.seed, 0))
        if given.clock is not None:
            seen.clock_lines = entropy.hold_clock(patches, self.user, given.clock)
        if given.note_seeds:
            seen.seeds = entropy.note_seeds(patches)
        if given.streams is not None and self.gpu:
            streams = Streams(given.streams, self.call_seconds, seen)
            streams.install(patches)
            hooks.append(streams.step)
        if given.fill is None:
            return None
        patches.enter_context(np.errstate(all="ignore"))  # sound code may compute with filler and discard it
        allocations = Allocations(self.user, given.chooser(given.fill, ZERO), given.chooser(given.guard, ZERO))
        allocations.install(patches, gpu=self.gpu, guard_all=given.guard_all, disposable=self.disposable)
        return allocations

    def _call(self, effects: Effects, following: AbstractContextManager[Any]) -> Any:
        call, output, self.raised = self.call, None, None
        started, elsewhere = time.perf_counter(), time.process_time() - time.thread_time()
        try:
            with following:
                output = call()
        except Exception as error:
            self.raised = error
        effects.seconds = time.perf_counter() - started
        effects.other_threads_seconds = time.process_time() - time.thread_time() - elsewhere
        return output


def _parameter_names(call: Call) -> list[str]:
    try:
        parameters = list(inspect.signature(call.fn).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [names[index] if index < len(names) else f"args[{index}]" for index in range(len(call.args))]


def _wait_for_stragglers(before: set[threading.Thread]) -> None:
    """A thread that the function did not join could write to an array after it is put back."""
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    for thread in set(threading.enumerate()) - before:
        if not thread.name.startswith(("ThreadPoolExecutor", "workbench")) and thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))
