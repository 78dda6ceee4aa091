"""Runs one piece of work at a time on a thread, so that the kernel stays free to take clicks."""

from __future__ import annotations

import atexit
import contextvars
import sys
import threading
from collections.abc import Callable
from typing import ClassVar

from workbench.core.devices import gpu_available
from workbench.core.errors import WorkbenchError

_EXIT_SECONDS = 5


class TaskThread:
    _busy: ClassVar[set[TaskThread]] = set()
    _registry_lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.had_company = False
        """Whether another widget worked at some time during the latest work."""
        self._alone = False
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return self in self._busy

    def reserve(self, *, alone: bool) -> None:
        """Claim the next `start`. `alone` is for work that watches or patches the whole process."""
        with self._registry_lock:
            if self._busy and (alone or any(other._alone for other in self._busy)):
                raise WorkbenchError(
                    "Another widget is running, and diagnosing or capturing needs the process to itself. "
                    "Stop that widget, or wait for it."
                )
            self._alone, self.had_company = alone, bool(self._busy)
            for other in self._busy:
                other.had_company = True
            self.stop.clear()
            self._busy.add(self)

    def start(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Do `work` on the caller's GPU and in its context variables, become free, and call `then`."""
        device = _current_device()

        def run() -> None:
            try:
                if device:
                    sys.modules["cupy"].cuda.Device(device).use()
                work()
            finally:
                with self._registry_lock:
                    self._busy.discard(self)
                then()

        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(run,), name="workbench", daemon=True)
        self._thread.start()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the work has ended."""
        thread = self._thread
        if thread is not None and thread is not threading.current_thread():
            thread.join(timeout)
        return not self.busy


def _current_device() -> int:
    cupy = sys.modules.get("cupy")
    return int(cupy.cuda.runtime.getDevice()) if cupy is not None and gpu_available() else 0


@atexit.register
def _stop_all() -> None:
    """A thread that is still inside CUDA when the interpreter ends can crash it."""
    workers = list(TaskThread._busy)
    for worker in workers:
        worker.stop.set()
    for worker in workers:
        worker.wait(_EXIT_SECONDS)
