"""Runs tasks on a function in a child process, and notices when that crashes or hangs. `child_main` is its side."""

from __future__ import annotations

import enum
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from workbench.core.processes import end_with_its_children
from workbench.targets.target import CannotRun

IN_CHILD = "WORKBENCH_DIAGNOSIS_CHILD"

_START = "import sys; sys.path[:] = sys.argv[1:]; from workbench.targets.child_main import serve; serve()"
_POLL_SECONDS = 0.05


class Reply(enum.Enum):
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
    host: Callable[..., Any]
    """Takes the function, and a callback to say what is being tried. Gives a context whose value each task gets
    first; that value's `current_run` is None between runs."""


class ChildFailed(CannotRun):
    def __init__(self, how: str, doing: Any) -> None:
        super().__init__(f"The child process {how}{f', with {doing}' if doing else ''}.")
        self.how, self.doing = how, doing


class ChildProcess:
    """`check` is called while waiting, and raises to give up."""

    def __init__(self, wrapper: Sequence[str], environment: Mapping[str, str], check: Callable[[], None]) -> None:
        self._check = check
        self._inbox: queue.SimpleQueue[tuple[Reply, Any]] = queue.SimpleQueue()
        self._started, self._has_run = monotonic(), False
        self._process = subprocess.Popen(
            [*wrapper, sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **environment, IN_CHILD: "1"},
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._listen, name="workbench-child", daemon=True)
        self._reader.start()

    def send(self, message: Any) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # it has died, which `results` will report
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def submit(self, task: Callable[..., Iterator[Any]], *arguments: Any) -> None:
        self.send((task, arguments))

    def results(self, patience: float, start_up: float) -> Iterator[Any]:
        """What the task yields. The child may be silent for `patience` seconds, and for `start_up` from its birth."""
        doing, heard = None, monotonic()
        while True:
            try:
                reply, content = self._inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._check()
                is_starting = not self._has_run and monotonic() - self._started < start_up
                if (silence := monotonic() - heard) > patience and not is_starting:
                    self.close()
                    raise ChildFailed(f"gave no sign for {silence:.0f} s and was ended as hung", doing) from None
                continue
            heard = monotonic()
            match reply:
                case Reply.ALIVE | Reply.DOING:
                    doing = content if reply is Reply.DOING else doing
                    self._check()
                case Reply.ITEM:
                    self._has_run = True
                    yield content
                case Reply.DONE:
                    return
                case Reply.RAISED:
                    raise content
                case Reply.DYING | Reply.ENDED:
                    self._inbox.put((reply, content))
                    cause = content or self._ending()
                    self.close()
                    raise ChildFailed(f"crashed ({cause})", doing)

    def finish(self, seconds: float) -> None:
        """Let it end by itself, so that a tool around it can complete its report."""
        self.send(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def close(self) -> None:
        process = self._process
        if process.stdin is None or process.stdout is None or process.stdin.closed:
            return
        end_with_its_children(process)
        with suppress(OSError):
            process.stdin.close()
        self._reader.join(1)
        if not self._reader.is_alive():
            process.stdout.close()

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
