"""compute-sanitizer over every kernel in kernels/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.bench.timing import optional_torch
from tests.core.exact_atomics import loading, sums
from tests.ops import conformance
from workbench.cases import checksum, cub, kokkos, nvbit
from workbench.core.cuda import nvrtc
from workbench.core.fingerprints import taking
from workbench.core.installation import bundled
from workbench.core.values.outputs import flatten
from workbench.core.values.snapshot import differs
from workbench.execution.controls import patterns
from workbench.execution.samples import Samples


def ops(cupy):
    for op, level, dtype in wb.ops.guarantees().select("op", "determinism", "dtype").rows():
        if level != "run_to_run" and dtype in ("float32", "float64", "int32") and not op.startswith("random."):
            arrays, options = conformance.arguments(op, dtype, size=40_003)
            getattr(wb.ops, op)(*map(cupy.asarray, arrays), **options, determinism=level)
    x = wb.random.normal(0, 40_003)
    wb.ops.scan(x, optimize="compute")
    wb.ops.reduce_by_key(x, x)
    rows = x[:40_000].reshape(-1, 8)
    rows[:2] = cupy.array([[1e30], [-1e30]])  # leaves the sums unsettled
    for each in (rows, rows[:, :3], rows.T, x[:40_002].reshape(2, -1)):
        wb.ops.sum(each, axis=0), wb.ops.cumsum(each, axis=1), wb.ops.max(each, axis=1)
    wb.ops.cumsum(rows, axis=0)
    wb.ops.scatter_add(cupy.maximum(cupy.arange(len(rows)) - 4000, 0), rows, 1001)


def random(cupy):
    for op, dtype in conformance.STABLE:
        if op.startswith("random."):
            conformance.generate(op, dtype, "gpu", size=10_007)
    wb.random.philox4x32(cupy.zeros((301, 4), np.uint32), [1, 2])


def statistics(cupy):
    x = wb.random.normal(0, 40_003)
    for dtype in (np.float32, np.uint8, np.complex128):
        for size in (1001, x.size):
            a, b = x.astype(dtype)[1:size], x.astype(dtype)[: size - 1]
            wb.compare(a, b), wb.compare([a] * 3, [b] * 3), wb.ulp_distance(a, b)


def fingerprints(cupy):
    x = wb.random.normal(0, 100_004)
    arrays = [
        x.astype(dtype)[start:] for dtype in (np.uint8, np.float16, np.float32, np.complex128) for start in (0, 1)
    ]
    taking.fingerprints([taking.memory_of(array) for array in [*arrays, x[:0], x.reshape(-1, 4).T, x[::-3]]])


def exact_atomics(cupy):
    for dtype, name in loading.DEPOSITS.items():
        for case in sums.CASES:
            out, k, x = map(cupy.asarray, sums.case_arrays(case, dtype))
            loading.exact(name)((4,), (64,), (out, x, k, np.int32(k.size)))


def catalogue(cupy):
    for name in wb.algorithms.names():
        if wb.algorithms.get(name).group == "Common kernels":
            wb.algorithms.get(name).run(2, "gpu", size=5003)


def cases(cupy):
    for walk in kokkos.WALKS.values():
        wb.algorithms.get(walk).run(2, "gpu", size=5003, grid=64)
    kokkos.locks_found_held(kokkos.particle_walks.pool_size_here())
    depths, layers = cupy.linspace(0, 15.99, 5003, dtype=np.float32), cupy.zeros(kokkos.LAYERS, np.float32)
    nvrtc.kernel("cases/tally.cu", "tally")((8,), (64,), (depths, layers, np.int32(5003)))
    checksum.launch(*checksum.arguments("gpu"))
    for optimize in ("memory", "compute"):
        cub.operator_calls(cupy.asarray(cub.permutations(20_011, 5)), optimize)
    with nvbit.workload(nvbit.Setup(6, 6)) as initialise:
        initialise()


def switch(cupy):
    from cupyx.scipy.sparse import csr_matrix

    from workbench.ops.switch.csr_product import csr_product
    from workbench.ops.switch.families.scans import running_product

    starts = cupy.array([0, 0, 1, 700, 700, 1001], np.int32)
    for dtype in map(np.dtype, ("float32", "complex128")):
        data = cupy.ones(1001, dtype)
        matrix = csr_matrix((data, cupy.arange(1001, dtype=np.int32), starts), shape=(5, 1001))
        csr_product(matrix, cupy.ones((1001, 3), dtype), dtype)
        running_product(cupy.ones(20_011, dtype))


def torch_switch(cupy):
    import torch

    from tests.ops.torch_switch.calls import CALLS, Draw, evaluate

    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    with wb.deterministic(torch=True):
        for _, call in CALLS.values():
            evaluate(call, Draw("cuda", torch.float32))


def diagnosis(cupy):
    block = cupy.empty(2 * patterns.GUARD_BYTES + 1001, np.uint8)
    patterns.paint(block, patterns.NAN, patterns.ZERO)
    patterns.paint(block, patterns.NAN, None)
    differs(block, block.copy())
    Samples.of_leaves([flatten(wb.random.normal(seed, 40_003))[0] for seed in range(3)])
    nvrtc.kernel("diagnosis/delay.cu", "delay")((1,), (1,), (np.uint64(1000),))


def injection(cupy):
    def launch(name, *arguments, shared=0):
        nvrtc.kernel("injection/chunks.cu", name)((2, 16), (256,), arguments, shared)

    memory, saved = cupy.ones(70_013, np.uint8), cupy.zeros(70_013, np.uint8)
    stretches = [(0, 50_003), (50_008, 20_005)]  # one aligned, and one not
    chunks = cupy.array([(memory.data.ptr + at, saved.data.ptr + at, size, at) for at, size in stretches], np.uint64)
    ranges, found = cupy.array([[1, 1 << 60]], np.uint64), cupy.zeros(2, np.uint64)
    launch("save", chunks, found, ranges, np.int32(1))
    memory[[7, -1]] = 0
    launch("compare", chunks, found, np.int32(1))
    assert memory.all()
    launch("digest", chunks, found, np.uint64(1 << 46), np.uint64(1 << 47))
    launch("fill_shared", np.uint32(1), np.int32(1000), shared=4000)
    tally, starts, trouble = cupy.zeros(128, np.uint64), cupy.zeros(1, np.uint32), cupy.zeros(2, np.uint32)
    nvrtc.kernel("injection/exact/settle.cu", "settle")(
        (1,), (1,), (tally, np.uint32(0), starts, np.uint32(7), trouble)
    )
    assert trouble.tolist() == [1, 7]


# Each launches every kernel of these files.
WORKLOADS = {
    ops: ["ops/*.cu"],
    random: ["random/*.cu"],
    statistics: ["fold.cu", "spread.cu", "ulp_distance.cu"],
    fingerprints: ["fingerprint.cu"],
    exact_atomics: ["exact_atomics/*.cu"],
    catalogue: ["catalogue/*.cu"],
    cases: ["cases/*.cu"],
    switch: ["switch/*.cu"],
    torch_switch: ["torch/*.cu"],
    diagnosis: ["diagnosis/*.cu"],
    injection: ["injection/**/*.cu"],
}


def kernels_in(globs):
    folder = bundled("kernels")
    entry = re.compile(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)")
    files = [file for glob in globs for file in folder.glob(glob)]
    return {f"{file.relative_to(folder)}:{name}" for file in files for name in entry.findall(file.read_text("utf-8"))}


def run(workload):
    """In the child. Prints each kernel of ours as it is fetched for a launch."""
    import cupy

    cupy.cuda.set_allocator(None)  # the pool would hide accesses just beyond an array
    fetch = nvrtc.kernel
    nvrtc.kernel = lambda file, name, **options: print(f"{file}:{name}") or fetch(file, name, **options)
    workload(cupy)
    cupy.cuda.Device().synchronize()


def test_the_workloads_cover_every_folder():
    assert set().union(*map(kernels_in, WORKLOADS.values())) == kernels_in(["**/*.cu"]) > {"fold.cu:fold"}


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.__name__)
def test_the_kernels_are_clean(workload, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    if workload is torch_switch and not optional_torch():
        pytest.skip("needs a CUDA build of PyTorch")
    program = f"import tests.test_sanitizers as this; this.run(this.{workload.__name__})"
    options = ["--tool", tool, "--error-exitcode", "9", "--report-api-errors", "no"]
    environment = os.environ | {"CUPY_ACCELERATORS": ""}  # CUB's kernels are not ours to check
    command = ["compute-sanitizer", *options, sys.executable, "-c", program]
    child = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout[-4000:] + child.stderr[-2000:]
    assert kernels_in(WORKLOADS[workload]) - set(child.stdout.split()) == set()
