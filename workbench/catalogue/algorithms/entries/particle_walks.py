"""One Monte Carlo walk with four sources of random numbers, from the lock-based pool of Kokkos to Philox."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench import random
from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.parameters import BLOCK, GRID, SEED, SIZE, Parameter
from workbench.catalogue.algorithms.schedule import Schedule
from workbench.catalogue.algorithms.trial import Trial
from workbench.core.arrays import Array
from workbench.core.cuda import nvrtc
from workbench.core.devices import Device

FLIGHTS = 16
MODELLED_POOL_SIZE = 132 * 2048  # an H100's


def pool_size_here() -> int:
    """One state for every thread that the current GPU can run at once."""
    import cupy

    attributes = cupy.cuda.Device().attributes
    return int(attributes["MultiProcessorCount"] * attributes["MaxThreadsPerMultiProcessor"])


def seeded_states(seed: int, count: int, device: Device) -> Array:
    return random.integers(seed, count, low=1, high=2**64, device=device)  # xorshift never leaves 0


def walk_with_locks(p: SimpleNamespace, pool_size: int, ledger: Array | None = None) -> Array:
    """The depths, from the GPU. `ledger`, uint32[size, 2], receives each particle's slot and its turn there."""
    import cupy

    depths, locks = cupy.zeros(p.size, np.float32), cupy.zeros(pool_size, np.int32)
    logs = (np.uint64(0), np.uint64(0)) if ledger is None else (ledger, cupy.zeros(pool_size, np.uint32))
    states = seeded_states(p.seed, pool_size, "gpu")
    _launch("walk_locked_pool", p, depths, FLIGHTS, states, locks, np.uint32(pool_size), *logs)
    return depths


def walk_from(states: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The depth of one particle for each of these distinct slots, on the host. Their states advance."""
    state, depths = states[slots], np.zeros(slots.size, np.float32)
    for _ in range(FLIGHTS):
        state ^= state >> 12
        state ^= state << 25
        state ^= state >> 27
        depths += (state * 0x2545F4914F6CDD1D >> 40).astype(np.float32) / 2**24
    states[slots] = state
    return depths


def _launch(name: str, p: SimpleNamespace, depths: Array, flights: int, *generator: Any) -> None:
    arguments = (depths, np.uint64(p.size), np.int32(flights), *generator)
    nvrtc.kernel("cases/kokkos.cu", name)((p.grid,), (p.block,), arguments)


def _locked_on_gpu(p: SimpleNamespace) -> Trial:
    pool_size = pool_size_here()
    return Trial(lambda: walk_with_locks(p, pool_size))


def _locked_twin(p: SimpleNamespace, rng: np.random.Generator) -> Trial:
    """Blocks run in waves that fill the pool. Of those that want the same states, the first gets them."""
    schedule, places = Schedule(p, rng), MODELLED_POOL_SIZE // p.block
    seeded, threads = seeded_states(p.seed, MODELLED_POOL_SIZE, "cpu"), np.arange(p.block)

    def call() -> np.ndarray:
        schedule.next_run()
        states, depths = seeded.copy(), np.empty(p.size, np.float32)
        for wave in np.split(schedule.block_order(), range(places, p.grid, places)):
            slots = (_settled(wave % places, places)[:, None] * p.block + threads).ravel()
            ranks = (wave[:, None] * p.block + threads).ravel()
            for first in range(0, p.size, p.grid * p.block):
                busy = first + ranks < p.size
                depths[first + ranks[busy]] = walk_from(states, slots[busy])
        return depths

    return Trial(call)


def _settled(wanted: np.ndarray, places: int) -> np.ndarray:
    """A place for each claimant: the one it wants if it is the first to ask, or else one that nobody wants."""
    late = np.ones(wanted.size, bool)
    late[np.unique(wanted, return_index=True)[1]] = False
    settled = wanted.copy()
    settled[late] = np.setdiff1d(np.arange(places), wanted)[: late.sum()]
    return settled


def _indexed_on_gpu(p: SimpleNamespace, depths: Array) -> None:
    states = seeded_states(p.seed, p.size, "gpu")
    for _ in range(p.launches):
        _launch("walk_indexed_pool", p, depths, FLIGHTS // p.launches, states)


def _indexed_twin(p: SimpleNamespace) -> np.ndarray:
    return walk_from(seeded_states(p.seed, p.size, "cpu"), np.arange(p.size))


def _by_thread_on_gpu(p: SimpleNamespace, depths: Array) -> None:
    _launch("walk_keyed_by_thread", p, depths, FLIGHTS, np.uint64(p.seed))


def _by_thread_twin(p: SimpleNamespace) -> np.ndarray:
    particles_before, threads = np.divmod(np.arange(p.size), p.grid * p.block)
    return _philox_depths(p.seed, threads, particles_before * FLIGHTS)


def _by_particle_on_gpu(p: SimpleNamespace, depths: Array) -> None:
    flights = FLIGHTS // p.launches
    for done in range(0, FLIGHTS, flights):
        _launch("walk_keyed_by_particle", p, depths, flights, np.uint64(p.seed), np.uint64(done))


def _by_particle_twin(p: SimpleNamespace) -> np.ndarray:
    return _philox_depths(p.seed, np.arange(p.size), 0)


def _philox_depths(seed: int, items: np.ndarray, positions: np.ndarray | int) -> np.ndarray:
    """What `random.uniform(seed, FLIGHTS, position, item=item)` adds up to, for all the items at once."""
    counters, depths = np.zeros((items.size, 4), np.uint32), np.zeros(items.size, np.float32)
    counters[:, 2] = items
    for flight in range(0, FLIGHTS, 4):
        counters[:, 0] = (positions + flight) // 4
        for words in random.philox4x32(counters, [seed, 0]).T:
            depths += (words >> 8).astype(np.float32) / 2**24
    return depths


def _from_the_surface(walk: Callable[[SimpleNamespace, Array], None]) -> Callable[..., Trial]:
    """Each run starts its particles at depth 0."""

    def call(p: SimpleNamespace) -> Array:
        import cupy

        depths = cupy.zeros(p.size, np.float32)
        walk(p, depths)
        return depths

    return lambda p: Trial(lambda: call(p))


def _without_schedule(twin: Callable[[SimpleNamespace], np.ndarray]) -> Callable[..., Trial]:
    """Timing plays no part in these walks, so one computation serves every run."""
    return lambda p, _: Trial(twin(p).copy)


_PARAMETERS = (
    dataclasses.replace(GRID, default=4096, low=64),
    BLOCK,
    dataclasses.replace(SIZE, description="Particles", high=1 << 26),
    dataclasses.replace(SEED, description="Seeds the generator, and the schedule of a simulation"),
)
_LAUNCHES = Parameter("launches", 1, "Launches that the walk is split over", (1, 2, 4, 8, 16), launch=True)
_SHARED: dict[str, Any] = {
    "group": "Random numbers",
    "make_inputs": lambda p, device: (),
    "recorded_settings": ({}, {"grid": 1024}),
}

ALGORITHMS = (
    Algorithm(
        name="walk_locked_pool",
        title="Random walk: a pool with locks",
        description="A thread locks a generator's state from a pool, and moves on to another if it is held. "
        "With more threads than states, timing decides which numbers a particle gets.",
        guarantee="not_guaranteed",
        parameters=_PARAMETERS,
        on_gpu=_locked_on_gpu,
        twin=_locked_twin,
        **_SHARED,
    ),
    Algorithm(
        name="walk_indexed_pool",
        title="Random walk: a state for each particle",
        description="The pool is indexed by particle, so it needs no locks, and takes 8 bytes a particle. "
        "A later launch resumes each sequence where it stopped.",
        guarantee="gpu_to_gpu",
        parameters=(*_PARAMETERS, _LAUNCHES),
        on_gpu=_from_the_surface(_indexed_on_gpu),
        twin=_without_schedule(_indexed_twin),
        **_SHARED,
    ),
    Algorithm(
        name="walk_keyed_by_thread",
        title="Random walk: Philox keyed by thread",
        description="Each thread has its own counter-based sequence. Timing plays no part, "
        "but another number of threads gives the particles other numbers.",
        guarantee="run_to_run",
        parameters=_PARAMETERS,
        on_gpu=_from_the_surface(_by_thread_on_gpu),
        twin=_without_schedule(_by_thread_twin),
        **_SHARED,
    ),
    Algorithm(
        name="walk_keyed_by_particle",
        title="Random walk: Philox keyed by particle",
        description="Each particle has its own counter-based sequence, from wb::Random. "
        "It keeps no state: a later launch needs only the count of numbers drawn.",
        guarantee="gpu_to_gpu",
        parameters=(*_PARAMETERS, _LAUNCHES),
        on_gpu=_from_the_surface(_by_particle_on_gpu),
        twin=_without_schedule(_by_particle_twin),
        **_SHARED,
    ),
)
