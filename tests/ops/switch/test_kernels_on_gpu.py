"""`kernels=True`. With -s, the digests that are printed can be compared between GPUs."""

import importlib
import pickle
import re

import numpy as np
import pytest

import workbench as wb
from tests.core.exact_atomics.loading import FILE
from tests.core.exact_atomics.sums import case_arrays, ordinary, right_sums
from workbench.core.cuda.cuda_source import CudaSource, compiled

pytestmark = pytest.mark.gpu

RUNS = 20
DEPOSIT = """template <class T> __global__ void deposit(T* out, const T* x, const int* k, int n) {
  extern __shared__ int unused[];
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(out + k[i], x[i]);
}
extern "C" __global__ void plain(float* out, const float* x, const int* k, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(out + k[i], x[i]);
}"""


@pytest.fixture
def dynamics():
    return importlib.import_module("tests.ops.switch.dynamics")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def triton_kernels():
    pytest.importorskip("triton")
    return importlib.import_module("tests.ops.switch.triton_kernels")


def is_exact(cupy, launch, dtype=np.float32):
    targets, index, addends = case_arrays(ordinary, dtype)
    out, x, k = map(cupy.asarray, (targets, addends, index))
    cupy.cuda.Device().synchronize()
    launch((out, x, k, np.int32(index.size)))
    cupy.cuda.Device().synchronize()
    return out.get().tobytes() == right_sums(targets, index, addends).tobytes()


def test_molecular_dynamics_gives_one_result_that_agrees_with_float64(cupy, dynamics):
    positions, pairs = dynamics.lattice()
    args = cupy.asarray(positions), cupy.asarray(pairs)
    assert not wb.repeat(dynamics.simulate, args, runs=RUNS).reproducible
    with wb.deterministic(kernels=True) as switch:
        digests = {dynamics.digest(*dynamics.simulate(*args, steps=10, grid=1 + 13 * run)) for run in range(RUNS)}
        _, forces, energy = dynamics.simulate(*args)
    print("molecular dynamics", *digests)
    assert (len(digests), switch.rerouted) == (1, {"pair_forces": 10 * RUNS + 1})

    apart = positions[pairs[:, 0]].astype(float) - positions[pairs[:, 1]]
    r2 = 1 / (apart**2).sum(axis=1)
    pushes, right = (24 * r2**4 * (2 * r2**3 - 1))[:, None] * apart, np.zeros(positions.shape)
    np.add.at(right, pairs[:, 0], pushes)
    np.subtract.at(right, pairs[:, 1], pushes)
    np.testing.assert_allclose(forces.get(), right, rtol=0, atol=1e-4)
    np.testing.assert_allclose(energy.get(), (4 * r2**3 * (r2**3 - 1)).sum(), rtol=1e-6)


def test_a_triton_split_k_matmul_gives_the_exact_sum_of_its_parts(torch, triton_kernels, dynamics):
    size, depth, splits, random = 64, 4096, 16, np.random.default_rng(0)
    a, b = random.standard_normal((size, depth), np.float32), random.standard_normal((depth, size), np.float32)
    operands = [torch.from_numpy(each).cuda() for each in (a, b)]

    def product(copies=1):
        c = torch.zeros(copies, size, size, device="cuda")
        between = size * size if copies > 1 else 0
        triton_kernels.split_k[2, 2, splits](*operands, c, size, depth, between, 0.5, TILE=32, STEP=32)
        return c.cpu().numpy().ravel()

    assert not wb.repeat(product, runs=RUNS, progress=False).reproducible
    parts = product(splits)
    with wb.deterministic(kernels=True) as switch, torch.cuda.stream(torch.cuda.Stream()):
        results = [product() for _ in range(RUNS)]
    print("split-K matmul", dynamics.digest(results[0]))
    assert switch.rerouted == {"split_k": RUNS}
    right = right_sums(np.zeros(size * size, np.float32), np.arange(parts.size) % (size * size), parts)
    assert {each.tobytes() for each in results} == {right.tobytes()}
    np.testing.assert_allclose(results[0], 0.5 * (a.astype(float) @ b).ravel(), rtol=0, atol=2e-4)


def test_triton_kernels_are_made_exact_refused_or_left_alone(torch, triton_kernels):
    x, out = torch.tensor([2.0**30, 1, -(2.0**30), 1] * 64, device="cuda"), torch.zeros(1, device="cuda")
    with wb.deterministic(kernels=True) as switch:
        triton_kernels.doubled[x.shape](x)
        triton_kernels.total[x.shape](x, out, len(x), TILE=1)
        with pytest.raises(wb.WorkbenchError, match=r"running_totals .* returns \(.*triton_kernels.py:\d+\)"):
            triton_kernels.running_totals[x.shape](x, out, torch.empty_like(x))
    assert (out.item(), switch.rerouted, switch.unfixed) == (256, {"total": 1}, {"running_totals": 1})


def test_a_kernel_that_has_run_before_is_exact_inside_the_block_only(cupy):
    kernel = cupy.RawKernel(DEPOSIT, "plain")

    def launch(args):
        kernel((1,), (64,), args)

    assert not is_exact(cupy, launch)
    with wb.deterministic(kernels=True) as switch:
        assert is_exact(cupy, launch)
        assert pickle.loads(pickle.dumps(kernel)).num_regs == kernel.num_regs > 0
    assert not is_exact(cupy, launch)
    assert switch.rerouted == {"plain": 1}


def test_a_template_takes_a_stream_and_much_shared_memory(cupy):
    module = cupy.RawModule(code=DEPOSIT, name_expressions=["deposit<double>"])
    with wb.deterministic(kernels=True) as switch:
        kernel, stream = module.get_function("deposit<double>"), cupy.cuda.Stream(non_blocking=True)
        kernel.max_dynamic_shared_size_bytes = 60_000
        assert is_exact(cupy, lambda args: kernel((8,), (64,), args, shared_mem=60_000, stream=stream), np.float64)
    assert switch.rerouted == {"deposit": 1}


def test_a_graph_that_was_captured_in_the_block_stays_exact(cupy):
    def replay(args):
        with wb.deterministic(kernels=True), cupy.cuda.Stream(non_blocking=True) as stream:
            kernel((1,), (64,), (cupy.zeros_like(args[0]), *args[1:]))  # compiles it
            stream.begin_capture()
            kernel((1,), (64,), args)
            graph = stream.end_capture()
        graph.launch(stream)
        stream.synchronize()

    kernel = cupy.RawKernel(DEPOSIT, "plain")
    assert is_exact(cupy, replay)


def test_a_workbench_kernel_is_covered(cupy):
    kernel = wb.Kernel(DEPOSIT, "deposit<float>", grid=8, block=64)
    with wb.deterministic(kernels=True):
        assert is_exact(cupy, lambda args: kernel(*args))


def test_a_file_must_be_ptx(cupy, tmp_path):
    built = compiled(CudaSource(DEPOSIT), cupy.cuda.Device().compute_capability)
    (tmp_path / "a.ptx").write_text(built.ptx)
    (tmp_path / "old.ptx").write_text(compiled(CudaSource(DEPOSIT), "75").ptx.replace("sm_75", "sm_60"))
    (tmp_path / "a.cubin").write_bytes(built.cubin)

    def launch_from(name):
        return lambda args: cupy.RawModule(path=str(tmp_path / name)).get_function("plain")((1,), (64,), args)

    with wb.deterministic(kernels=True):
        assert is_exact(cupy, launch_from("a.ptx"))
        assert is_exact(cupy, launch_from("old.ptx"))
        with pytest.raises(wb.WorkbenchError, match=r"plain may vary.*`nvcc -ptx`"):
            is_exact(cupy, launch_from("a.cubin"))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("last_block", "later in the same launch"),
        ("queue_of_floats", "returns"),
        ("grid_barrier", "later in the same launch"),
        ("cleared_by_one_block", "may race"),
    ],
)
def test_a_kernel_that_could_tell_is_refused_by_the_policy(cupy, name, reason):
    kernel = cupy.RawKernel(FILE.read_text(), name, enable_cooperative_groups=name == "grid_barrier")
    out = cupy.zeros(1, np.float32)
    args = out, cupy.ones(32, np.float32), cupy.zeros(32, np.int32), np.int32(32)
    with pytest.raises(wb.WorkbenchError, match=f"{name} may vary.*{reason}") as raised, wb.deterministic(kernels=True):
        kernel((1,), (32,), args)
    line = int(re.findall(r"source.cu:(\d+)", str(raised.value))[0])
    assert "  // " in FILE.read_text().splitlines()[line - 1]
    assert out[0] == 0
    with pytest.warns(wb.DeterminismWarning) as caught, wb.deterministic(kernels=True, unfixable="warn") as switch:
        kernel((1,), (32,), args)
    assert reason in str(caught[0].message)
    assert (out[0], switch.unfixed) == (32, {name: 1})


def test_a_kernel_without_float_atomics_keeps_its_own_function(cupy):
    kernel = cupy.RawKernel(FILE.read_text(), "integers_only")
    function = kernel.kernel
    with pytest.warns(wb.DeterminismWarning, match="rerouted nothing"), wb.deterministic(kernels=True):
        assert kernel.kernel is function
