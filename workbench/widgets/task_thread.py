"""Runs one piece of work at a time on a thread, so that the kernel stays free to take clicks."""

from __future__ import annotations

import atexit
import contextvars
import ctypes
import sys
import threading
from collections.abc import Callable
from typing import ClassVar

from workbench.core.devices import gpu_available
from workbench.core.errors import WorkbenchError

_EXIT_SECONDS = 5
_GRACE_SECONDS = 1.0


class AnotherIsRunning(WorkbenchError):
    pass


class TaskThread:
    _busy: ClassVar[set[TaskThread]] = set()
    _registry_lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.had_company = False
        """Whether another widget worked at some time during the latest work."""
        self._alone = False
        self._thread: threading.Thread | None = None
        self._interruptible = False
        self._timer: threading.Timer | None = None
        self._interrupt_lock = threading.Lock()

    @property
    def busy(self) -> bool:
        return self in self._busy

    def reserve(self, *, alone: bool) -> None:
        """Claim the next `start`. `alone` is for work that uses, watches or patches the whole process's state."""
        with self._registry_lock:
            if self._busy and (alone or any(other._alone for other in self._busy)):
                raise AnotherIsRunning(
                    "Another widget is running, and the two could change each other's results. "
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

    def allow_interrupt(self, allowed: bool) -> None:
        """Called by the work itself."""
        with self._interrupt_lock:
            self._interruptible = allowed
            timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
            timer.join()
        if allowed and self.stop.is_set():
            self.request_stop()

    def request_stop(self) -> None:
        """Work that allows it, and does not end soon, gets a KeyboardInterrupt, as the main thread does on Ctrl-C."""
        self.stop.set()
        with self._interrupt_lock:
            if self._interruptible and self._timer is None:
                self._timer = threading.Timer(_GRACE_SECONDS, self._interrupt)
                self._timer.start()

    def _interrupt(self) -> None:
        with self._interrupt_lock:
            if self._interruptible and self._thread is not None and self._thread.ident is not None:
                thread, error = ctypes.c_ulong(self._thread.ident), ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)

    @classmethod
    def stop_all(cls) -> list[TaskThread]:
        workers = list(cls._busy)
        for worker in workers:
            worker.request_stop()
        return workers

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
    for worker in TaskThread.stop_all():
        worker.wait(_EXIT_SECONDS)
