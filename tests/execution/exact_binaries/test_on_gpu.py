"""Unchanged binaries with exact atomics, against sums that the host makes exactly."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.execution.exact_binaries.building import FOLDER, built, gpu_arch, needs_nvcc, run

pytestmark = [pytest.mark.gpu, pytest.mark.slow, needs_nvcc]

EXACT = "inexact 0 wrong 0"
SHARED = ("-shared", "-Xcompiler=-fPIC")
LAUNCHES = (
    *("plain", "constants", "variables", "managed", "table", "shared_memory", "streams", "threads", "graph"),
    *("extended", "pool", "reset", "cooperative", "work_queue", "forked"),
    *("sparse", "sparse_in_place", "sparse_beside_a_capture", "few_in_a_graph"),
)


def launches(case, *flags, **options):
    return run(built("launches.cu", "-lineinfo", *flags), case, **options)


def assert_exact(done):
    assert (done.returncode, set(done.stdout.splitlines()), done.stderr) == (0, {EXACT}, "")


def assert_named_and_right(done, *parts):
    (line,) = done.stderr.splitlines()
    assert all(part in line for part in ("runs without exact atomics", *parts)), line
    assert (done.returncode, done.stdout.split()[2:4]) == (0, ["wrong", "0"])


def test_the_sums_are_not_exact_by_themselves():
    assert launches("plain", exact=False).stdout.strip() not in (EXACT, "")


@pytest.mark.parametrize("case", LAUNCHES)
def test_each_way_to_launch(case):
    assert_exact(launches(case))


@pytest.mark.parametrize("case", ["threads", "graph", "extended", "cooperative"])
def test_the_per_thread_default_stream(case):
    assert_exact(launches(case, "--default-stream=per-thread"))


@pytest.mark.parametrize("flag", ["-arch=compute_75", "-rdc=true"])
def test_other_ways_to_compile(flag):
    assert_exact(launches("variables", flag))


@pytest.mark.parametrize("kind", ["-ptx", "-fatbin"])
def test_a_module_that_the_program_loads_and_unloads_itself(kind):
    assert_exact(run(built("launches.cu", "-lineinfo"), "driver", built("launches.cu", kind)))


def test_an_extension_of_python():
    call = "ctypes.CDLL(sys.argv[1]).main(2, (ctypes.c_char_p * 3)(b'', b'variables'))"
    assert_exact(run(sys.executable, "-c", f"import ctypes, sys; {call}", built("launches.cu", *SHARED)))


@pytest.mark.parametrize(
    ("case", "reason"),
    [("last_block", "target later"), ("grid_barrier", "target later"), ("float_tickets", "the value that")],
)
def test_a_kernel_that_needs_its_sums_early_runs_as_it_is(case, reason):
    lines = (FOLDER / "launches.cu").read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"// {case}"))
    assert_named_and_right(launches(case), f"{case}(float*", reason, f"launches.cu:{number})")


@pytest.mark.parametrize(("case", "reason"), [("one_allocation", "one allocation"), ("graph_node", "CUDA graph")])
def test_a_launch_that_is_refused(case, reason):
    assert_named_and_right(launches(case), "deposit", reason)


def test_a_kernel_keeps_the_clusters_that_were_set_as_its_attribute():
    if int(gpu_arch()) < 90:
        pytest.skip("this GPU has no clusters")
    assert_named_and_right(launches("clusters"), "deposit", "its clusters")


def test_a_kernel_without_ptx_is_named_with_the_flag():
    arch = gpu_arch()
    done = launches("pool", f"-gencode=arch=compute_{arch},code=sm_{arch}")
    assert_named_and_right(done, "deposit", f"-gencode arch=compute_{arch},code=compute_{arch}")


def test_a_shadow_without_room_ends_the_program_before_it_prints():
    done = launches("many_targets", WORKBENCH_INJECTION_SHADOW_MIB="4")
    assert (done.returncode, done.stdout) == (2, "")
    assert "`spread(float*, float const*)` cannot be trusted: their sums need more than" in done.stderr


def test_graphs_that_run_side_by_side_give_no_wrong_result():
    """CUDA may run them one after another."""
    done = launches("parallel_graphs")
    if done.returncode:
        assert (done.returncode, done.stdout, "beside another kernel" in done.stderr) == (2, "", True)
    else:
        assert_exact(done)


def printed_by_twenty_runs(*words):
    first = run(*words)  # fills the cache
    with ThreadPoolExecutor(4) as pool:
        runs = [first, *pool.map(lambda _: run(*words), range(19))]
    assert {(done.returncode, done.stderr) for done in runs} == {(0, "")}
    print(first.stdout)
    return {done.stdout for done in runs}


def sums_by_target(targets, addends):
    """Each rounded once."""
    order = np.argsort(targets, kind="stable")
    starts = np.flatnonzero(np.diff(targets[order])) + 1
    return np.array([math.fsum(part) for part in np.split(addends[order], starts)])


def test_particle_in_cell(tmp_path):
    program = built("particle_in_cell.cu")
    assert printed_by_twenty_runs(program) == {run(program, 50, tmp_path).stdout}
    x, y, charge, density = (np.fromfile(tmp_path / name, np.float32) for name in ("x", "y", "charge", "density"))
    column, row = np.floor(x), np.floor(y)
    cells, addends = [], []
    for right, across in enumerate([1 - (x - column), x - column]):
        for up, along in enumerate([1 - (y - row), y - row]):
            cells.append((row + up) % 64 * 64 + (column + right) % 64)
            addends.append(np.float32(0.3) * charge * across * along)
    expected = sums_by_target(np.concatenate(cells), np.concatenate(addends)).astype(np.float32)
    np.testing.assert_array_equal(density, expected)


def test_finite_elements(tmp_path):
    program = built("finite_elements.cu")
    (printed,) = printed_by_twenty_runs(program)
    assert run(program, tmp_path).stdout == printed
    nodes = np.fromfile(tmp_path / "triangles", np.int32).reshape(-1, 3).astype(np.int64)
    points = np.fromfile(tmp_path / "points").reshape(-1, 2).astype(np.longdouble)
    edges = points[np.roll(nodes, -2, axis=1)] - points[np.roll(nodes, -1, axis=1)]
    areas = abs(edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]) / 2
    local = np.einsum("tid,tjd->tij", edges, edges) / (4 * areas[:, None, None])
    entries = nodes[:, :, None] * len(points) + nodes[:, None, :]
    stiffness = sums_by_target(entries.ravel(), local.ravel())
    np.testing.assert_allclose(np.fromfile(tmp_path / "stiffness"), stiffness, rtol=1e-15, atol=1e-15)
    load = sums_by_target(nodes.ravel(), np.repeat(areas / 3, 3))
    np.testing.assert_allclose(np.fromfile(tmp_path / "load"), load, rtol=1e-15)
    assert float(printed.split()[1].rstrip(",")) == pytest.approx(math.fsum(areas), rel=3e-16, abs=0)
