"""Case 2: a deterministic simulator whose host thread races with it. This is a small model of GPGPU-Sim's loop."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from workbench.cases.gpgpusim.gpu import SimulatedKernel
from workbench.cases.gpgpusim.model import VERSIONS as VERSIONS
from workbench.cases.gpgpusim.model import Call, Simulation, by_seeded_schedule, on_real_threads
from workbench.core.provenance import Provenance
from workbench.formats.traces.reading import read_trace
from workbench.formats.traces.trace import Trace
from workbench.measure.traces.comparing import compare_traces
from workbench.measure.traces.comparison import TraceComparison
from workbench.views import bar_table, palette
from workbench.views.bar_table import BarColumn

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# The host needs about as long for each launch as the simulator does for the kernel before it.
ONE_STREAM = (
    Call(0, [SimulatedKernel("_Z6expandPi", blocks=4, loads=16)]),
    Call(40, [SimulatedKernel("_Z5relaxPi", blocks=8, loads=19)]),
    Call(46, [SimulatedKernel("_Z7compactPi", blocks=2, loads=13)]),
    Call(32, [SimulatedKernel("_Z6reducePi", blocks=1, loads=10)]),
)
EARLY_HOST = tuple(call._replace(host_steps=0) for call in ONE_STREAM)
LATE_HOST = tuple(call._replace(host_steps=1000) for call in ONE_STREAM)
TWO_STREAMS = (
    Call(
        0,
        [
            SimulatedKernel("_Z5briefPi", blocks=2, loads=7, stream=1),
            SimulatedKernel("_Z7lengthyPi", blocks=8, loads=22, stream=2),
        ],
    ),
    Call(54, [SimulatedKernel("_Z6reducePi", blocks=1, loads=10)]),
)

Program = Sequence[Call]


def simulate(version: str, program: Program = ONE_STREAM, *, seed: int | None = None) -> Simulation:
    """Run the model once: on real threads, or with a `seed` under a schedule that repeats."""
    simulation = Simulation(program, version)
    if seed is None:
        on_real_threads(simulation.host(), simulation.simulator())
    else:
        by_seeded_schedule(seed, simulation.host(), simulation.simulator())
    return simulation


def log(version: str, program: Program = ONE_STREAM, *, seed: int | None = None) -> str:
    """One run's output, in the simulator's format."""
    return "\n".join(simulate(version, program, seed=seed).log) + "\n"


def trace(version: str, program: Program = ONE_STREAM, *, seed: int | None = None) -> Trace:
    """One run, known only from its log."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{version}{'' if seed is None else f'_seed{seed}'}.log"
        path.write_text(log(version, program, seed=seed))
        found = read_trace(path)
    here = Provenance.here("measured" if seed is None else "simulated")
    return dataclasses.replace(
        found, provenance=dataclasses.replace(here, device="CPU threads, with a model of GPGPU-Sim")
    )


def compare(version: str, program: Program = ONE_STREAM, *, runs: int = 30, seeded: bool = False) -> TraceComparison:
    return compare_traces(trace(version, program, seed=run if seeded else None) for run in range(runs))


def cycles(version: str = "original") -> list[int]:
    """The cycles that one run on real threads reports for each kernel: a function for `repeat` or the widget."""
    lines = log(version).splitlines()
    return [int(line.split()[-1]) for line in lines if line.startswith("gpu_sim_cycle")]


def instructions(program: Program) -> int:
    """How many instructions the program has, by its own definition."""
    return sum(kernel.instructions for call in program for kernel in call.kernels)


def scorecard(comparisons: Mapping[str, TraceComparison]) -> pl.DataFrame:
    """A row for each comparison, with the range of the totals at which its logs end."""
    rows = []
    for version, order in comparisons.items():
        row = {"version": version, "runs": order.runs, "distinct logs": order.distinct_orders}
        row["runs that accumulate"] = order.signs.filter(sign="accumulating-counters")["run"].n_unique()
        for title, counter in (("total cycles", "gpu_tot_sim_cycle"), ("total instructions", "gpu_tot_sim_insn")):
            totals = order.counters.filter(counter=counter).unique("run", keep="last").sort("value")["text"]
            row[title] = " to ".join(dict.fromkeys([totals[0], totals[-1]]))
        rows.append(row)
    return pl.DataFrame(rows)


def plot_versions(comparisons: Mapping[str, TraceComparison]) -> Figure:
    """For each version: how many logs it gave, how many runs missed a reset, and how much work it simulated."""
    table, first = scorecard(comparisons), next(iter(comparisons.values()))
    most = [
        int(order.counters.filter(counter="gpu_tot_sim_insn")["value"].to_numpy().max())
        for order in comparisons.values()
    ]
    return bar_table.plot(
        first.provenance,
        f"Each version in {first.runs} runs",
        list(comparisons),
        BarColumn("distinct logs", table["distinct logs"].to_list(), palette.ORANGE),
        BarColumn("runs whose<br>counters accumulate", table["runs that accumulate"].to_list(), palette.PURPLE),
        BarColumn("instructions simulated", most),
    )
