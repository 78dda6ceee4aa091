"""Reads what the library and the agent logged, for each process of a program."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Entry = dict[str, Any]

_MARK = re.compile(r"#(\d+) (\d+)")
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


class StackFrame(NamedTuple):
    file: str
    line: int
    function: str


@dataclass
class ProcessLog:
    folder: Path
    process: int
    entries: dict[str, list[Entry]]
    """By kind. An entry's place in the list numbers it, for the kinds "kernel", "launch" and "site"."""
    stacks: dict[int, list[StackFrame]]
    """By launch, innermost first."""

    def by_launch(self, kind: str) -> dict[int, Entry]:
        return {entry["launch"]: entry for entry in self.entries[kind]}

    def kernel_of(self, launch: int) -> Entry:
        return self.entries["kernel"][self.entries["launch"][launch]["group"]]

    def two_versions(self, name: str) -> tuple[memoryview, memoryview]:
        both = memoryview((self.folder / f"{self.process}.{name}").read_bytes())
        return both[: len(both) // 2], both[len(both) // 2 :]


def read_logs(folder: Path) -> list[ProcessLog]:
    """In the order in which the processes began to use CUDA."""
    logs: dict[int, ProcessLog] = {}
    for path in sorted([*folder.glob("*.kernels"), *folder.glob("*.operations")]):
        log = logs.setdefault(int(path.stem), ProcessLog(folder, int(path.stem), defaultdict(list), {}))
        with path.open(encoding="utf-8", errors="replace") as file:
            for entry in (json.loads(line) for line in file if line.endswith("\n")):  # the last may have been cut off
                log.entries[entry["kind"]].append(entry)
    for path in folder.glob("*.stacks"):
        stack: list[StackFrame] = []
        for line in path.read_text(encoding="ascii").splitlines():
            if (mark := _MARK.fullmatch(line)) and int(mark[1]) in logs:
                stack = logs[int(mark[1])].stacks[int(mark[2])] = []
            elif frame := _FRAME.fullmatch(line):
                stack.append(StackFrame(_unescaped(frame[1]), int(frame[2]), _unescaped(frame[3])))
    return sorted(logs.values(), key=lambda log: ([entry["time"] for entry in log.entries["started"]], log.process))


def errors_in(logs: list[ProcessLog]) -> list[str]:
    return list(dict.fromkeys(entry["reason"] for log in logs for entry in log.entries["error"]))


def _unescaped(text: str) -> str:
    """Python writes a stack in ASCII."""
    return text.encode().decode("unicode_escape", errors="replace")
