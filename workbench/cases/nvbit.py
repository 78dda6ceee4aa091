"""Case 1: kernels that run in another order each time, as NVBit showed for a TensorFlow job."""

from __future__ import annotations

import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from workbench.core.cuda import nvrtc
from workbench.core.devices import gpu_available, require_cupy, wait_for_gpu
from workbench.core.installation import bundled
from workbench.formats.traces.reading import read_trace
from workbench.formats.traces.trace import Trace
from workbench.measure.loading import load
from workbench.measure.traces import cupti
from workbench.measure.traces.capturing import capture
from workbench.measure.traces.comparing import compare_traces
from workbench.measure.traces.comparison import TraceComparison
from workbench.views import bar_table, palette
from workbench.views.bar_table import BarColumn

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

REPORTED_INSTRUCTIONS = ((5364219, 5359877, 21086275, 21082484), (5357397, 5356351, 21070770, 5358753))
_REPORTED_BLOCKS = 102
_REPORTED_KERNEL = "void tensorflow::functor::FillPhiloxRandomKernelLaunch<TruncatedNormalDistribution<…, float> >(…)"

KERNELS = ("init_embedding", "init_query", "init_key", "init_value", "init_hidden", "init_output")
_GRID, _BLOCK = 4, 128
# Each kernel is shorter than the one before by about the time of a launch, so that their ends race.
_STEPS = [100_000 - 5_000 * index for index in range(len(KERNELS))]


@dataclass(frozen=True)
class Setup:
    threads: int
    streams: int
    in_turn: bool = False
    """Whether each thread waits with its launch until the kernel before has been launched."""

    @property
    def file_name(self) -> str:
        return f"threads{self.threads}_streams{self.streams}{'_in_turn' if self.in_turn else ''}.wb"


SETUPS = {
    "1 thread, 1 stream": Setup(1, 1),
    "1 thread, 6 streams": Setup(1, 6),
    "6 threads, 6 streams": Setup(6, 6),
    "6 threads, 1 stream": Setup(6, 1),
    "6 threads in turn, 6 streams": Setup(6, 6, in_turn=True),
    "6 threads in turn, 1 stream": Setup(6, 1, in_turn=True),
}


@dataclass(frozen=True)
class StreamExperiment:
    orders: dict[str, TraceComparison]
    microseconds: dict[str, float]
    """The median time from the call to the last kernel's end, with no profiler recording."""

    @property
    def origin(self) -> str:
        return next(iter(self.orders.values())).provenance.describe()

    def table(self, *setups: str) -> pl.DataFrame:
        """A row for each of `setups`, or for all."""
        return pl.DataFrame(
            {
                "setup": name,
                "runs": self.orders[name].runs,
                "start orders": self.orders[name].distinct_orders,
                "finishing orders": self.orders[name].distinct_finishing_orders,
                "within a stream": self.orders[name].changes["within_stream"],
                "interleaving": self.orders[name].changes["interleaving"],
                "µs a run": round(self.microseconds[name]),
            }
            for name in setups or self.orders
        )

    def plot(self, *setups: str) -> Figure:
        """The orders and the time of each of `setups`, or of all."""
        table, first = self.table(*setups), next(iter(self.orders.values()))
        return bar_table.plot(
            first.provenance,
            f"Distinct orders in {first.runs} runs of each setup",
            table["setup"].to_list(),
            BarColumn("start orders", table["start orders"].to_list(), palette.ORANGE),
            BarColumn("finishing orders", table["finishing orders"].to_list(), palette.PURPLE),
            BarColumn("µs a run (median)", table["µs a run"].to_list(), palette.GREY),
        )


def reported_runs() -> list[Trace]:
    """The report's two runs: its figures, written as NVBit writes them and read back."""
    traces = []
    with tempfile.TemporaryDirectory() as folder:
        for run, counts in enumerate(REPORTED_INSTRUCTIONS):
            lines = (
                f"kernel {index} - {_REPORTED_KERNEL} - #thread-blocks {_REPORTED_BLOCKS},  "
                f"kernel instructions {count}, total instructions {total}\n"
                for index, (count, total) in enumerate(zip(counts, accumulate(counts), strict=True))
            )
            path = Path(folder) / f"report_{run}.log"
            path.write_text("".join(lines), encoding="utf-8")
            traces.append(read_trace(path))
    return traces


@contextmanager
def workload(setup: Setup) -> Iterator[Callable[[], None]]:
    """A function that launches the six kernels from a pool of host threads, as a framework's executor does."""
    cupy = require_cupy("The kernel-order workload")
    kernels = [nvrtc.kernel("cases/kernel_order.cu", name) for name in KERNELS]
    weights = [cupy.empty(_GRID * _BLOCK, np.float32) for _ in KERNELS]
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(setup.streams)]
    patience = 60  # seconds after which a thread stops waiting for one that has failed

    def launch_share(thread: int, ready: threading.Barrier, launched: list[threading.Event]) -> None:
        ready.wait(patience)
        for index in range(thread, len(KERNELS), setup.threads):
            if setup.in_turn and index:
                launched[index - 1].wait(patience)
            arguments = weights[index], np.int32(_STEPS[index])
            kernels[index]((_GRID,), (_BLOCK,), arguments, stream=streams[index % setup.streams])
            launched[index].set()

    def initialise() -> None:
        ready, launched = threading.Barrier(setup.threads), [threading.Event() for _ in KERNELS]
        for share in [pool.submit(launch_share, thread, ready, launched) for thread in range(setup.threads)]:
            share.result()

    with ThreadPoolExecutor(setup.threads, initializer=weights[0].device.use) as pool:
        yield initialise
    wait_for_gpu()


def measure(runs: int = 200) -> StreamExperiment:
    """Time and capture each setup on this machine's GPU."""
    microseconds, orders = {}, {}
    for name, setup in SETUPS.items():  # all timings come first, since CUPTI slows launches a little once attached
        with workload(setup) as initialise:
            microseconds[name] = statistics.median(_microseconds(initialise) for _ in range(runs))
    for name, setup in SETUPS.items():
        with workload(setup) as initialise:
            orders[name] = compare_traces(capture(initialise, runs=runs, progress=False))
    return StreamExperiment(orders, microseconds)


def _microseconds(initialise: Callable[[], None]) -> float:
    began = time.perf_counter()
    initialise()
    wait_for_gpu()
    return (time.perf_counter() - began) * 1e6


def record(folder: Path) -> None:
    measured = measure()
    for name, setup in SETUPS.items():
        measured.orders[name].save(folder / setup.file_name)
    times = {"setup": list(SETUPS), "microseconds": list(measured.microseconds.values())}
    pl.DataFrame(times).write_csv(folder / "times.csv", float_precision=1)


def recorded() -> StreamExperiment:
    folder = bundled("data") / "cases" / "nvbit"
    orders = {name: load(folder / setup.file_name) for name, setup in SETUPS.items()}
    return StreamExperiment(orders, dict(pl.read_csv(folder / "times.csv").rows()))


def experiment() -> StreamExperiment:
    """Measured here where there are a GPU and CUPTI, and otherwise recorded. `origin` says which."""
    return measure() if gpu_available() and cupti.is_installed() else recorded()
