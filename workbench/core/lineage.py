"""Names each process, thread and pool task by who started it, in a way that repeats from run to run.

A script imports this before its first line, so it uses only the standard library.
"""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import tempfile
import threading
import weakref
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from pathlib import Path
from types import FrameType

VARIABLE = "WORKBENCH_LINEAGE"
"""Tells a process the path that its parent gave it."""

_RANKS = (
    "RANK",
    "LOCAL_RANK",
    "NODE_RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
    "SLURM_ARRAY_TASK_ID",
)
_MARKS_OF_A_RUN = tuple(
    f"{name}=".encode() for name in (VARIABLE, "WORKBENCH_INJECTION_SEED", "WORKBENCH_INJECTION_CODE")
)
_OUR_PACKAGE = __name__.partition(".")[0]


class Fixed(Flag):
    """What draws its seed from a stream."""

    GLOBAL_GENERATORS = auto()
    NEW_GENERATORS = auto()
    SYSTEM_ENTROPY = auto()
    """Only for experiments: it makes keys and ids predictable."""


@dataclass
class Stream:
    """The seeds of one process, thread or task."""

    seed: int
    path: str
    fixed: Fixed
    _counts: Counter[str] = field(default_factory=Counter, init=False)

    @property
    def number(self) -> int:
        """For its global generators. The first process of rank 0 gets the seed itself."""
        return int.from_bytes(_hashed(f"{self.seed}/{self.path}", 16)) if self.path else self.seed

    def child(self, kind: str) -> Stream:
        """Each module has its own count, so that what a library does only in some runs shifts no other's seeds."""
        caller = "/".join([kind, *callers()[-2:]])
        self._counts[caller] += 1
        return replace(self, path=_hashed(f"{self.path}/{caller}/{self._counts[caller]}", 16).hex())

    def read(self, count: int, seed: int | None = None) -> bytes:
        """`seed` takes the place of its own."""
        return _hashed(f"{self.seed if seed is None else seed}/{self.child('bytes').path}", count)


streams: weakref.WeakKeyDictionary[threading.Thread, Stream | None] = weakref.WeakKeyDictionary()


def current() -> Stream | None:
    return streams.get(threading.current_thread())


def switch_to(stream: Stream | None) -> Stream | None:
    """Returns the one that this thread had."""
    previous, streams[threading.current_thread()] = current(), stream
    return previous


def callers() -> list[str]:
    """The standard library's modules on the stack, from the inside out, and last the module that called them."""
    names: list[str] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        name, frame = str(frame.f_globals.get("__name__")), frame.f_back
        if (package := name.partition(".")[0]) != _OUR_PACKAGE:
            names.append(name)
            if package not in sys.stdlib_module_names:
                break
    return names


def path_of_this_process() -> str:
    ranks = [f"{name}={os.environ[name]}" for name in _RANKS if os.environ.get(name, "0") != "0"]
    path = "/".join(filter(None, [os.environ.get(VARIABLE), *ranks]))
    earlier = _earlier_starts(path)
    return f"{path}/start {earlier}" if earlier else path


@functools.cache
def _earlier_starts(path: str) -> int:
    """A shell's loop starts one script many times, and tells none which it is. So they keep a list."""
    with suppress(OSError):
        if launcher := _launcher():
            script = next((word for word in sys.orig_argv[1:] if not word.startswith("-")), "")
            line = _hashed(f"{path}/{script}", 8).hex().encode() + b"\n"
            name = Path(os.environ.get("TMPDIR") or tempfile.gettempdir(), f"workbench-starts-{os.getuid()}-{launcher}")
            with open(os.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600), "r+b", 0) as file:
                file.write(line)
                return os.pread(file.fileno(), file.tell() - len(line), 0).count(line)
    return 0


def _launcher() -> str | None:
    """The id and start time of the outermost other process that was started with this one's marks."""
    launcher, marks, process = None, _marks_of("self"), str(os.getppid())
    with suppress(OSError):
        while marks and _marks_of(process) == marks:
            status = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].decode().split()
            launcher, process = f"{process}-{status[19]}", status[1]
    return launcher


def _marks_of(process: str) -> set[bytes]:
    variables = Path(f"/proc/{process}/environ").read_bytes().split(b"\0")
    return {variable for variable in variables if variable.startswith(_MARKS_OF_A_RUN)}


def _hashed(text: str, size: int) -> bytes:
    return hashlib.shake_128(text.encode(errors="backslashreplace")).digest(size)
