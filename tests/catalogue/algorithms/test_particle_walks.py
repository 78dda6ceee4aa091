import numpy as np
import pytest

import workbench as wb
from workbench.catalogue.algorithms.entries import particle_walks

SMALL = {"size": 5000, "grid": 64, "block": 32, "seed": 3}
THREADS = SMALL["grid"] * SMALL["block"]
PARTICLES = [0, 1, THREADS - 1, THREADS, 2 * THREADS + 5, SMALL["size"] - 1]
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])


def depths(walk, device, **changes):
    return wb.algorithms.get(walk).run(2, device, **SMALL | changes).output()


def xorshift_flights(slot, earlier_particles=0):
    state = int(wb.random.integers(SMALL["seed"], 1, low=1, high=2**64, offset=slot, device="cpu")[0])
    flights = []
    for _ in range(16 * (earlier_particles + 1)):
        state ^= state >> 12
        state ^= state << 25 & (2**64 - 1)
        state ^= state >> 27
        flights.append((state * 2685821657736338717 % 2**64 >> 40) / 2**24)
    return np.float32(flights[-16:])


def philox_flights(item, earlier_particles=0):
    return wb.random.uniform(SMALL["seed"], 16, 16 * earlier_particles, item=item, device="cpu")


@on_both
@pytest.mark.parametrize(
    ("walk", "flights"),
    [
        ("walk_locked_pool", lambda particle: xorshift_flights(particle % THREADS, particle // THREADS)),
        ("walk_indexed_pool", xorshift_flights),
        ("walk_keyed_by_thread", lambda particle: philox_flights(particle % THREADS, particle // THREADS)),
        ("walk_keyed_by_particle", philox_flights),
    ],
)
def test_each_particle_gets_the_numbers_that_the_scheme_gives_it(walk, flights, device):
    """With so few threads, nobody finds a lock held."""
    assert depths(walk, device)[PARTICLES].tolist() == [np.cumsum(flights(particle))[-1] for particle in PARTICLES]


@pytest.mark.gpu
@pytest.mark.parametrize("walk", ["walk_indexed_pool", "walk_keyed_by_particle"])
@pytest.mark.parametrize("launches", [2, 8, 16])
def test_a_walk_resumes_across_launches(walk, launches):
    assert wb.compare(depths(walk, "gpu", launches=launches, grid=100), depths(walk, "cpu")).equal


def test_the_modelled_pool_varies_only_with_more_threads_than_states():
    full = particle_walks.MODELLED_POOL_SIZE // 256
    grid = wb.algorithms.get("walk_locked_pool").sweep({"grid": [full, 2 * full]}, 3, "cpu", size=600_000)
    assert grid.table["distinct"].to_list() == [1, 3]
    for study in grid.studies:  # 16 uniform flights have mean 8 and variance 4/3
        assert study.output().mean() == pytest.approx(8, abs=0.01)
        assert study.output().var() == pytest.approx(4 / 3, abs=0.02)
