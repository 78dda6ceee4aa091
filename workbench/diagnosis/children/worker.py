"""The child's side: it loads the parcel, then carries out tasks on it until its parent goes away."""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from workbench.core.devices import context_is_alive
from workbench.diagnosis.bench import Bench
from workbench.diagnosis.children import parcel
from workbench.diagnosis.children.settings import Settings
from workbench.diagnosis.controls import usercode
from workbench.diagnosis.evidence import CannotRun
from workbench.diagnosis.subject import Subject

_HEARTBEAT_SECONDS = 0.5


class Order(NamedTuple):
    """What a child is to load."""

    parcel: Path
    settings: Settings
    file_names: dict[str, str]
    as_imported: bool = False
    without_pool: bool = False
    """Gives each CuPy array an allocation of its own, whose bounds compute-sanitizer can see."""


def serve() -> None:
    # The user's code may print and may read, so the two pipes are moved out of its way.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    order = pickle.load(requests)
    threading.Thread(target=_listen, args=(requests, inbox, order.parcel.parent), daemon=True).start()
    parent = _Parent(replies)
    subject = _load(order)
    threading.Thread(target=parent.beat, args=(subject,), daemon=True).start()
    with subject.kept_safe() as cold:
        bench = Bench(subject, cold, parent.announce)
        while (request := inbox.get()) is not None:
            task, arguments = request
            parent.announce("")
            for message in _carry_out(task(bench, *arguments)):
                parent.tell(*message)
        os._exit(0)


class _Parent:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies, self._lock = replies, threading.Lock()
        self._label = ""

    def tell(self, kind: str, content: Any) -> None:
        with self._lock:
            pickle.dump((kind, content), self._replies)
            self._replies.flush()

    def announce(self, label: str) -> None:
        """A crash is put down to the treatment that was announced last."""
        if label != self._label:
            self._label = label
            self.tell("running", label)

    def beat(self, subject: Subject) -> None:
        """Silent only while one and the same run goes on."""
        last, pause = None, threading.Event()
        while not pause.wait(_HEARTBEAT_SECONDS):
            if subject.current_run is None or subject.current_run is not last:
                self.tell("alive", None)
            last = subject.current_run


def _carry_out(items: Iterator[Any]) -> Iterator[tuple[str, Any]]:
    try:
        for item in items:
            yield "item", item
    except CannotRun as error:
        yield "refused", error
    except Exception as error:
        if not context_is_alive():
            raise  # the parent reports a crash, and goes on in a new child
        yield "refused", CannotRun.because_of(error)
    else:
        yield "done", None


def _load(order: Order) -> Subject:
    order.settings.apply()
    usercode.parents_names.update(order.file_names)
    if order.without_pool:
        sys.modules["cupy"].cuda.set_allocator(None)
    return Subject(parcel.unpack(order.parcel, as_imported=order.as_imported), disposable=True)


def _listen(requests: BinaryIO, inbox: queue.SimpleQueue[Any], folder: Path) -> None:
    """Ends the process when the parent does, even if the user's function never returns."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    except EOFError:  # a parent that lives ends us before it closes the pipe, so this one could not clear up
        shutil.rmtree(folder, ignore_errors=True)
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
    finally:
        os._exit(0)
