"""Runs tasks on a function in a child process, and notices when that crashes or hangs. `child_main` is its side."""

from __future__ import annotations

import enum
import logging
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.execution.targets.target import CannotRun

_LOG = logging.getLogger(__name__)

IN_CHILD = "WORKBENCH_DIAGNOSIS_CHILD"

_START = "import sys; sys.path[:] = sys.argv[1:]; from workbench.execution.children.child_main import serve; serve()"
_POLL_SECONDS = 0.05


def refuse_in_a_child(verb: str) -> None:
    if IN_CHILD in os.environ:
        raise WorkbenchError(
            f"{verb} was called while a child process imported the function's module. "
            'Put the call under `if __name__ == "__main__":`.'
        )


class Reply(enum.Enum):
    READY = enum.auto()
    """It has loaded the function."""
    ALIVE = enum.auto()
    DOING = enum.auto()
    """What the task is about to try. A crash is put down to the last of these."""
    ITEM = enum.auto()
    DONE = enum.auto()
    RAISED = enum.auto()
    DYING = enum.auto()
    """The error that ends the process."""
    ENDED = enum.auto()


class ChildSetup(NamedTuple):
    """What a child loads before its first task."""

    function: Path
    """Written by `serialization.dump`."""
    as_imported: bool
    steps: Sequence[Callable[[], object]]
    """Called before the function is loaded."""
    make_runner: Callable[..., Any]
    """Takes the function, and a callback to say what is being tried. Gives a context whose value each task gets
    first; that value's `current_run` is None between runs."""


class ChildFailed(CannotRun):
    def __init__(self, how: str, doing: Any, *, lacked_time: bool = False) -> None:
        super().__init__(f"The child process {how}{f', with {doing}' if doing else ''}.")
        self.how, self.doing, self.lacked_time = how, doing, lacked_time


class StillStarting(CannotRun):
    """It may be asked again later."""

    lacked_time = True


class ChildProcess:
    """Tell it what to import ahead, then send a ChildSetup, and then submit tasks.

    It removes `folder` if its parent is killed. `check` is called while waiting, and raises to give up.
    """

    def __init__(
        self, folder: Path, wrapper: Sequence[str], environment: Mapping[str, str], check: Callable[[], None]
    ) -> None:
        self._check = check
        self._inbox: queue.SimpleQueue[tuple[Reply, Any]] = queue.SimpleQueue()
        self.is_ready = self._has_run = False
        self._process = subprocess.Popen(
            [*wrapper, sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **environment, IN_CHILD: str(folder)},
            start_new_session=True,
        )
        _LOG.debug("Started the child %d under %s", self._process.pid, wrapper[0] if wrapper else "no tool")
        self._reader = threading.Thread(target=self._listen, name="workbench-child", daemon=True)
        self._reader.start()

    def send(self, message: Any) -> None:
        """A full pipe would block until the child has started, so keep what is sent by then below 64 kB."""
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # it has died, which `results` will report
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def import_ahead(self, modules: Iterable[str]) -> None:
        self.send(zlib.compress(" ".join(modules).encode()))

    def submit(self, task: Callable[..., Iterator[Any]], *arguments: Any) -> None:
        self.send((task, arguments))

    def wait_until_ready(self, deadline: float = math.inf) -> None:
        while not self.is_ready:
            self._receive(None)
            if not self.is_ready and self._inbox.empty() and monotonic() > deadline:
                raise StillStarting("A child process was still importing libraries.")

    def results(self, patience: float, start_up_deadline: float) -> Iterator[Any]:
        """What the task yields. A run may take `patience` seconds; the first, which may compile, to the deadline."""
        doing, heard = None, monotonic()
        while True:
            match self._receive(doing):
                case None:
                    is_starting = not self._has_run and monotonic() < start_up_deadline
                    if (silence := monotonic() - heard) > patience and not is_starting:
                        self.close()
                        ending = "was ended as hung" if self._has_run else "had not finished its first call"
                        how = f"gave no sign for {silence:.0f} s and {ending}"
                        raise ChildFailed(how, doing, lacked_time=not self._has_run)
                    continue
                case Reply.DOING, content:
                    doing, self._has_run = content, self._has_run or content is not None  # plain runs come first
                case Reply.ITEM, content:
                    self._has_run = True
                    yield content
                case Reply.DONE, _:
                    return
                case Reply.RAISED, content:
                    raise content
            heard = monotonic()

    def finish(self, seconds: float) -> None:
        """Let it end by itself, so that a tool around it can complete its report."""
        self.send(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    @property
    def is_closed(self) -> bool:
        return self._process.stdin is None or self._process.stdin.closed

    def close(self) -> None:
        process = self._process
        if process.stdin is None or process.stdout is None or process.stdin.closed:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # it leads a group of its own
        process.kill()
        process.wait()
        with suppress(OSError):
            process.stdin.close()
        self._reader.join(1)
        if not self._reader.is_alive():
            process.stdout.close()

    def _receive(self, doing: Any) -> tuple[Reply, Any] | None:
        """The next message, or None after a short wait."""
        try:
            reply, content = self._inbox.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            self._check()
            return None
        self.is_ready |= reply is Reply.READY
        if reply in (Reply.ALIVE, Reply.DOING):
            self._check()
        if reply in (Reply.DYING, Reply.ENDED):
            self._inbox.put((reply, content))
            cause = content or self._ending()
            _LOG.debug("The child %d ended: %s", self._process.pid, cause)
            self.close()
            raise ChildFailed(f"crashed ({cause})", doing)
        return reply, content

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with suppress(Exception):  # the pipe's end, or a message cut off by it
            while True:
                self._inbox.put(pickle.load(self._process.stdout))
        self._inbox.put((Reply.ENDED, None))

    def _ending(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode
        return {-int(number): number.name for number in signal.Signals}.get(status, f"exit status {status}")
