"""Case 5, Kokkos: random numbers that depend on the threads. The walks themselves are in the catalogue."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from workbench import ops
from workbench.cases.experiments import Experiments
from workbench.catalogue import algorithms
from workbench.catalogue.algorithms.entries import particle_walks
from workbench.core.arrays import Array, to_host
from workbench.core.cuda import nvrtc
from workbench.core.devices import Device, require_cupy, resolve_device
from workbench.execution.targets.kernel import Kernel
from workbench.measure.repeat import repeat
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep, sweep
from workbench.ops.operands import Determinism
from workbench.views import bar_table, palette, theme
from workbench.views.bar_table import BarColumn

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

WALKS = {
    "pool with locks": "walk_locked_pool",
    "pool indexed by particle": "walk_indexed_pool",
    "Philox keyed by thread": "walk_keyed_by_thread",
    "Philox keyed by particle": "walk_keyed_by_particle",
}
LAYERS = 64
TIMED_PARTICLES = 1 << 24

_GRIDS = [128, 512, 1024, 2048, 4096]
_LOCKED_BYTES, _INDEXED_BYTES = 12, 8  # a 64-bit state, and for the first a 32-bit lock


def locks_found_held(pool_size: int) -> Array:
    """Walk once with the locked pool, and count the states that each block's first thread had to pass over."""
    cupy, p = require_cupy("A pool with real locks"), _settings("walk_locked_pool")
    slots = _walk_with_ledger(p, pool_size)[1][:: p.block, 0]
    wanted = cupy.arange(0, p.size, p.block)
    return ((slots - wanted) % pool_size // p.block).astype(np.int32)


def unexplained_particles(pool_size: int) -> int:
    """Walk once with the locked pool, and count the depths that a replay of its ledger on the host gets wrong."""
    p = _settings("walk_locked_pool")
    depths, ledger = map(to_host, _walk_with_ledger(p, pool_size))
    slots, turns = ledger.T
    states, replayed = particle_walks.seeded_states(p.seed, pool_size, "cpu"), np.empty_like(depths)
    for turn in np.unique(turns):
        replayed[turns == turn] = particle_walks.walk_from(states, slots[turns == turn])
    return int(np.count_nonzero(replayed != depths))


def tally(determinism: Determinism, grid: int = 4096, device: Device = "auto") -> Array:
    """The energy that the particles leave in each layer of the slab, with their numbers keyed by particle.

    A particle's energy falls from 1 to 0 along the longest possible walk; it leaves what remains where it stops.
    """
    depths = _walker("walk_keyed_by_particle", resolve_device(device), grid=grid)()
    share = depths / particle_walks.FLIGHTS
    return ops.scatter_add((share * LAYERS).astype(np.int32), 1 - share, LAYERS, determinism=determinism)


def costs(timed: Sweep, pool_size: int) -> pl.DataFrame:
    """A row per generator: its time in the experiment "times", and the state that it keeps on that GPU."""
    state_bytes = [_LOCKED_BYTES * pool_size, _INDEXED_BYTES * TIMED_PARTICLES, 0, 0]
    return timed.table.select(
        "generator",
        milliseconds=(1e3 * pl.col("median_seconds")).round(3),
        state_MiB=(pl.Series(state_bytes) / 2**20).round(1),
    )


def plot_costs(timed: Sweep, pool_size: int) -> Figure:
    generators, milliseconds, state = (column.to_list() for column in costs(timed, pool_size))
    columns = BarColumn("ms a walk (median)", milliseconds, palette.GREY), BarColumn("MiB of state", state)
    return bar_table.plot(timed.provenance, "The cost of each generator", generators, *columns)


def plot_locks(held: Study) -> Figure:
    """The experiment "locks_held" in its first run and, mirrored below it, the next run to differ."""
    pool_size, block = held.parameters["pool_size"], _settings("walk_locked_pool").block
    figure = theme.figure("Locks that each block's first thread found held", held.provenance, xaxis_title="thread")
    for run, side, colour in zip(held.kept_runs, (1, -1), palette.SERIES, strict=False):
        counts, line = held.output(run), {"width": 1, "color": colour}
        hover = {"customdata": counts, "hovertemplate": "thread %{x:,}: %{customdata} held"}
        figure.add_scatter(dx=block, y=side * counts, mode="lines", line=line, name=f"run {run}", **hover)
    most = int(held.maximum().max())
    figure.update_xaxes(exponentformat="none", separatethousands=True)
    figure.update_yaxes(title="locks held", labelalias={f"−{count}": str(count) for count in range(2 * most)})
    edge = {"dash": "dot", "width": 1, "color": palette.GREY}
    label = f"the pool's {pool_size:,} states "
    return figure.add_vline(pool_size, line=edge, annotation_text=label, annotation_position="top left")


def _settings(walk: str, **changes: int) -> SimpleNamespace:
    return SimpleNamespace(**algorithms.get(walk).checked(**changes))


def _walker(walk: str, place: str, **changes: int) -> Callable[[], Array]:
    entry, p = algorithms.get(walk), _settings(walk, **changes)
    return (entry.on_gpu(p) if place == "gpu" else entry.twin(p, np.random.default_rng(p.seed))).call


def _walk_with_ledger(p: SimpleNamespace, pool_size: int) -> tuple[Array, Array]:
    ledger = require_cupy("A pool with real locks").empty((p.size, 2), np.uint32)
    return particle_walks.walk_with_locks(p, pool_size, ledger), ledger


def _times() -> Sweep:
    walkers = {generator: _walker(walk, "gpu", size=TIMED_PARTICLES) for generator, walk in WALKS.items()}

    def walk(generator: str) -> Array:
        return walkers[generator]()

    return sweep(walk, over={"generator": list(WALKS)}, runs=30, keep=0, progress=False)


def _exact_tally() -> Sweep:
    kernel = Kernel(nvrtc.source("cases/tally.cu"), "tally", grid=4096, block=256)
    depths = _walker("walk_keyed_by_particle", "gpu")()
    args = depths, require_cupy("The tally's kernel").zeros(LAYERS, np.float32), depths.size
    return sweep(kernel, args, over={"exact_atomics": [False, True], "grid": [128, 4096]}, runs=100, progress=False)


def _across(walk: str, **over: list[int]) -> Callable[[], Sweep]:
    return lambda: algorithms.get(walk).sweep(over, runs=100, device="gpu")


def _with_this_pool(fn: Callable[[int], Any], runs: int) -> Callable[[], Study]:
    return lambda: repeat(fn, kwargs={"pool_size": particle_walks.pool_size_here()}, runs=runs, keep=0)


_EXPERIMENTS = Experiments(
    "kokkos",
    {
        "locked_pool": _across("walk_locked_pool", grid=_GRIDS),
        "locks_held": _with_this_pool(locks_found_held, runs=20),
        "replay": _with_this_pool(unexplained_particles, runs=5),
        "indexed_pool": _across("walk_indexed_pool", grid=[128, 4096], launches=[1, 4]),
        "keyed_by_thread": _across("walk_keyed_by_thread", grid=[128, 1024, 4096]),
        "keyed_by_particle": _across("walk_keyed_by_particle", grid=[128, 4096], launches=[1, 4]),
        "atomic_tally": lambda: repeat(tally, kwargs={"determinism": "not_guaranteed"}, keep=0),
        "fixed_tally": lambda: sweep(tally, kwargs={"determinism": "gpu_to_gpu"}, over={"grid": [128, 4096]}, runs=100),
        "exact_tally": _exact_tally,
        "times": _times,
    },
)
result, record = _EXPERIMENTS.result, _EXPERIMENTS.record
