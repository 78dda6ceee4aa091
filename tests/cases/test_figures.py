"""The figures that the notebooks' prose speaks of, on the recordings."""

import numpy as np
import pytest

import workbench as wb
from workbench.cases import checksum, cub, gpgpusim, kokkos, nvbit, training
from workbench.core.installation import bundled


def recorded(name):
    return wb.load(bundled("data") / "cases" / f"{name}.wb")


def test_only_racing_threads_multiply_the_start_orders():
    figure = nvbit.recorded().plot()
    orders = dict(zip(map(str.strip, figure.layout.yaxis.ticktext), figure.data[0].x, strict=True))
    assert [setup for setup, count in orders.items() if count > 1] == ["6 threads, 6 streams", "6 threads, 1 stream"]


def test_only_the_patch_simulates_more_than_the_program():
    versions = {name: gpgpusim.compare(name, gpgpusim.TWO_STREAMS, runs=2, seeded=True) for name in gpgpusim.VERSIONS}
    extra = np.array(gpgpusim.plot_versions(versions).data[2].x) - gpgpusim.instructions(gpgpusim.TWO_STREAMS)
    assert np.sign(extra).tolist() == [0, 1, 0]


def test_each_level_has_its_own_time():
    levels = recorded("cub/levels")
    for bars in cub.plot_costs(levels).data:
        seconds = levels.table.filter(determinism=bars.name)["median_seconds"]
        np.testing.assert_allclose(bars.y, 1e3 * seconds, atol=1e-3)


def test_the_host_meets_the_first_launch_and_its_iteration_meets_all():
    once, iterated, device = (
        list(trace.y) for trace in checksum.plot_against_the_host(recorded("checksum/launches")).data
    )
    assert device == iterated
    assert device[0] == once[0]
    assert min(abs(value - once[0]) for value in device[1:]) > 2**32 / 50, "a dot would seem to lie on the line"


def test_the_indexed_pool_keeps_eight_bytes_for_each_particle():
    assert list(kokkos.plot_costs(recorded("kokkos/times"), 1 << 20).data[1].x) == [12, 128, 0, 0]


def test_the_losses_are_drawn_without_the_steps_numbers():
    symptom = recorded("training/symptom")
    line = training.plot_losses(symptom).data[0]
    first, other = (symptom.output(run)[1::2].view(np.int32) for run in symptom.kept_runs[:2])
    assert list(line.x) == list(range(100))
    assert list(line.y) == np.abs(first - other).tolist()


def test_the_training_times_cover_the_script_and_both_fixes():
    table = recorded("training/times").table
    assert table.select("version", "reproducible").rows() == [
        ("unmodified", False),
        ("changed", True),
        ("switched", True),
    ]


@pytest.mark.parametrize("case", ["checksum", "cub", "kokkos", "pipeline", "training"])
def test_the_times_that_a_notebook_compares_are_from_one_gpu(case):
    results = map(wb.load, (bundled("data") / "cases" / case).glob("*.wb"))
    timed = [result for result in results if result.kind in ("study", "sweep")]
    studies = [study for result in timed for study in getattr(result, "studies", [result])]
    gpus = {study.provenance.device.partition("NVIDIA ")[2] for study in studies}
    assert len(gpus - {""}) == 1
