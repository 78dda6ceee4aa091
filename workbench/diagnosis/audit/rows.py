"""Sums up the logs of one watched run: a row for each kernel or operation at each place."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.core.bits import FORMATS, NAN_DISTANCE
from workbench.core.leaf import Leaf
from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.compiled_graphs import CompiledGraphs, own_frames
from workbench.diagnosis.audit.signatures import varying_argument
from workbench.execution.injection.logs import Entry, ProcessLog
from workbench.execution.tracers.place import Place

_BACKWARD_FUNCTIONS = ("backward", "_backward_impl")


class Symptom(enum.Enum):
    """The values are what the table's `reason` says."""

    REPLAYS_DIFFER = "replays from equal inputs gave different results"
    READS_SHARED = "it reads shared memory that nothing wrote"
    RUNS_PART = "two runs were equal before it, and different after it"


@dataclass(eq=False)
class Row:
    place: Place = field(default_factory=Place)
    symbol: str | None = None
    process: int = 0
    launch: int | None = None
    """The first that varied, or else the first."""
    launches: int = 0
    checked: int = 0
    runs: int | None = None
    distinct: int | None = None
    symptom: Symptom | None = None
    why_skipped: str | None = None
    values: tuple[Leaf, Leaf] | None = None
    """Two versions of what varied."""
    has_type: bool = False
    """Otherwise the values are bytes."""
    has_shared_memory: bool | None = None
    """None unless the kernel was replayed."""
    stays_inside: bool = False
    """Whether the kernel's operation gave equal results all the same."""
    lines: list[tuple[str, int]] = field(default_factory=list)
    """All of the user's lines that were under way."""
    order: tuple[int, int, int] = (0, 0, 0)

    @property
    def max_ulp(self) -> int | None:
        if self.values is None or not self.has_type:
            return None
        fmt, one, other = self.values[0].format, self.values[0].bits, self.values[1].bits
        differs = fmt.per_element(one != other).repeat(fmt.lanes)  # most often few do
        distances = fmt.distance(one[differs], other[differs])
        numbers = distances[distances != NAN_DISTANCE]
        return int(numbers.max(initial=0)) or None


@dataclass
class Tallied:
    rows: list[Row] = field(default_factory=list)
    sequence: list[tuple[Row, bool]] = field(default_factory=list)
    """Each launch, or without any each operation, in order, and whether it was checked."""
    devices: list[str] = field(default_factory=list)

    def mark(self, row: Row) -> None:
        """Add a culprit that another run showed, in place of that launch of this run."""
        if row.symptom is None:
            return
        places = [place for place, (each, _) in enumerate(self.sequence) if each.process == row.process]
        for place in places[row.launch :][:1]:
            if (usual := self.sequence[place][0]).place.kernel == row.place.kernel:
                row.launches, row.checked, row.order = usual.launches, usual.checked + 1, usual.order
                self.sequence = [(row if each is usual else each, checked) for each, checked in self.sequence]
                self.rows.remove(usual)
        self.rows.append(row)

    @property
    def is_mostly_unchecked(self) -> bool:
        return 2 * sum(row.launches for row in self.rows if not row.checked) > sum(row.launches for row in self.rows)

    @property
    def culprits(self) -> list[Row]:
        return sorted((row for row in self.rows if row.symptom), key=lambda row: row.order)


def tally(logs: list[ProcessLog], user: UserCode) -> Tallied:
    found = Tallied()
    for process, log in enumerate(log for log in logs if log.has_work):
        reader = ProcessTally(log, process, user)
        kernels, operations = reader.kernels(), reader.operations()
        found.sequence += kernels or operations
        found.devices = list(dict.fromkeys([*found.devices, *(each["name"] for each in log.entries["gpu"])]))
        with_kernels = reader.sites_with_kernels
        rows = [row for row, _ in kernels] + [row for row, _ in operations if row not in with_kernels]
        found.rows += sorted(dict.fromkeys(rows), key=lambda row: row.order)
    return found


class ProcessTally:
    def __init__(self, log: ProcessLog, process: int, user: UserCode) -> None:
        self._log, self._process, self._user = log, process, user
        self._calls = {call["number"]: call for call in log.entries["call"]}
        self._of_site: dict[int, Row] = defaultdict(Row)
        self._compiled = CompiledGraphs(log.stacks.values(), user)
        self._launching: set[int] = set()
        self._explained: set[int] = set()
        """The sites at which a kernel varied."""

    @property
    def sites_with_kernels(self) -> set[Row]:
        """The rows of operations of which the rows of their kernels say all."""
        rows = self._of_site.items()
        return {row for site, row in rows if site in self._explained or (site in self._launching and not row.symptom)}

    def kernels(self) -> list[tuple[Row, bool]]:
        replayed, skipped = self._log.by_launch("replayed"), self._log.by_launch("skipped")
        of_group: dict[int, Row] = {}
        sequence, last_call = [], 0
        for number, launch in enumerate(self._log.entries["launch"]):
            last_call = launch["operation"] or last_call
            if launch["group"] not in of_group:
                of_group[launch["group"]] = Row()
                self.describe(of_group[launch["group"]], number, last_call)
            row, call = of_group[launch["group"]], self._calls.get(launch["operation"], {})
            row.launches += 1
            self._launching.add(call.get("site", -1))
            if number in skipped:
                row.why_skipped = skipped[number]["reason"]
            if number in replayed:
                self._add_replay(row, replayed[number], call, last_call)
            elif is_covered := call.get("distinct") == 1 and not row.symptom:  # by the replays of its operation
                row.checked, row.runs, row.distinct = row.checked + 1, max(call["runs"], row.runs or 0), 1
            sequence.append((row, number in replayed or is_covered))
        return sequence

    def operations(self) -> list[tuple[Row, bool]]:
        sequence = []
        for number, call in self._calls.items():
            row = self._of_site[call["site"]]
            if not row.launches or call.get("distinct", 1) > 1:
                self._place_at_site(row, call)
                row.process, row.order = self._process, (self._process, number, -1)
            row.launches += 1
            row.why_skipped = call.get("reason", row.why_skipped)
            if "distinct" in call:
                row.checked, row.runs, row.distinct = row.checked + 1, call["runs"], call["distinct"]
            if call.get("distinct", 1) > 1:
                row.symptom = Symptom.REPLAYS_DIFFER
                self._add_outputs(row, call)
            sequence.append((row, "distinct" in call))
        return sequence

    def describe(self, row: Row, launch: int, last_call: int = 0) -> Row:
        """Describe the row by this launch."""
        stack = self._log.stacks.get(launch, [])
        row.place, row.symbol = self._log.place_of_kernel(launch), self._log.kernel_of(launch)["symbol"]
        row.process, row.launch, row.order = self._process, launch, (self._process, last_call, launch)
        own = own_frames(stack, self._user)
        row.lines = [(frame.file or "", frame.line or 0) for frame in own]
        if call := self._calls.get(self._log.entries["launch"][launch]["operation"]):
            self._place_at_site(row, call)
            return row
        frame = self._compiled.forward_call(stack) or next(iter(own), Place())
        is_backward = self._calls and any(each.function in _BACKWARD_FUNCTIONS for each in stack)  # as in compiled code
        phase = "backward" if is_backward else None
        row.place = row.place._replace(file=frame.file, line=frame.line, function=frame.function, phase=phase)
        return row

    def _place_at_site(self, row: Row, call: Entry) -> None:
        site, launched = self._log.place_of_call(call), row.place
        row.place = site._replace(kernel=launched.kernel, grid=launched.grid, block=launched.block)
        row.lines = [(file, line) for file, line in call.get("lines", row.lines)]

    def _add_replay(self, row: Row, replay: Entry, call: Entry, last_call: int) -> None:
        row.checked, row.runs, row.distinct = row.checked + 1, replay["runs"], replay["distinct"]
        row.has_shared_memory = bool(row.has_shared_memory or replay.get("has_shared_memory", True))
        if replay["distinct"] == 1:
            return
        self.describe(row, replay["launch"], last_call)
        row.symptom = Symptom.READS_SHARED if replay["shared"] else Symptom.REPLAYS_DIFFER
        row.stays_inside = call.get("distinct") == 1
        self._explained.add(call.get("site", -1))
        if not self._add_outputs(row, call) and "address" in replay:
            versions = self._log.two_versions(f"{replay['launch']}.values")
            dtype, part = varying_argument(row.place.kernel or "", replay, versions)
            row.values, row.has_type = _leaves([each[part] for each in versions], dtype or "uint8"), bool(dtype)

    def _add_outputs(self, row: Row, call: Entry) -> bool:
        """Returns whether the operation logged any."""
        if is_logged := call.get("dtype") in FORMATS:
            row.values, row.has_type = _leaves(self._log.two_versions(f"{call['number']}.outputs"), call["dtype"]), True
        return is_logged


def _leaves(versions: Sequence[memoryview], dtype: str) -> tuple[Leaf, Leaf]:
    fmt = FORMATS[dtype]
    count = len(versions[0]) // (fmt.width // 8 * fmt.lanes)
    one, other = (Leaf("", dtype, (count,), np.frombuffer(each, fmt.unsigned, count * fmt.lanes)) for each in versions)
    return one, other
