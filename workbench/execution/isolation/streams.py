"""Takes what a program prints into files.

The program gets pipes: `echo > /dev/stderr` would empty a file, and a full disk would cut one in silence.
Each rank of a job asks for pipes of its own, in startup/sitecustomize.py, since ranks print into each other's lines.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

VARIABLE = "WORKBENCH_STREAMS"
NAMES = ("stdout", "stderr")

_BLOCK_BYTES = 1 << 16


class Streams:
    def __init__(self, folder: Path) -> None:
        self._folder, self._pipes = folder, folder / "pipes"
        self._pipes.mkdir()
        self._known: set[str] = set()
        self.open: dict[int, int] = {}
        """For each pipe that may yet give something, its file."""
        for name in NAMES:
            os.mkfifo(self._pipes / name)
        self.accept_pipes()
        self.ends = [os.open(self._pipes / name, os.O_WRONLY) for name in NAMES]
        self.variables = {VARIABLE: str(self._pipes)}

    def accept_pipes(self) -> None:
        for name in set(os.listdir(self._pipes)) - self._known:
            self._known.add(name)
            pipe = os.open(self._pipes / name, os.O_RDONLY | os.O_NONBLOCK)
            self.open[pipe] = os.open(self._folder / name, os.O_WRONLY | os.O_CREAT, 0o600)

    def copy(self, pipe: int) -> None:
        data = os.read(pipe, _BLOCK_BYTES)
        if not data:
            os.close(self.open.pop(pipe))
            os.close(pipe)
        while data:
            data = data[os.write(self.open[pipe], data) :]

    def join_ranks(self) -> None:
        """Append what each rank printed to its stream, in the order of the ranks."""
        parts = [name.split(".") for name in self._known if name not in NAMES]
        for stream, rank, process in sorted(parts, key=lambda part: (int(part[1]), int(part[2]))):
            with (
                open(self._folder / stream, "ab") as whole,
                open(self._folder / f"{stream}.{rank}.{process}", "rb") as part,
            ):
                shutil.copyfileobj(part, whole)
