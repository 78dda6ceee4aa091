"""Takes what a program prints into files.

The program gets pipes: `echo > /dev/stderr` would empty a file, and a full disk would cut one in silence.
Each rank of a job asks for pipes of its own, in startup/sitecustomize.py, since ranks print into each other's lines.
"""

from __future__ import annotations

import os
import shutil
from collections import Counter
from pathlib import Path
from time import monotonic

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
        self._names: dict[int, str] = {}
        self._lines: Counter[str] = Counter()
        self._line_ends: Counter[str] = Counter()
        """By the name of a file, its lines, and the size that it has up to the last whole one."""
        self._started = monotonic()
        self._printing_seconds: list[int] = []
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
            self._names[pipe] = name

    def copy(self, pipe: int) -> None:
        data = os.read(pipe, _BLOCK_BYTES)
        if not data:
            os.close(self.open.pop(pipe))
            os.close(pipe)
        elif b"\n" in data:
            self._count_lines(pipe, data)
        while data:
            data = data[os.write(self.open[pipe], data) :]

    def lines(self, stream: str) -> int:
        """Count those of the launcher and the first rank."""
        return sum(self._lines[name] for name in self._of_the_first_rank() if name.startswith(stream))

    def has_printed_lately(self, bursts: int) -> bool:
        """Whether lines came in so many seconds of the run's latter half, unlike a banner or a final report."""
        seconds = self._printing_seconds
        return len(seconds) >= bursts and 2 * seconds[-bursts] >= monotonic() - self._started

    def sizes(self) -> Counter[str]:
        return Counter({name: self._line_ends[name] for name in self._of_the_first_rank()})

    def cut_back(self, sizes: Counter[str]) -> None:
        """Drop what was printed since `sizes`, and all that other ranks than the first have printed."""
        for name in self._known:
            os.truncate(self._folder / name, sizes[name])

    def _of_the_first_rank(self) -> list[str]:
        ranks = {name: int(name.split(".")[1]) for name in self._known if name not in NAMES}
        first = min(ranks.values(), default=0)
        return [*NAMES, *(name for name, rank in ranks.items() if rank == first)]

    def _count_lines(self, pipe: int, data: bytes) -> None:
        name = self._names[pipe]
        self._lines[name] += data.count(b"\n")
        self._line_ends[name] = os.lseek(self.open[pipe], 0, os.SEEK_CUR) + data.rindex(b"\n") + 1
        if (second := int(monotonic() - self._started)) not in self._printing_seconds[-1:]:
            self._printing_seconds.append(second)

    def join_ranks(self) -> None:
        """Append what each rank printed to its stream, in the order of the ranks."""
        parts = [name.split(".") for name in self._known if name not in NAMES]
        for stream, rank, process in sorted(parts, key=lambda part: (int(part[1]), int(part[2]))):
            with (
                open(self._folder / stream, "ab") as whole,
                open(self._folder / f"{stream}.{rank}.{process}", "rb") as part,
            ):
                shutil.copyfileobj(part, whole)
