"""GPGPU-Sim and Accel-Sim: the simulator's output, with a block of statistics after each kernel."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from itertools import chain, islice, repeat

import polars as pl

from workbench.core.phrases import counted
from workbench.formats.traces import simulator, tables
from workbench.formats.traces.readers.reader import TEXT, Reader, Reading, shared_names
from workbench.formats.traces.readers.source import TraceFile

_BANNER = r"GPGPU-Sim Simulator Version ([0-9][0-9.]*)"
_SIZES = r"\s*=\s*\(([0-9]{1,10}),\s*([0-9]{1,10}),\s*([0-9]{1,10})\)"
_PUSH = rf"pushing kernel '([^']*)' to stream ([0-9]{{1,18}}), gridDim{_SIZES}\s*blockDim{_SIZES}"
_TRACE_HEADER = r"^-(kernel name|grid dim|block dim|cuda stream id) = (.*)"
_OPTION = r"^-([a-z]\w*(?::\w+)*)[ \t]+([^\s/\\]+)[ \t]+#"  # a value with a slash is a path, and stays out
_BLOCK_HEAD = r"(?:^|[^_])(kernel_name|kernel_launch_uid|kernel_stream_id)\s*=(.*)"  # also after unfinished output
_BLOCK_END = r"END-of-Interconnect|^\s*gpgpu_simulation_time|exit detected"
# The simulator's own families of statistics: program output such as "elapsed = 0.5" can land among them.
_STATISTIC = (
    r"^\s*(?:gpu_|gpgpu_|L[12][A-Z]?_|Total_core_|icnt_|partiton_|traffic_breakdown|Req_|Reply_|n_cmd=|n_activity="
    r"|(?:max|avg|average)\w*latency)[^=]*="
)
_WALL_CLOCK = re.compile(r"sim_rate|simulation_(?:time|rate)|slowdown|_time$")
_PAIR = re.compile(r"([A-Za-z][^=,]{0,200}?)\s{0,20}=\s*(-?(?:[0-9][0-9.]*(?:e[-+]?[0-9]+)?|nan|inf))")
_PATTERNS = {
    "head": _BLOCK_HEAD,
    "end": _BLOCK_END,
    "statistic": _STATISTIC,
    "push": _PUSH,
    "trace header": _TRACE_HEADER,
    "option": _OPTION,
    "banner": _BANNER,
}


@dataclass
class _Block:
    """A block of statistics, which names the kernels launched since the one before."""

    names: list[str] | None = None
    uids: list[int] = field(default_factory=list)
    stream: int | None = None
    values: dict[str, str] = field(default_factory=dict)
    repeats: Counter[str] = field(default_factory=Counter)

    def add(self, text: str) -> None:
        pairs = _PAIR.findall(text[:4000])
        owner = pairs[0][0].rpartition(": ")[0] if pairs else ""  # as in "L1D_cache_core[0]: Access = 1, Miss = 2"
        for index, (key, value) in enumerate(pairs):
            key = f"{owner}: {key}" if owner and index else key
            if not _WALL_CLOCK.search(key):
                self.repeats[key] += 1  # each memory partition prints the same keys
                self.values[key if self.repeats[key] == 1 else f"{key} #{self.repeats[key]}"] = value


@dataclass
class _Announcement:
    """The line or lines that give a kernel's shape before it runs."""

    name: str
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    stream: int | None = None
    claimed: bool = False


def read(source: TraceFile) -> Reading:
    log = _SimulatorLog(source)
    kind = pl.coalesce(pl.when(TEXT.str.contains(pattern)).then(pl.lit(name)) for name, pattern in _PATTERNS.items())
    for lines in source.lines():
        relevant = lines.select(kind.alias("kind"), "text")
        if source.ends_mid_line and relevant["kind"].last() in ("head", "statistic"):
            relevant, log.cut = relevant[:-1], True
        for line_kind, text in relevant.drop_nulls().iter_rows():
            log.add(line_kind, text)
    return log.finish()


class _SimulatorLog:
    def __init__(self, source: TraceFile) -> None:
        self.source = source
        self.version: str | None = None
        self.options: dict[str, str] = {}
        self.announced: list[_Announcement] = []
        self.waiting: defaultdict[str | None, deque[_Announcement]] = defaultdict(deque)
        self.block: _Block | None = None
        self.fewest_values = 0
        self.launches: list[dict[str, object]] = []
        self.counters = [tables.COUNTERS.to_frame()]
        self.cut = self.exited = self.has_names = self.marks_ends = False

    def add(self, kind: str, text: str) -> None:
        if kind == "statistic":
            self._add_statistic(text)
        elif kind == "end":
            self.exited = "exit detected" in text
            self.marks_ends = True
            self._close_block()
        elif found := re.search(_PATTERNS[kind], text):
            self._add_fact(kind, *found.groups())

    def _add_statistic(self, text: str) -> None:
        # Logs from before 2013 have no kernel_name line to open a block.
        if not self.has_names and re.match(r"\s*gpu_sim_cycle\s*=", text):
            self._close_block()
            self.block = _Block()
        if self.block is not None:
            self.block.add(text)

    def _add_fact(self, kind: str, key: str, *values: str) -> None:
        if kind == "banner":
            self.version = key
        elif kind == "option":
            self.options[key] = values[0]
        elif kind == "push":
            stream, *sizes = map(int, values)
            self._announce(_Announcement(key, tuple(sizes[:3]), tuple(sizes[3:]), stream))
        elif key == "kernel name":
            self._announce(_Announcement(values[0].strip()))
        elif key == "kernel_name":
            self._close_block()
            self.block, self.has_names = _Block(names=_names(values[0])), True
        elif kind == "head" and self.block is not None:
            if key == "kernel_launch_uid":
                self.block.uids = _integers(values[0])
            else:
                self.block.stream = _integer(values[0])
        elif kind == "trace header" and self.announced:
            latest = self.announced[-1]
            if key == "cuda stream id":
                latest.stream = _integer(values[0])
            else:
                setattr(latest, key.split()[0], tuple(_integers(values[0])))

    def _announce(self, announcement: _Announcement) -> None:
        self.announced.append(announcement)
        self.waiting[announcement.name].append(announcement)
        self.waiting[None].append(announcement)
        self.source.check_launches(len(self.announced))

    def _claim(self, name: str | None, uid: int) -> _Announcement | None:
        """Uids count announcements from 1, if the log shows them all. Otherwise take the name's oldest."""
        by_uid = self.announced[uid - 1 : uid] if self.version and uid else []
        queue = self.waiting[name]
        while queue and queue[0].claimed:
            queue.popleft()
        for candidate in (*by_uid, *islice(queue, 1)):
            if not candidate.claimed and name in (None, candidate.name):
                candidate.claimed = True
                return candidate
        return None

    def _close_block(self) -> None:
        block, self.block = self.block, None
        if block is None or "gpu_sim_cycle" not in block.values:
            return
        unnamed: list[str | None] = [None] if block.values["gpu_sim_cycle"] != "0" else []
        names = unnamed if block.names is None else block.names
        if not names:
            return
        self.fewest_values = min(self.fewest_values or len(block.values), len(block.values))
        values = pl.DataFrame({"counter": list(block.values), "text": list(block.values.values())})
        self.counters.append(values.with_columns(position=len(self.launches)))
        for name, uid in zip(names, chain(block.uids, repeat(0)), strict=False):
            launch: dict[str, object] = {"name": name}
            if len(names) == 1:  # a shared block's figures cannot be split
                cycles, instructions = (
                    _integer(block.values.get(key, "")) for key in ("gpu_sim_cycle", "gpu_sim_insn")
                )
                launch |= {"cycles": cycles, "instructions": instructions, "stream": block.stream}
            if found := self._claim(name, uid):
                launch |= {"name": found.name, "stream": found.stream}
                launch |= zip(tables.GRID, found.grid, strict=False)
                launch |= zip(tables.BLOCK, found.block, strict=False)
            self.launches.append(launch)
        self.source.check_launches(len(self.launches))

    def finish(self) -> Reading:
        if self.block is not None:
            self.cut |= self.marks_ends or not 0 < self.fewest_values <= len(self.block.values)
            if not self.cut or "gpu_sim_insn" in self.block.values:
                self._close_block()
        launches = pl.DataFrame(self.launches, schema=tables.LAUNCHES)
        counters = pl.concat(self.counters, how="diagonal_relaxed").rechunk()
        counters = counters.with_columns(value=pl.col("text").cast(pl.Float64, strict=False))
        counters = tables.conform(counters, tables.COUNTERS)
        caveats = simulator.describe(simulator.signs(launches, counters))
        if unfinished := sum(not item.claimed for item in self.announced):
            caveats.append(f"Left out {counted(unfinished, 'launch')} that never got a block of statistics.")
        if self.version is None:
            caveats.append("The log has no banner, so it may be an excerpt.")
        announces_exit = bool(self.options) and not (self.version or "3").startswith(("2", "3"))
        return Reading(
            launches.with_columns(shared_names(launches["name"])),
            counters=counters,
            settings=self.options,
            device=f"GPGPU-Sim {self.version or ''}".strip(),
            cut=self.cut or (not self.exited and (announces_exit or bool(unfinished) or launches.is_empty())),
            excerpt=self.version is None,
            caveats=caveats,
        )


def _names(text: str) -> list[str]:
    """Mangled names, separated by spaces. A bracket means that a fork printed one demangled name."""
    return [text.strip()] if "(" in text else text.split()


def _integers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall("[0-9]+", text) if len(digits) <= 18]


def _integer(text: str) -> int | None:
    return next(iter(_integers(text)), None)


READER = Reader(
    "gpgpusim",
    "GPGPU-Sim and Accel-Sim logs",
    read,
    line=TEXT.str.contains(rf"^\s*gpu_sim_cycle\s*=|{_BANNER}"),
    banner=TEXT.str.contains(_PUSH),
)
