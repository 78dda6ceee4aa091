"""The notebook's claims, against the recordings and, where they do not rest on timing, against this GPU."""

import numpy as np
import pytest

import workbench as wb
from workbench.cases import kokkos
from workbench.catalogue.algorithms.entries import particle_walks
from workbench.core.installation import bundled

RECORDINGS = bundled("data") / "cases" / "kokkos"


def recorded(name):
    return wb.load(RECORDINGS / f"{name}.wb")


def test_the_pool_depends_on_the_threads_and_varies_once_they_outnumber_its_states():
    table, pool_size = recorded("locked_pool").table, recorded("locks_held").parameters["pool_size"]
    assert table["reproducible"].to_list() == (table["grid"] * 256 <= pool_size).to_list()
    assert table["reproducible"].n_unique() == 2
    assert table["digest"].is_unique().all()


def test_atomics_vary_the_tally_by_rounding_alone():
    study = recorded("atomic_tally")
    assert not study.reproducible
    for extreme in (study.minimum(), study.maximum()):
        np.testing.assert_allclose(extreme, recorded("fixed_tally").studies[0].output(), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "invariant"),
    [("indexed_pool", True), ("keyed_by_thread", False), ("keyed_by_particle", True), ("fixed_tally", True)],
)
def test_only_keying_by_the_work_is_invariant(name, invariant):
    grid = kokkos.result(name)
    assert grid.source == ("measured" if wb.gpu_available() else "recorded")
    assert (grid.reproducible, grid.invariant) == (True, invariant)
    assert grid.table["digest"].equals(recorded(name).table["digest"])


def test_exact_atomics_give_the_kernel_the_fixed_tally():
    swept, fixed = kokkos.result("exact_tally"), recorded("fixed_tally").studies[0].output()
    assert swept.table["reproducible"].equals(swept.table["exact_atomics"])
    for study in swept.studies[2:]:
        assert wb.compare(*study.output().values(), fixed).equal


def test_the_ledger_explains_every_particle():
    assert kokkos.result("replay").maximum() == 0


@pytest.mark.gpu
def test_a_wrong_ledger_does_not(monkeypatch):
    walk = particle_walks.walk_with_locks

    def swapping_two_entries(p, pool_size, ledger):
        depths = walk(p, pool_size, ledger)
        ledger[:2] = ledger[1::-1].copy()
        return depths

    monkeypatch.setattr(particle_walks, "walk_with_locks", swapping_two_entries)
    assert kokkos.unexplained_particles(particle_walks.pool_size_here()) == 2


def test_the_host_computes_the_recorded_tally_and_it_holds_all_the_energy():
    tally = kokkos.tally("gpu_to_gpu", device="cpu")
    assert wb.compare(tally, recorded("fixed_tally").studies[0].output()).equal
    assert tally.sum() == pytest.approx(2**20 / 2, rel=1e-3)  # on average a particle walks half the way


def test_costs_count_each_generators_state():
    costs = kokkos.costs(recorded("times"), pool_size=2**18)
    assert costs["generator"].to_list() == list(kokkos.WALKS)
    assert costs["state_MiB"].to_list() == [3, 128, 0, 0]


def test_the_figure_shows_two_runs_that_differ():
    first, second = kokkos.plot_locks(recorded("locks_held")).data
    assert len(first.y) == len(second.y) == 4096
    assert not np.array_equal(first.y, -second.y)


def test_an_unknown_experiment_is_explained():
    with pytest.raises(wb.WorkbenchError, match=r"name='pool'.*'locked_pool'"):
        kokkos.result("pool")
