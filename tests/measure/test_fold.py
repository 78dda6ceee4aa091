import dataclasses

import numpy as np
import pytest

import workbench as wb
from tests.measure import oracle


def replay(arrays, **options):
    return wb.repeat(iter(arrays).__next__, runs=len(arrays), **options)


def figures(study):
    (leaf,) = study.outputs
    return {
        "rows": study.table.select("digest", "differing", "max_ulp", "nan_mismatches", "first_index").rows(),
        "flips": leaf.flips.tolist(),
        "histogram": leaf.ulp_histogram.tolist(),
        "changed": leaf.spread.changed,
        "max_ulp": study.max_ulp,
    }


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize(("size", "share"), [(1, 1), (7, 0.5), (613, 0.05), (613, 0.9)])
def test_statistics_match_the_oracle(xp, dtype, size, share):
    runs = oracle.awkward_runs(dtype, size, 4, seed=size, share=share)
    assert figures(replay([oracle.to(xp, run) for run in runs])) == oracle.statistics(runs)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64", "int8"])
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[1:],
        lambda a: a[::-3],
        lambda a: a.reshape(20, 30).T,
        lambda a: a.reshape(20, 30)[3:, 4:9],
        lambda a: np.broadcast_to(a[:5], (4, 5)),
    ],
    ids=["misaligned", "backwards", "transposed", "window", "broadcast"],
)
def test_views_are_read_in_c_order(xp, dtype, view):
    runs = oracle.awkward_runs(dtype, 600, 3, seed=1)
    study = replay([view(oracle.to(xp, run)) for run in runs])
    assert figures(study) == oracle.statistics([view(run) for run in runs])


@pytest.mark.slow
def test_host_chunks_join_up():
    runs = oracle.awkward_runs("float32", 70_001, 2, seed=2, share=0.01)
    runs[1][:40_000] = runs[0][:40_000]
    assert figures(replay(runs)) == oracle.statistics(runs)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "size"),
    [*((dtype, 300_007) for dtype in oracle.DTYPES), ("complex128", 5_000_011)],
)
def test_device_agrees_with_host_on_many_blocks(dtype, size):
    import cupy

    runs = oracle.awkward_runs(dtype, size, 3, seed=3, share=0.9)
    host, device = replay(runs), replay([oracle.to(cupy, run) for run in runs])
    assert figures(device) == figures(host)
    np.testing.assert_equal(*(dataclasses.asdict(study.outputs[0].spread) for study in (device, host)))
    assert device.minimum().tobytes() == host.minimum().tobytes()
    assert device.maximum().tobytes() == host.maximum().tobytes()


def test_extremes_leave_nan_out_and_order_the_zeros(xp):
    runs = [[np.nan, 0.0, 1.0, 5.0], [2.0, -0.0, np.nan, 5.0], [3.0, 0.0, -np.inf, 5.0]]
    study = replay([xp.array(run, np.float32) for run in runs])
    assert study.minimum().tobytes() == np.float32([2, -0.0, -np.inf, 5]).tobytes()
    assert study.maximum().tobytes() == np.float32([3, 0.0, 1, 5]).tobytes()
    assert (study.nan_mismatches, study.varying_fraction) == (2, 0.75)


def test_absolute_spread_keeps_subnormals(xp):
    study = replay([oracle.to(xp, np.array([bits, 0x3F800000], np.uint32).view(np.float32)) for bits in (1, 4)])
    spread = study.outputs[0].spread
    assert (spread.max_absolute, spread.scale, spread.max_ulp) == (3 * 2.0**-149, 1.0, 3)
    assert np.flatnonzero(spread.absolute_histogram).tolist() == [1023 - 148]


def test_changes_are_binned_by_position(xp):
    first = xp.ones(100_000, np.float32)
    second = first.copy()
    second[[0, 390, 391, 99_999]] = 2
    spread = replay([first, second]).outputs[0].spread
    assert {int(b): int(spread.bin_changed[b]) for b in np.flatnonzero(spread.bin_changed)} == {0: 2, 1: 1, 255: 1}
    assert spread.bin_max_ulp[255] == 2**23


def test_digest_depends_on_position(xp):
    assert replay([xp.array(order, np.int64) for order in ([1, 2, 3], [2, 1, 3], [3, 2, 1], [1, 2, 3])]).distinct == 3


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 30 << 30:
        pytest.skip("needs 30 GiB of free device memory")
    array = cupy.zeros(2**32 + 100, np.uint8)

    def bump():
        array[-3] += 1
        return array

    study = wb.repeat(bump, runs=3)
    assert study.table["first_index"].to_list() == [None, 2**32 + 97, 2**32 + 97]
    assert (study.max_ulp, study.outputs[0].spread.changed) == (2, 1)


@pytest.mark.gpu
def test_device_memory_does_not_grow_with_runs():
    import cupy

    pool, used, output = cupy.get_default_memory_pool(), [], cupy.zeros(1000, np.float32)

    def bump():
        used.append(pool.used_bytes())
        return cupy.add(output, 1, out=output)

    assert wb.repeat(bump, runs=100_000, progress=False).distinct == 100_000
    assert max(used) == max(used[:20])


@pytest.mark.gpu
def test_many_arrays_in_one_output_are_folded_as_on_the_host():
    import cupy

    sizes = [("float32", size) for size in (1, 7, 613, 613, 5000, 9000, 20_000, 20_001, 300_000)] + [("int8", 50)] * 3
    parts = [oracle.awkward_runs(dtype, size, 3, seed=at, share=0.1) for at, (dtype, size) in enumerate(sizes)]
    # Which of its three versions each part has in each run: none differs, the last, one in the middle, all.
    chosen = [[0] * 12, [0] * 12, [0] * 11 + [1], [0, 0, 0, 2] + [0] * 8, [1] * 12, [2] * 12, [0] * 12, [1] * 12]
    on_host = [[part[version] for part, version in zip(parts, run, strict=True)] for run in chosen]
    on_device = [[oracle.to(cupy, part) for part in run] for run in on_host]
    on_device[5][2] = on_host[5][2]
    expected, found = replay(on_host), replay(on_device)
    assert expected.table["result"].to_list() == [0, 0, 1, 2, 3, 4, 0, 3]
    assert found.table.drop("seconds").equals(expected.table.drop("seconds"))
    for ours, theirs in zip(found.outputs, expected.outputs, strict=True):
        assert (ours.flips.tolist(), ours.spread.changed) == (theirs.flips.tolist(), theirs.spread.changed)
        assert (ours.ulp_histogram.tolist(), ours.spread.max_ulp) == (
            theirs.ulp_histogram.tolist(),
            theirs.spread.max_ulp,
        )


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "int8", "complex128"])
def test_many_arrays_are_kept_and_summarised_as_on_the_host(dtype):
    import cupy

    parts = [oracle.awkward_runs(dtype, size, 4, seed=size, share=0.3) for size in (1, 5, 64, 301, 333)]
    on_host = [list(run) for run in zip(*parts, strict=True)]
    on_device = [[oracle.to(cupy, part) for part in run] for run in on_host]
    expected, found = replay(on_host), replay(on_device)
    for run in on_device:
        for part in run:
            part.fill(0)  # what is kept must be a copy

    def contents(study):
        leaves = [*(leaf for run in study.kept.values() for leaf in run), *study.lowest, *study.highest]
        figures = [[np.asarray(field).tolist() for field in vars(leaf.spread).values()] for leaf in study.outputs]
        return [(leaf.layout, leaf.bits.tolist()) for leaf in leaves], figures

    assert len(found.kept) == 4
    assert contents(found) == contents(expected)


@pytest.mark.parametrize(
    "library", ["numpy", *(pytest.param(each, marks=pytest.mark.gpu) for each in ("cupy", "torch"))]
)
def test_an_array_among_many_keeps_its_spread_after_a_run_of_another_structure(library):
    module = pytest.importorskip(library)
    place = {"device": "cuda"} if library == "torch" else {}
    values = [(5, 5, 5), (5, 6, 5, 0), (5, 9, 5), (4, 2, 5), (5, 5, 5)]
    study = replay([[module.full((2, 3), value, dtype=module.int32, **place) for value in run] for run in values])
    assert [leaf.spread.max_ulp for leaf in study.outputs] == [1, 7, 0]
    assert study.table.select("result", "differing", "max_ulp", "first_path").rows() == [
        (0, 0, 0, None),
        (1, 6, 1, "[1]"),
        (2, 6, 4, "[1]"),
        (3, 12, 3, "[0]"),
        (0, 0, 0, None),
    ]
    assert [int(leaf.ulp_histogram.sum()) for leaf in study.outputs] == [6, 18, 0]
    assert study.output(3)["[1]"].tolist() == [[2] * 3] * 2


@pytest.mark.gpu
def test_a_list_of_tensors_has_the_digest_of_its_copy_on_the_host():
    torch = pytest.importorskip("torch")

    def tensors(device):
        x = torch.arange(24.0, device=device).reshape(4, 6)
        z, tagged = x * (1 + 2j), x.clone()
        tagged.scale = 3
        plain = [x, x[1:], x[0, 0], x.bfloat16(), x > 3, z, torch.nn.Parameter(x)]
        return [
            plain,
            *([*plain, odd] for odd in (x.T, z.conj(), z.conj().imag, x[:0], tagged, x.to_sparse(), x.cpu())),
        ]

    for on_gpu, on_host in zip(tensors("cuda"), tensors("cpu"), strict=True):
        assert replay([on_gpu] * 2).digest == replay([on_host] * 2).digest
