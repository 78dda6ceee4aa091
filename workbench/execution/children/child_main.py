"""A child process's side: it loads the function, then carries out tasks on it until its parent goes away."""

from __future__ import annotations

import importlib
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from workbench.core.devices import context_is_alive
from workbench.core.privacy import described
from workbench.execution.children import serialization
from workbench.execution.children.child import IN_CHILD, ChildSetup, Reply
from workbench.execution.targets.target import CannotRun

_HEARTBEAT_SECONDS = 0.5


def serve() -> None:
    # The user's code may print and may read, so the two pipes are moved out of its way.
    requests, parent = os.fdopen(os.dup(0), "rb"), _Parent(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(requests, inbox, Path(os.environ[IN_CHILD])), daemon=True).start()
        while not isinstance(setup := inbox.get(), ChildSetup):
            _import(zlib.decompress(setup).decode().split())
        for step in setup.steps:
            step()
        function = serialization.load(setup.function, as_imported=setup.as_imported)
        with setup.make_runner(function, parent.doing) as runner:
            threading.Thread(target=parent.beat, args=(runner,), daemon=True).start()
            parent.tell(Reply.READY)
            while (request := inbox.get()) is not None:
                parent.carry_out(request[0](runner, *request[1]))
            os._exit(0)
    except BaseException as error:
        parent.tell(Reply.DYING, described(error))
        os._exit(1)


def _import(modules: list[str]) -> None:
    for name in modules:
        with suppress(Exception):  # some are made by other means than an import
            importlib.import_module(name)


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

    def beat(self, runner: Any) -> None:
        """Silent only while one and the same run goes on, and imports nothing."""
        last, modules, pause = None, 0, threading.Event()
        while not pause.wait(_HEARTBEAT_SECONDS):
            if runner.current_run is None or runner.current_run is not last or len(sys.modules) != modules:
                self.tell(Reply.ALIVE)
            last, modules = runner.current_run, len(sys.modules)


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
