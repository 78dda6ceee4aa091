"""Records one process: it counts the steps, and turns values into rows."""

from __future__ import annotations

import atexit
import functools
import multiprocessing
import os
import statistics
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from itertools import pairwise
from pathlib import Path
from types import FrameType
from typing import Any

from workbench.core import devices
from workbench.core.after_import import once_imported
from workbench.core.arrays import is_cupy, on_device
from workbench.core.bits import has_format
from workbench.core.errors import WorkbenchError, brief
from workbench.core.fingerprints.fingerprint import HOST, WITH_SKETCH, Memory, of_digest
from workbench.core.fingerprints.taking import fingerprints, memory_of
from workbench.core.privacy import described
from workbench.core.usercode import UserCode, frames_of_the_call
from workbench.core.values.nested import children
from workbench.core.values.outputs import MAX_DEPTH, flatten
from workbench.execution.recorder import surroundings
from workbench.execution.recorder.generators import Generators
from workbench.execution.recorder.journal import Journal, Total
from workbench.execution.recorder.probing import Probing, end_the_job
from workbench.formats.runs.layout import Kind, Level, Site, Window
from workbench.formats.runs.writing import DIGEST, IDLE_GENERATOR, NORM, SIZE_OF, SKETCH, SLOT_OF, USED_GENERATOR, Row

_SKETCHED_FIRST_STEPS, _SKETCHED_EVERY = 128, 32

_TIMED_STEPS = 1000

_active: list[Recorder] = []


class Recorder(ExitStack):
    """What `record` gives. Code without PyTorch's modules and optimizers tells it what to record."""

    def __init__(
        self, folder: Path, level: Level, window: Window, user: UserCode | None = None, probing: Probing | None = None
    ) -> None:
        super().__init__()
        self.probing = probing or Probing()
        self.folder, self.level, self.window, self.user = folder, level, window, user or UserCode()
        self.worker = -1
        self._go_to_step(0)
        self.facts: dict[str, object] = {}
        """Settings that only show while the job computes, such as autocast."""
        self.generators = Generators()
        self._sites: list[Site] = []
        self._site_numbers: dict[Site, int] = {}
        self._added_since_the_optimizer: list[Row] = []
        self._torch: Any = None
        self._is_closed = self._optimizer_ended_step = self.began_after_window = False
        self._begin_process()

    def add(self, name: str, value: Any) -> None:
        """Record `value` under `name` in the current step: an array, or anything else that `repeat` can compare."""
        if not isinstance(name, str):
            raise WorkbenchError(f"name={brief(name)} is not allowed: write add('velocity', array).")
        if self._is_closed:
            raise WorkbenchError("This recording has ended. Call add and step within the `with` block.")
        self.add_at(Site(Kind.ADDED, name, **place_of(self.own_frame(sys._getframe(1)))), value)

    def step(self) -> None:
        """End the current step. The step of a PyTorch optimizer does so by itself."""
        if self._is_closed:
            raise WorkbenchError("This recording has ended. Call add and step within the `with` block.")
        if self._optimizer_ended_step:
            self.guarded(self._write_added)(1)
        else:
            self.guarded(self.end_step)()

    def __enter__(self) -> Recorder:
        _active.append(self)
        self.callback(_active.clear)
        self.push(lambda _, error, __: self._finish(error))
        self.assign(os, "_exit", functools.partial(self._exit, os._exit))  # as a forked process ends
        self.callback(once_imported({"torch": lambda _: self._watch_torch()}))
        return self

    # What follows is for the workbench's own use.

    def last_until_exit(self) -> None:
        """Begin to record, and end when Python does. Python tells its exit handlers of no exit code."""
        exits: list[BaseException] = []

        def exit(original: Callable[..., Any], code: Any = None) -> None:
            exits.append(SystemExit(code))
            original(code)

        def end() -> None:
            error = getattr(sys, "last_value", None) or (exits[-1] if exits else None)
            self.__exit__(None if error is None else type(error), error, None)

        self.__enter__().assign(sys, "exit", functools.partial(exit, sys.exit))
        atexit.register(end)

    def add_result(self, name: str, value: Any) -> None:
        """As `add`, for a value that no line of the user's has named."""
        self.add_at(Site(Kind.ADDED, name), value)

    def add_at(self, site: Site, value: Any) -> None:
        """Record each array in `value`, under the site's name and its path."""
        self.guarded(self._add)(site, value)

    def fail(self, error: Exception) -> None:
        self._journal.fail(error)

    def guarded(self, function: Callable[..., Any], within: Callable[[], Any] = nullcontext) -> Callable[..., Any]:
        """Give a function whose failure ends the recording, and not the job. It runs `within` such a context."""

        def call(*args: Any) -> Any:
            if not self.is_recording:
                return None
            try:
                with within():
                    return function(*args)
            except Exception as error:
                self.fail(error)
                return None

        return call

    def assign(self, owner: Any, name: str, value: Any) -> None:
        """Replace an attribute until the recording ends."""
        self.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, value)

    def own_frame(self, frame: FrameType | None) -> FrameType | None:
        """Give the innermost frame of the user's code, from `frame` outwards."""
        return next(filter(self.user.owns_frame, frames_of_the_call(frame)), None)

    def number_of(self, site: Site) -> int:
        if (number := self._site_numbers.get(site)) is None:
            with self._lock:
                number = self._site_numbers[site] = len(self._sites)
                self._sites.append(site)
        return number

    def dtype_at(self, site: int) -> str:
        return self._sites[site].dtype

    def kept_of_many(self) -> int:
        """Of a model's many parameters, most steps keep only the sketch of the total."""
        step = self.step_number
        is_sketched = self.level_now is not Level.STEP or step < _SKETCHED_FIRST_STEPS or step % _SKETCHED_EVERY == 0
        return SKETCH if is_sketched else NORM

    def rows_of(self, sites: Sequence[int], arrays: Sequence[Memory], kept: int = SKETCH) -> list[Row]:
        """Start on their fingerprints."""
        step = self.step_number
        return [
            (step, site, size, buffer, offset, kept if fmt.name in WITH_SKETCH else DIGEST, None, None, None)
            for site, (_, fmt, size, _, _, _, _), (buffer, offset) in zip(
                sites, arrays, fingerprints(arrays), strict=True
            )
        ]

    def total_of(self, site: Site, rows: Sequence[Row]) -> Total:
        size, parts = sum(map(SIZE_OF, rows)), list(map(SLOT_OF, rows))
        return Total(self.step_number, self.number_of(site._replace(is_total=True)), size, parts)

    def note_unread(self, what: str) -> None:
        """Say that something could not be fingerprinted, so that no comparison calls the runs equal."""
        if what not in self._unread:
            self._unread.add(what)
            self._journal.add_entry("unread", what=what)

    def note_work(self) -> None:
        """Hear that the model has computed something since the optimizer's step."""
        self._write_added()

    def note_model_call(self) -> None:
        self.note_work()
        if self.probing.is_over_at_a_call(self.folder):
            end_the_job()

    def reopen_step(self) -> bool:
        """Go back into the step that an optimizer has just ended, for a second optimizer of the same step."""
        if is_reopened := self._optimizer_ended_step:
            self._go_to_step(self.step_number - 1)
            self._write_added(1)
        return is_reopened

    def end_step(self, *, by_optimizer: bool = False, was_reopened: bool = False) -> None:
        self._write_added()
        if not was_reopened:
            self._add_generators()
        if self.step_number == 0:
            self._describe()
        self._go_to_step(self.step_number + 1)
        self._optimizer_ended_step = by_optimizer
        if self._torch is not None:
            self._torch.follow_level()
        self._step_ends.append(time.perf_counter())
        if self.probing.is_over(self.step_number, self.folder):
            end_the_job()

    def _go_to_step(self, number: int) -> None:
        self.step_number: int = number
        self.level_now = self.level if self.window.has(number) else Level.STEP

    def _add(self, site: Site, value: Any) -> None:
        try:
            found = list(self._arrays_in(value, site.name))
        except WorkbenchError as error:
            self.note_unread(f"`{site.name}` ({described(error)})")
            return
        sites, arrays = [], [array for _, array, _ in found]
        for path, array, shape in found:
            inner_shape = " ".join(map(str, shape[1:]))
            sites.append(self.number_of(site._replace(name=path, dtype=array.format.name, inner_shape=inner_shape)))
        rows = self.rows_of(sites, arrays)
        if self._optimizer_ended_step and site.kind is Kind.ADDED:
            self._added_since_the_optimizer += rows
        else:
            self.write(rows)
        if any(array.device != HOST for array in arrays) and "device" not in self.facts:
            self.facts["device"] = devices.current_gpu_name()

    def _write_added(self, steps_back: int = 0) -> None:
        """What is added after an optimizer's step belongs to that step if `step` follows, and else to the next."""
        self._optimizer_ended_step, rows, self._added_since_the_optimizer = False, self._added_since_the_optimizer, []
        self.write([(row[0] - steps_back, *row[1:]) for row in rows])

    def _arrays_in(self, value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Memory, Sequence[int]]]:
        """CuPy's and PyTorch's arrays are read on their own stream. For any other, we must wait for the GPU."""
        if is_cupy(value) and has_format(value.dtype) and value.ndim < 8:
            yield path, memory_of(value), value.shape
        elif self._torch is not None and (memory := self._torch.memory_if_tensor(value)):
            yield path, memory, value.shape
        elif depth < MAX_DEPTH and (items := children(value)) and not isinstance(items[0][1], int | float | str):
            for step, item in items:
                yield from self._arrays_in(item, path + step, depth + 1)
        else:
            for leaf in flatten(value):
                bits = leaf.copy().bits if on_device(leaf.bits) else leaf.bits  # its library may reuse the memory
                yield path + leaf.path, memory_of(bits, leaf.format), leaf.shape

    def _add_generators(self) -> None:
        rows = []
        for state, was_drawn_from in self.generators.since_last_time():
            site = self.number_of(Site(Kind.GENERATOR, state.name))
            kept = USED_GENERATOR if was_drawn_from else IDLE_GENERATOR
            rows.append((self.step_number, site, 1, *of_digest(state.digest), kept, None, None, None))
        self.write(rows)

    def _describe(self) -> None:
        found = surroundings.settings() | (self._torch.settings() if self._torch else {}) | self.facts
        self._journal.add_entry("settings", settings=found)
        self._identify()

    def _identify(self) -> None:
        """A spawned process may learn its rank only after its start, and from no variable."""
        rank, _ = surroundings.rank_and_ranks()
        order = [*vars(multiprocessing.current_process())["_identity"]]
        self._journal.add_entry("process", rank=rank, worker=self.worker, order=order, started=self._started)

    def _watch_torch(self) -> None:
        def start() -> None:
            from workbench.execution.recorder.torch_watcher import TorchWatcher

            self._torch = TorchWatcher(self)

        self.guarded(start)()

    def _begin_process(self) -> None:
        self._started, self._lock = time.time(), threading.Lock()
        self._unread: set[str] = set()
        self._step_ends: deque[float] = deque(maxlen=_TIMED_STEPS)
        self._added_since_the_optimizer = []
        self._journal = Journal(self.folder, self._sites, surroundings.rank_and_ranks()[1], self._identify, self._stop)
        self.write, self.write_further = self._journal.add, self._journal.add_further
        self.is_recording = not self._is_closed

    def _stop(self) -> None:
        self.is_recording = False

    def _after_fork(self) -> None:
        self._begin_process()
        self.began_after_window = self.window.stop is not None and self.step_number >= self.window.stop
        self._go_to_step(0)
        self._optimizer_ended_step = False
        with suppress(Exception):
            list(self.generators.since_last_time())

    def _finish(self, error: BaseException | None) -> None:
        if self._journal.has_rows and not self._is_closed:
            self.guarded(self._write_added)()
            if self._torch is not None and self.worker < 0:
                self._torch.add_final_state()
            self.guarded(self._add_generators)()
            self.guarded(self._describe)()
            times = [end - start for start, end in pairwise(self._step_ends)]
            seconds = statistics.median(times) if times else None
            self._journal.close(steps=self.step_number, error=_in_words(error), step_seconds=seconds)
        self._is_closed, self.is_recording = True, False

    def _exit(self, exit: Callable[[int], Any], status: int) -> None:
        try:
            self._finish(SystemExit(status))
        finally:
            exit(status)


def _in_words(error: BaseException | None) -> str | None:
    """Its message is left out, since that may hold the user's values."""
    if not isinstance(error, SystemExit):
        return None if error is None else type(error).__name__
    return f"exit code {error.code if isinstance(error.code, int) else 1}" if error.code else None


def require_unrecorded() -> None:
    if _active:
        raise WorkbenchError(f"This process is already being recorded, into {_active[0].folder.name}. End that first.")


def place_of(frame: FrameType | None) -> dict[str, Any]:
    """Give the fields of a Site that name a line."""
    if frame is None:
        return {}
    return {"file": frame.f_code.co_filename, "line": frame.f_lineno, "function": frame.f_code.co_name}


def _after_fork() -> None:
    for recorder in _active:
        recorder._after_fork()


os.register_at_fork(after_in_child=_after_fork)
