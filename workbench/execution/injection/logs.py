"""Reads what the library and the agent logged, for each process of a program."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from workbench.execution.tracers.place import Place

Entry = dict[str, Any]

RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID")
"""The first that is set counts, since torchrun may itself run under mpirun, and that under Slurm."""
LOCAL_RANK = "LOCAL_RANK"

SITE_FIELDS = ("file", "line", "function", "operation", "module", "phase")
_MARK = re.compile(r"#(\d+) (\d+)")
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


class Role(NamedTuple):
    """What a process has in common with its counterpart in another run. Each is -1 where it has none."""

    rank: int = -1
    local_rank: int = -1
    worker: int = -1
    """Of a data loader."""

    def __str__(self) -> str:
        rank = self.local_rank if self.rank < 0 else self.rank
        words = [f"{noun} {number}" for noun, number in (("rank", rank), ("loader worker", self.worker)) if number >= 0]
        return ", ".join(words)


@dataclass
class ProcessLog:
    folder: Path
    process: int
    entries: dict[str, list[Entry]]
    """By kind. An entry's place in the list numbers it, for the kinds "kernel", "launch" and "site"."""
    stacks: dict[int, list[Place]]
    """By launch, innermost first."""

    @property
    def role(self) -> Role:
        said = {name: str(value) for entry in self.entries["process"] for name, value in entry.items()}

        def number(*names: str) -> int:
            return next((int(said[name]) for name in names if said.get(name, "").isdecimal()), -1)

        return Role(number("group_rank", *RANK_VARIABLES), number(LOCAL_RANK), number("worker"))

    @property
    def has_work(self) -> bool:
        return bool(self.entries["launch"] or self.entries["call"])

    def by_launch(self, kind: str) -> dict[int, Entry]:
        return {entry["launch"]: entry for entry in self.entries[kind]}

    def place_of_call(self, call: Entry) -> Place:
        site = self.entries["site"][call["site"]]
        return Place(**{name: site[name] for name in SITE_FIELDS})

    def place_of_kernel(self, launch: int) -> Place:
        kernel = self.kernel_of(launch)
        return Place(kernel=kernel["name"], grid=tuple(kernel["grid"] or ()), block=tuple(kernel["block"] or ()))

    def kernel_of(self, launch: int) -> Entry:
        return self.entries["kernel"][self.entries["launch"][launch]["group"]]

    def two_versions(self, name: str) -> tuple[memoryview, memoryview]:
        both = memoryview((self.folder / f"{self.process}.{name}").read_bytes())
        return both[: len(both) // 2], both[len(both) // 2 :]


def read_logs(folder: Path) -> list[ProcessLog]:
    """By rank and loader worker, and otherwise in the order in which the processes began to use CUDA."""
    logs: dict[int, ProcessLog] = {}
    for path in sorted([*folder.glob("*.kernels"), *folder.glob("*.operations")]):
        log = logs.setdefault(int(path.stem), ProcessLog(folder, int(path.stem), defaultdict(list), {}))
        with path.open(encoding="utf-8", errors="replace") as file:
            for entry in (json.loads(line) for line in file if line.endswith("\n")):  # the last may have been cut off
                log.entries[entry["kind"]].append(entry)
    for path in folder.glob("*.stacks"):
        stack: list[Place] = []
        for line in path.read_text(encoding="ascii").splitlines():
            if (mark := _MARK.fullmatch(line)) and int(mark[1]) in logs:
                stack = logs[int(mark[1])].stacks[int(mark[2])] = []
            elif frame := _FRAME.fullmatch(line):
                stack.append(Place(_unescaped(frame[1]), int(frame[2]), _unescaped(frame[3])))
    return sorted(
        logs.values(), key=lambda log: (log.role, [entry["time"] for entry in log.entries["started"]], log.process)
    )


def errors_in(logs: list[ProcessLog]) -> list[str]:
    return list(dict.fromkeys(entry["reason"] for log in logs for entry in log.entries["error"]))


def _unescaped(text: str) -> str:
    """Python writes a stack in ASCII."""
    return text.encode().decode("unicode_escape", errors="replace")
