import numpy as np
import pytest

import workbench as wb

NAMES = wb.algorithms.names()
SMALL = {"size": 20_011}


@pytest.fixture(params=NAMES)
def algorithm(request):
    return wb.algorithms.get(request.param)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def corners(algorithm):
    """Each parameter at each end of its range, but for sizes that only cost time."""
    yield SMALL
    for parameter in algorithm.parameters:
        ends = parameter.choices or (parameter.low, min(parameter.high, 4099))
        for value in ends if isinstance(ends[0], str) else (ends[0], ends[-1]):
            yield SMALL | {parameter.name: value}


def promised_stable(algorithm):
    studies = algorithm.recordings().studies
    return [study for study in studies if study.parameters.get("determinism", algorithm.guarantee) != "not_guaranteed"]


def test_legal_parameters_give_right_answers(algorithm, device):
    for params in corners(algorithm):
        study = algorithm.run(2, device, reference=algorithm.right_answer is not None, **params)
        assert study.source == {"cpu": "simulated", "gpu": "measured"}[device]
        for error in study.accuracy:
            assert error.max_absolute <= 1e-3 * error.scale, params
        if study.order is not None:
            assert study.order.positions.sum(axis=0).tolist() == study.order.positions.sum(axis=1).tolist(), params
            assert study.order.table["runs"].sum() == 2


def test_compaction_keeps_the_right_items(device):
    values = wb.random.normal(0, SMALL["size"], device="cpu")
    kept = wb.algorithms.get("compaction").run(1, device, **SMALL).output()
    assert np.sort(kept).tolist() == np.sort(values[values > 0.5]).tolist()


@pytest.mark.slow
def test_a_simulation_is_seeded_and_stays_a_simulation(algorithm, tmp_path):
    first, second = (algorithm.run(10, "cpu", size=300_000) for _ in range(2))
    assert first.table["digest"].equals(second.table["digest"])
    assert first.reproducible == (algorithm.guarantee != "not_guaranteed")
    assert wb.load(first.save(tmp_path / "simulated.wb")).source == "simulated"


@pytest.mark.slow
def test_recordings_cover_the_declared_settings(algorithm):
    for setting in algorithm.recorded_settings:
        study = algorithm.recorded(**setting)
        assert (study.source, study.runs) == ("recorded", 100)
        assert "NVIDIA" in study.provenance.device
    assert all(study.reproducible for study in promised_stable(algorithm))
    assert algorithm.guarantee != "not_guaranteed" or not algorithm.recordings().reproducible


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if wb.algorithms.get(name).guarantee != "not_guaranteed"])
def test_stable_twins_have_the_bits_recorded_on_the_gpu(name):
    algorithm = wb.algorithms.get(name)
    for study in promised_stable(algorithm):
        assert algorithm.run(1, "cpu", **study.parameters).digest == study.digest, study.parameters


def test_the_fixed_tree_changes_with_the_launch(device):
    grid = wb.algorithms.get("tree_sum").sweep({"grid": [1, 7, 132], "block": [32, 256]}, 3, device)
    assert (grid.reproducible, grid.invariant) == (True, False)


def test_one_stream_and_one_thread_give_one_order(device):
    study = wb.algorithms.get("concurrent_kernels").run(20, device, streams=1, threads=1)
    assert study.order.table.select("runs", "begins").rows() == [(20, "A B C D E F")]
    assert study.reproducible


def test_the_shown_code_repeats_the_study():
    study = wb.algorithms.get("atomic_sum").run(5, "cpu", block=64, size=1000, dtype=np.float64)
    assert eval(study.code, {"wb": wb}).table["digest"].equals(study.table["digest"])


@pytest.mark.parametrize("name", wb.algorithms.names())
def test_the_shown_code_gives_a_recording_again(name):
    study = wb.algorithms.get(name).recordings().studies[-1]
    again = eval(study.code, {"wb": wb})
    assert (again.source, again.parameters, again.digest) == ("recorded", study.parameters, study.digest)


def test_a_sweep_measures_the_error_of_each_setting():
    grid = wb.algorithms.get("tree_sum").sweep({"size": [10, 5000]}, 2, "cpu", reference=True)
    alone = wb.algorithms.get("tree_sum").run(2, "cpu", size=5000, reference=True)
    for each in (grid, eval(grid.code, {"wb": wb})):
        assert each.studies[1].accuracy[0].max_absolute == alone.accuracy[0].max_absolute > 0
    assert "error, ULP" in grid._repr_html_()


@pytest.mark.no_gpu
def test_without_a_gpu_the_source_is_never_measured():
    algorithm = wb.algorithms.get("atomic_sum")
    assert (algorithm.run().source, algorithm.run(runs=3).source) == ("recorded", "simulated")
    with pytest.raises(wb.WorkbenchError, match=r"device='gpu' needs a GPU.*device='cpu'"):
        algorithm.run(device="gpu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 100}, "block=100.*32, 64"),
        ({"grid": 0}, "grid=0.*from 1"),
        ({"grid": True}, "grid=True"),
        ({"blocks": 4}, "no parameter 'blocks'.*grid, block"),
        ({"runs": 0}, "runs=0"),
        ({"device": "cuda"}, "device='cuda'.*'gpu'"),
    ],
)
def test_illegal_parameters_are_named(options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.algorithms.get("atomic_sum").run(**options)


def test_a_parameter_is_swept_or_fixed():
    with pytest.raises(wb.WorkbenchError, match="'block' is both"):
        wb.algorithms.get("atomic_sum").sweep({"block": [32]}, block=64)


def test_an_unknown_name_lists_the_catalogue():
    with pytest.raises(wb.WorkbenchError, match=r"'atomic'.*atomic_sum"):
        wb.algorithms.get("atomic")
