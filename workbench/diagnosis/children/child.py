"""The parent's side: starts children, gives them tasks, and notices when one crashes or hangs."""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from workbench.core.privacy import scrub
from workbench.core.processes import end_with_its_children
from workbench.diagnosis.children import parcel
from workbench.diagnosis.children.settings import Settings
from workbench.diagnosis.children.worker import Order
from workbench.diagnosis.evidence import CannotRun, Knowledge, OutOfTime
from workbench.diagnosis.subject import Subject

IN_CHILD = "WORKBENCH_DIAGNOSIS_CHILD"

_START = "import sys; sys.path[:] = sys.argv[1:]; from workbench.diagnosis.children.worker import serve; serve()"
_POLL_SECONDS = 0.05
_LEAST_PATIENCE_SECONDS = 5.0
_START_UP_SHARE = 0.55  # importing PyTorch alone can take ten seconds


class ChildFailed(CannotRun):
    def __init__(self, how: str, label: str) -> None:
        super().__init__(f"The child process {how}{f', with {label}' if label else ''}.")
        self.how, self.label = how, label


class Child:
    """`check` is called while waiting. It raises OutOfTime to give up."""

    def __init__(
        self, wrapper: Sequence[str], environment: dict[str, str], log: Path, check: Callable[[], None]
    ) -> None:
        command = [*wrapper, sys.executable, "-c", _START, *(str(entry) for entry in sys.path)]
        self._log, self._check = log, check
        self._inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._started, self._has_run = monotonic(), False
        with log.open("wb") as errors:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=errors, env=environment, start_new_session=True
            )
        self._reader = threading.Thread(target=self._listen, name="workbench-child", daemon=True)
        self._reader.start()

    def send(self, message: Any) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # it has died, which `results` will report
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def submit(self, task: Callable[..., Iterator[Any]], *arguments: Any) -> None:
        """Have the child run `task(bench, *arguments)`."""
        self.send((task, arguments))

    def results(self, patience: float, start_up: float) -> Iterator[Any]:
        """What the task yields. The child may be silent for `patience` seconds, and for `start_up` from its birth."""
        label, heard = "", monotonic()
        while True:
            try:
                kind, content = self._inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._check()
                is_starting = not self._has_run and monotonic() - self._started < start_up
                if (silence := monotonic() - heard) > patience and not is_starting:
                    self.close()
                    raise ChildFailed(f"gave no sign for {silence:.0f} s and was ended as hung", label) from None
                continue
            heard = monotonic()
            if kind in ("running", "alive"):
                label = label if content is None else content
                self._check()
            elif kind == "ended":
                self._inbox.put((kind, content))
                raise ChildFailed(f"crashed ({self._last_words()})", label)
            elif kind == "item":
                self._has_run = True
                yield content
            elif kind == "refused":
                raise content
            else:
                return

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
        self._inbox.put(("ended", None))

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.close()
        if (status := self._process.returncode) < 0:
            return {int(number): number.name for number in signal.Signals}.get(-status, f"signal {-status}")
        lines = self._log.read_bytes()[-4000:].decode(errors="replace").splitlines()
        errors = [line for line in lines if "Error" in line and not line.startswith(" ")]
        return (
            scrub(errors[-1].removeprefix("workbench.core.errors.").partition(", and the CUDA")[0][:160])
            if errors
            else f"exit status {status}"
        )


class Children(ExitStack):
    """The child processes of one diagnosis. None outlives it, and no file does."""

    def __init__(self, subject: Subject, knowledge: Knowledge, check: Callable[[], None], budget: float) -> None:
        super().__init__()
        self.knowledge, self.check, self._budget = knowledge, check, budget
        self.memo: dict[str, Any] = {}
        """What one experiment on children leaves for another."""
        self.why_not: str | None = None
        self._running: dict[str, Child] = {}
        reach = subject.reach()
        self.has_raw_kernels = reach.has_raw_kernels
        self._with_torch = any(name.partition(".")[0] == "torch" for name in reach.modules)
        self._file_names = {file: subject.user.shown_path(file) for file in reach.files}
        self._subject = subject

    def pack(self) -> None:
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="workbench-")))
            parcel.pack(self._subject, self.folder / "parcel")
        except (CannotRun, OSError) as error:
            self.why_not = str(error) if isinstance(error, CannotRun) else f"No file can be written ({error.strerror})."

    def get(self, name: str, *, hash_seed: int = 1, wrapper: Sequence[str] = (), **options: bool) -> Child:
        """The child of this name, started now if need be. `options` are those of an Order."""
        if name in self._running:
            return self._running[name]
        if self.why_not:
            raise CannotRun(self.why_not)
        settings = Settings.here(gpu=self.knowledge.observation.gpu, with_torch=self._with_torch)
        changes = {"PYTHONHASHSEED": str(hash_seed), IN_CHILD: "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        try:
            child = Child(wrapper, os.environ | changes, self.folder / f"{name}.log", self.check)
        except OSError as error:
            raise CannotRun(f"No child process could be started ({error.strerror}).") from error
        self.callback(child.close)
        child.send(Order(self.folder / "parcel", settings, self._file_names, **options))
        return self._running.setdefault(name, child)

    def results(self, child: Child, slowdown: float = 1.0) -> Iterator[Any]:
        seen = self.knowledge.observation
        patience = (_LEAST_PATIENCE_SECONDS + 3 * seen.first_seconds + 20 * seen.seconds) * slowdown
        try:
            yield from child.results(patience, self._budget * _START_UP_SHARE)
        except OutOfTime:
            child.close()
            raise

    def give_up(self, reason: str) -> None:
        """End them all, and start no more."""
        self.why_not = reason
        for name in list(self._running):
            self.dismiss(name)

    def dismiss(self, name: str) -> None:
        if name in self._running:
            self._running.pop(name).close()
