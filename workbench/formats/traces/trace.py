"""One run's kernel launches."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import polars as pl

from workbench.core.phrases import counted
from workbench.core.result import Result
from workbench.formats.traces import tables

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Trace(Result):
    """The kernels that one run launched, from `read_trace` or `capture`. See docs/traces.md."""

    kind: ClassVar[str] = "trace"

    format: str
    """One of nvbit, gpgpusim, accelsim, kineto, tensorflow, xla, nsys, ncu, nvprof and rocprof; or cupti."""
    label: str
    """The file's name without its folder; empty for a capture."""
    launches: pl.DataFrame
    """A row per launch, in start order. A launch's row number is its position."""
    opcodes: pl.DataFrame = field(default_factory=tables.OPCODES.to_frame)
    """NVBit's counts: a row per position and opcode."""
    counters: pl.DataFrame = field(default_factory=tables.COUNTERS.to_frame)
    """A simulator's statistics or a profiler's metrics: a row per position and counter."""
    settings: dict[str, str] = field(default_factory=dict)
    """The tool's settings, where they change what it counts."""
    truncated: bool = False
    """Whether the file was seen to be cut short."""
    excerpt: bool = False
    """Whether the file may show only some of the run's launches, though it is not cut."""
    dropped: int = 0
    """How many records CUPTI lost during a capture."""
    whole_graphs: int = 0
    """How many of the launches are CUDA graphs whose kernels were not recorded."""
    caveats: list[str] = field(default_factory=list)
    """What this trace lacks or cannot show, in sentences."""

    @property
    def summary(self) -> str:
        text = counted(self.launches.height, "launch")
        if tables.has(self.launches, "name") and not self.whole_graphs:
            text += f" of {counted(self.launches['name'].drop_nulls().n_unique(), 'kernel')}"
        if tables.has(self.launches, "stream"):
            text += f" on {counted(self.launches.select(tables.STREAM).n_unique(), 'stream')}"
        if self.label:
            text += f" in {self.label} ({self.format})"
        if self.whole_graphs:
            text += f"; the kernels inside {counted(self.whole_graphs, 'CUDA graph launch')} were not recorded"
        if self.truncated:
            text += "; the file was cut short"
        if self.dropped:
            text += f"; {counted(self.dropped, 'record')} dropped"
        return text + "."

    def plot_positions(self) -> Figure:
        """Which kernel ran at each position."""
        return self._view("plot_positions")

    def plot_timeline(self) -> Figure:
        """When each launch ran, with a lane for each stream. Needs a format with times."""
        return self._view("plot_timeline")
