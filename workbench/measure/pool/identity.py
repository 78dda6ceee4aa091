"""Which worker this is. The tokens only tell workers apart: results hold numbers in their place."""

from __future__ import annotations

import os
import platform
import secrets
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass

from workbench.core.devices import current_gpu_name, gpu_available
from workbench.core.provenance import Provenance
from workbench.measure.workers import Worker

_thread = threading.local()


@dataclass(frozen=True)
class WorkerIdentity:
    token: str
    machine_token: str
    provenance: Provenance
    gpu_id: str | None

    @classmethod
    def here(cls, provenance: Provenance) -> WorkerIdentity:
        return cls(_token(), platform.node(), provenance, _gpu_id())


class Roster:
    """Numbers workers and machines as they first report."""

    def __init__(self) -> None:
        self._workers: dict[tuple[str, str | None], Worker] = {}
        self._machines: dict[str, int] = {}

    def enter(self, identity: WorkerIdentity) -> Worker:
        key = identity.token, identity.gpu_id  # the threads of one Dask worker may each have a GPU
        if identity.gpu_id is None:  # a worker that has lost its context can no longer name its GPU
            key = next((known for known in self._workers if known[0] == identity.token), key)
        if key not in self._workers:
            machine = self._machines.setdefault(identity.machine_token, len(self._machines))
            self._workers[key] = Worker(len(self._workers), machine, identity.provenance, identity.gpu_id)
        return self._workers[key]


def _token() -> str:
    """A Dask worker is one worker whatever its threads; elsewhere each thread of each process is one."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # Dask is loaded, but this is none of its tasks
            return str(distributed.get_worker().id)
    # A forked process inherits its parent's token, and two machines may use one process number.
    return f"{vars(_thread).setdefault('token', secrets.token_hex(8))}-{os.getpid()}"


def _gpu_id() -> str | None:
    if current_gpu_name() is None or not gpu_available():
        return None
    from cupy.cuda import runtime

    return f"GPU-{runtime.getDeviceProperties(runtime.getDevice())['uuid'][:4].hex()}"
