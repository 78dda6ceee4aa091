"""Kernels of native programs and of functions, watched for real."""

import shutil

import numpy as np
import pytest

import workbench as wb
from tests.diagnosis.audit.gallery import PROGRAMS, command

pytestmark = pytest.mark.gpu
native = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.mark.parametrize("known", PROGRAMS, ids=lambda known: known.words)
def test_gallery(known):
    if not known.can_run:
        pytest.skip(f"needs {known.needs}")
    assert known.faults_of(wb.audit(command(known.words), runs=3)) == []


@native
def test_every_kind_of_memory_is_replayed_and_put_back():
    audit = wb.audit(command("every_memory.cu"), runs=1)
    assert (audit.verdict, set(audit.table["status"])) == ("reproducible", {"checked"}), audit.table["reason"]


@native
def test_a_late_launch_is_named_with_its_shape_and_size():
    (row,) = wb.audit(command("solver.cu")).culprits.to_dicts()
    assert (row["kernel"], row["launch"]) == ("add_energy(float const*, float*)", 2 * 1024 - 1)
    assert (row["grid"], row["block"], row["launches"]) == ("1024×1×1", "256×1×1", 1500)
    assert 0 < row["max_ulp"] < 1000


@native
def test_variation_that_never_reaches_the_output_is_said_to_be_so():
    audit = wb.audit(command("faults.cu unused"), runs=2)
    assert (audit.culprits.height, audit.output_varies) == (1, False)


@native
def test_a_kernel_that_is_given_other_arguments_is_not_blamed():
    audit = wb.audit(command("faults.cu seed"))
    assert (audit.verdict, audit.culprits.height) == ("varies", 0)
    assert any("launch 1, of `scale`: it is given other arguments" in note for note in audit.notes), audit.notes


@native
@pytest.mark.parametrize(
    ("fault", "cause", "kernel"),
    [
        ("rounding", "rounding-order", "atomic_sum"),
        ("race", "race", "plain_count"),
        ("order", "output-order", "compact"),
        ("shared", "uninitialized-memory", "masked_sum"),
        ("bounds", "out-of-bounds", "past_the_end"),
        ("unwritten", "uninitialized-memory", None),
        ("sync", "missing-sync", None),
        ("none", None, None),
    ],
)
def test_a_native_program_is_diagnosed(fault, cause, kernel):
    found = wb.diagnose(command(f"faults.cu {fault}"))
    places = [(each.cause, each.where and each.where.kernel.partition("(")[0]) for each in found.findings]
    assert places == [(cause, kernel)] * bool(cause), found.evidence["conclusion"].to_list()
    assert found.verdict != "inconclusive", found.notes


@native
def test_a_native_programs_kernels_are_captured_those_in_graphs_too():
    traces = wb.capture(command("faults.cu graph"), runs=2)
    assert traces[0].launches["name"].to_list() == [
        "scale(float const*, float, float*)",
        "atomic_sum(float const*, float*)",
    ]
    assert (traces[0].caveats, wb.compare_traces(traces).first_divergence) == ([], None)


def test_a_cupy_functions_kernel_and_line_are_named_by_each_verb():
    import cupy

    def totals(index, values):
        out = cupy.zeros(64, np.float32)
        cupy.add.at(out, index, values * 2)
        return out

    args = cupy.arange(1 << 20) % 64, cupy.sin(cupy.arange(1 << 20, dtype=np.float32))
    expected = ("cupy_scatter_add", totals.__code__.co_firstlineno + 2)
    ((kernel, line),) = wb.audit(totals, args).culprits.select("kernel", "line").rows()
    places = [wb.locate(totals, args, budget=200), wb.diagnose(totals, args, budget=200).findings[0].where]
    found = [(kernel, line), *((where.kernel, where.line) for where in places)]
    assert [(name.partition("__")[0], line) for name, line in found] == [expected] * 3


def test_one_call_gives_the_cause_line_operation_and_kernel_of_a_backward_pass():
    torch = pytest.importorskip("torch")

    def gradient(x, weights):
        x = x.clone().requires_grad_()
        large = torch.nn.functional.interpolate(x, scale_factor=4, mode="bilinear")
        (large * weights).sum().backward()
        return x.grad

    args = torch.randn(4, 8, 32, 32, device="cuda"), torch.randn(4, 8, 128, 128, device="cuda")
    (finding,) = wb.diagnose(gradient, args, budget=300).findings
    where = finding.where
    assert (finding.cause, where.operation, where.phase) == (
        "rounding-order",
        "aten.upsample_bilinear2d_backward",
        "backward",
    )
    assert (where.line, "upsample_bilinear2d_backward" in where.kernel) == (gradient.__code__.co_firstlineno + 2, True)


def test_shared_memory_that_nothing_wrote_is_found_in_a_function():
    import cupy

    source = """extern "C" __global__ void weigh(const float* x, float* y, int n) {
        __shared__ float weights[128];
        if (threadIdx.x < n) weights[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        y[blockIdx.x * 128 + threadIdx.x] = weights[threadIdx.x] * (threadIdx.x < n); }"""
    weigh = cupy.RawKernel(source, "weigh")

    def fn(x):
        y = cupy.empty(128 * 128, np.float32)
        weigh((128,), (128,), (x, y, np.int32(100)))
        return y

    (finding,) = wb.diagnose(fn, (cupy.ones(100, np.float32),), budget=200).findings
    assert (finding.cause, finding.subject, finding.where.kernel) == ("uninitialized-memory", "shared memory", "weigh")
