"""The process that makes a workspace's runs. It forks for each, since namespaces and filters cannot be left again.

It reads requests from stdin and writes reports to stdout. Any input during a run, or the end of its input, ends that
run, so a program never outlives the workbench.
"""

from __future__ import annotations

import os
import pickle
import select
import signal
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from time import monotonic

from workbench.execution.isolation import process_tree
from workbench.execution.isolation.messages import Method, MethodUnsuitable, RunFailed, RunReport, RunRequest
from workbench.execution.isolation.mirror import Mirror
from workbench.execution.isolation.overlay import Overlay
from workbench.execution.isolation.streams import Streams
from workbench.execution.isolation.write_guard import WriteGuard, is_of_the_system
from workbench.execution.isolation.written_files import WrittenFiles

PATIENCE_SECONDS = 5.0
"""For processes that outlive the program, and do next to nothing."""

_BUSY_SHARE = 0.1
_GRACE_SECONDS = 1.0
_POLL_MILLISECONDS = 20
_PROBE_BYTES = 1 << 18
_INPUT = 0


def serve(scratch: str) -> None:
    try:
        with suppress(EOFError):
            while request := pickle.load(sys.stdin.buffer):
                if not (child := os.fork()):
                    _report_and_exit(request)
                if os.waitpid(child, 0)[1]:
                    return
    finally:
        remove(Path(scratch))


def remove(folder: Path) -> None:
    """Also what its owner may not enter, such as an overlay's work folder."""
    with suppress(OSError), tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as trash:
        folder.rename(Path(trash, "folder"))


def _report_and_exit(request: RunRequest) -> None:
    report: RunReport | Exception
    try:
        report = _Run(request).make()
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        report = RunFailed(
            f"The run's output could not be kept whole: {error.strerror}{place}. "
            "Set TMPDIR to a folder with room for all that one run writes."
        )
    except Exception as error:
        report = error
    with suppress(OSError):
        pickle.dump(report, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    os._exit(0)


class _Run:
    def __init__(self, request: RunRequest) -> None:
        self._request = request
        self._view: Overlay | Mirror | None = None
        self._guard: WriteGuard | None = None
        self._status: int | None = None
        self._has_children = True
        self._earlier_shared_memory = set(process_tree.SHARED_MEMORY.glob("*") if request.early_end else ())

    def make(self) -> RunReport:
        request = self._request
        self._streams = Streams(request.scratch)
        written = WrittenFiles(self._isolate())
        self._wake_on_exits()
        self._start()
        try:
            self._wait(lambda: self._status is not None or self._is_far_enough())
            seconds = monotonic() - self._started
            if self._status is None:
                return self._end_early(seconds)
            cut_off = self._wait_for_stragglers()
        except BaseException:
            self._end_all()
            raise
        while self._streams.open and self._poll(is_ending=True):
            pass
        self._streams.join_ranks()
        with tempfile.TemporaryFile(dir=request.scratch) as probe:  # a full disk may have cut the program's files
            probe.write(bytes(_PROBE_BYTES))
        assert self._status is not None
        return RunReport(self._status, seconds, written.find(), cut_off)

    def _is_far_enough(self) -> bool:
        end, streams = self._request.early_end, self._streams
        if end is None or monotonic() - self._started < end.seconds:
            return False
        if all(streams.lines(name) < end.lines for name in end.streams):
            return False
        if end.bursts and not streams.has_printed_lately(end.bursts):
            return False
        if end.unless is not None and end.unless.exists():
            return False
        if process_tree.mapped_shared_memory() - self._earlier_shared_memory:  # it would outlast the job
            self._request = self._request._replace(early_end=None)
            return False
        return True

    def _end_early(self, seconds: float) -> RunReport:
        """What it says on being ended is no result, and its files may be half written."""
        sizes = self._streams.sizes()
        self._end_all()
        self._streams.cut_back(sizes)
        self._streams.join_ranks()
        return RunReport(0, seconds, {}, [], was_ended_early=True)

    def _isolate(self) -> dict[Path, Path]:
        """Returns the folders that receive the program's writes."""
        request, folders = self._request, self._request.folders
        if request.method is Method.IN_PLACE:
            os.chdir(folders.working)
            return {path: path for path in (folders.working, *folders.named)}
        in_shared_memory = {path: path for path in folders.named if is_of_the_system(path)}
        if request.method is Method.OVERLAY:
            self._view = Overlay(folders, request.changes, request.scratch)
        else:
            self._view = Mirror(folders, request.changes)
        return self._view.layers | in_shared_memory

    def _wake_on_exits(self) -> None:
        process_tree.adopt_orphans()
        self._exits, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def _start(self) -> None:
        with ThreadPoolExecutor(1) as thread:  # the guard would hold this thread's own writes too
            self._program = thread.submit(self._spawn).result()
        for end in self._streams.ends:
            os.close(end)

    def _spawn(self) -> int:
        words, environment = self._request.words, self._request.environment | self._streams.variables
        if self._view is not None and self._view.needs_guard:
            try:
                self._guard = WriteGuard()
            except OSError as error:
                if isinstance(self._view, Mirror):
                    raise MethodUnsuitable(f"writes beyond a copy cannot be stopped ({error.strerror})") from error
        if isinstance(self._view, Mirror):
            words, environment = self._view.redirected(words, environment)
        os.environ["PATH"] = environment.get("PATH", os.defpath)
        actions: list[tuple[int | str, ...]] = [(os.POSIX_SPAWN_OPEN, _INPUT, os.devnull, os.O_RDONLY, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate(self._streams.ends, 1)]
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self._started = monotonic()
        try:
            return os.posix_spawnp(
                words[0], words, environment, file_actions=actions, setpgroup=0, setsigdef=ignored_by_python
            )
        except OSError as error:
            program, advice = self._request.words[0], "Check the path; for a pipeline, run sh -c '...'."
            if program.endswith(".py") and os.path.isfile(program):
                advice = f"Write `python {program}`."
            elif os.sep not in program and os.path.isfile(program):
                advice = f"A program in this folder is written `./{program}`."
            raise RunFailed(f"Cannot start {program}: {error.strerror}. {advice}") from error

    def _wait(self, is_over: Callable[[], bool], *, is_ending: bool = False) -> None:
        timeout = self._request.timeout
        while self._has_children and not is_over():
            if not is_ending and timeout is not None and monotonic() - self._started > timeout:
                raise RunFailed(f"{self._request.words[0]} was still running after {timeout:g} s. Raise the timeout.")
            self._poll(is_ending=is_ending)

    def _poll(self, *, is_ending: bool) -> bool:
        """Serve whatever is waiting. Returns whether anything was."""
        poll = select.poll()
        guards = [] if self._guard is None or not self._has_children else [self._guard.descriptor]
        for descriptor in [self._exits, *self._streams.open, *guards, *([] if is_ending else [_INPUT])]:
            poll.register(descriptor, select.POLLIN)
        events = poll.poll(_POLL_MILLISECONDS)
        for descriptor, event in events:
            if descriptor == _INPUT:
                raise RunFailed("The run was stopped.")
            if descriptor == self._exits:
                os.read(descriptor, 1024)
            elif descriptor in self._streams.open:
                self._streams.copy(descriptor)
            elif event & select.POLLIN:
                self._answer_guard()
        self._streams.accept_pipes()
        self._reap()
        return bool(events)

    def _answer_guard(self) -> None:
        assert self._guard is not None
        assert self._view is not None
        try:
            self._guard.answer(self._view.check)
        except PermissionError as error:
            raise MethodUnsuitable(f"a write could not be checked ({error.strerror}: {error.filename})") from error

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._program:
                    self._status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            self._has_children = False

    def _wait_for_stragglers(self) -> list[str]:
        """Workers are waited for while they work. Returns the idle ones that were ended, but for daemons."""
        while self._has_children:
            before = {process.id: process.cpu_seconds for process in process_tree.descendants()}
            self._wait_for(PATIENCE_SECONDS)
            left = process_tree.descendants()
            worked = sum(process.cpu_seconds - before.get(process.id, 0.0) for process in left)
            if left and worked < _BUSY_SHARE * PATIENCE_SECONDS:
                can_print = bool(self._streams.open)
                self._end_all()
                return sorted({process.name for process in left if can_print or process.session == os.getsid(0)})
        return []

    def _wait_for(self, seconds: float, *, is_ending: bool = False) -> None:
        end = monotonic() + seconds
        self._wait(lambda: monotonic() > end, is_ending=is_ending)

    def _end_all(self) -> None:
        """A launcher such as torchrun first gets the chance to end its workers."""
        is_running = self._status is None
        process_tree.send(
            signal.SIGTERM, [-self._program] if is_running else [process.id for process in process_tree.descendants()]
        )
        with suppress(MethodUnsuitable, OSError):
            self._wait_for(_GRACE_SECONDS, is_ending=True)
        end = monotonic() + 10 * _GRACE_SECONDS  # one that is stuck in a driver does not die
        while self._has_children and monotonic() < end:
            process_tree.send(signal.SIGKILL, [-self._program, *(process.id for process in process_tree.descendants())])
            select.select([], [], [], _POLL_MILLISECONDS / 1000)
            self._reap()
