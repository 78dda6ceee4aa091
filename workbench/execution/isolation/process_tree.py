"""The processes that descend from this one, whatever their group or session."""

from __future__ import annotations

import os
import re
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.execution.isolation.system_calls import call

SHARED_MEMORY = Path("/dev/shm")
_SET_CHILD_SUBREAPER = 36


class Descendant(NamedTuple):
    id: int
    name: str
    session: int
    cpu_seconds: float
    """With those of the children that it has waited for."""


def adopt_orphans() -> None:
    with suppress(OSError):
        call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[Descendant]:
    children: dict[int, list[Descendant]] = defaultdict(list)
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, _, rest = (path / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
            if fields := rest.split():
                seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
                children[int(fields[1])].append(Descendant(int(path.name), name, int(fields[3]), seconds))
    found = list(children[os.getpid()])
    for process in found:
        found += children[process.id]
    return found


def mapped_shared_memory() -> set[Path]:
    """The objects that the descendants use, and that still have a name."""
    found: set[str] = set()
    for process in descendants():
        with suppress(OSError):
            maps = Path(f"/proc/{process.id}/maps").read_text(errors="surrogateescape")
            found.update(re.findall(f" ({SHARED_MEMORY}/[^/\n]*)", maps))
    return {path for path in map(Path, found) if path.exists()}


def send(number: signal.Signals, processes: list[int]) -> None:
    """A negative id stands for a process group."""
    for process in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process, number)
