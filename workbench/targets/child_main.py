"""A child process's side: it loads the function, then carries out tasks on it until its parent goes away."""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import signal
import threading
from pathlib import Path
from typing import Any, BinaryIO

from workbench.core.devices import context_is_alive
from workbench.core.privacy import described
from workbench.targets import serialization
from workbench.targets.child import ChildSetup, Reply
from workbench.targets.target import CannotRun

_HEARTBEAT_SECONDS = 0.5


def serve() -> None:
    # The user's code may print and may read, so the two pipes are moved out of its way.
    requests, parent = os.fdopen(os.dup(0), "rb"), _Parent(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        setup: ChildSetup = pickle.load(requests)
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(requests, inbox, setup.function.parent), daemon=True).start()
        for step in setup.steps:
            step()
        with setup.host(serialization.load(setup.function, as_imported=setup.as_imported), parent.doing) as host:
            threading.Thread(target=parent.beat, args=(host,), daemon=True).start()
            while (request := inbox.get()) is not None:
                parent.carry_out(request[0](host, *request[1]))
            os._exit(0)
    except BaseException as error:
        parent.tell(Reply.DYING, described(error))
        os._exit(1)


class _Parent:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies, self._lock = replies, threading.Lock()
        self._doing = None

    def tell(self, reply: Reply, content: Any = None) -> None:
        message = pickle.dumps((reply, content))
        with self._lock:
            self._replies.write(message)
            self._replies.flush()

    def doing(self, what: Any) -> None:
        if what != self._doing:
            self._doing = what
            self.tell(Reply.DOING, what)

    def carry_out(self, task: Any) -> None:
        self.doing(None)
        try:
            for item in task:
                self.tell(Reply.ITEM, item)
        except Exception as error:
            if not context_is_alive():
                raise  # the parent reports a crash, and goes on in a new child
            self.tell(Reply.RAISED, error if isinstance(error, CannotRun) else CannotRun.because_of(error))
        else:
            self.tell(Reply.DONE)

    def beat(self, host: Any) -> None:
        """Silent only while one and the same run goes on."""
        last, pause = None, threading.Event()
        while not pause.wait(_HEARTBEAT_SECONDS):
            if host.current_run is None or host.current_run is not last:
                self.tell(Reply.ALIVE)
            last = host.current_run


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
