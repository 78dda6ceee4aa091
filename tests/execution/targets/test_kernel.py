import pickle
import shutil
from fractions import Fraction

import numpy as np
import pytest

import workbench as wb
from workbench.core.cuda import instrumented
from workbench.core.cuda.cuda_source import CudaSource, compiled

TOTAL = """
#ifndef SCALE
#define SCALE 1
#endif
__global__ void total(const float* __restrict__ x, float* out, size_t n) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(out, SCALE * x[i]);
}
"""
PROGRAM = """#include <cstdio>
#include <vector>
#include "factor.h"
namespace solver {
template <class T, int N> __global__ void scale(T* values /* in, out */, T by = 2) {
  values[threadIdx.x] *= by * N * FACTOR;
}}
int main() { std::vector<float> v(3); solver::scale<float, 1><<<1, 1>>>(nullptr); printf("done"); }
"""

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def total(**settings):
    return wb.Kernel(TOTAL, "total", **{"grid": 132, "block": 256} | settings)


def small(source, name="k", **settings):
    return wb.Kernel(source, name, **{"grid": 1, "block": 1} | settings)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def args(cupy):
    x = cupy.asarray(np.random.default_rng(0).standard_normal(1 << 18, np.float32))
    return x, cupy.zeros(1, np.float32), x.size


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"block": 2048}, "2,048 threads, and the limit is 1,024"),
        ({"block": (64, 32)}, "2,048 threads, and the limit is 1,024"),
        ({"block": (1, 1, 65)}, "65 threads along z, and the limit is 64"),
        ({"grid": (1, 70_000)}, "70,000 blocks along y, and the limit is 65,535"),
        ({"grid": 0}, "whole number of blocks"),
        ({"grid": 1.5}, "whole number of blocks"),
        ({"grid": (1, 1, 1, 1)}, "up to three"),
        ({"shared_bytes": -1}, "shared_bytes"),
        ({"defines": {"A B": 1}}, "cannot be a define"),
        ({"defines": {"A": "1\n#error"}}, "one line"),
        ({"defines": ["A"]}, "give a dict"),
        ({"exact_atomics": 1}, "True or False"),
        ({"defines": {"exact_atomics": 1}}, "cannot be a define"),
    ],
)
def test_an_illegal_setting_is_refused_wherever_it_is_given(settings, message):
    for attempt in (lambda: total(**settings), lambda: wb.repeat(total(), kwargs=settings)):
        with pytest.raises(wb.WorkbenchError, match=message):
            attempt()


def test_bad_sources_names_and_keywords_are_refused(tmp_path):
    for attempt, message in [
        (lambda: small("kernels/total.cu"), "Give a Path"),
        (lambda: small(tmp_path / "absent.cu"), "Cannot read"),
        (lambda: small(b"code"), "as text"),
        (lambda: small(TOTAL, "total; x"), "kernel's name"),
        (lambda: small(TOTAL, options="-O3"), "give a list"),
        (lambda: wb.repeat(total(), kwargs={"blocks": 3}), "no setting 'blocks': it takes grid, block"),
        (lambda: wb.repeat(total(), np.ones(3)), r"args=\(x,\)"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            attempt()


@pytest.mark.slow
@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (TOTAL.replace("SCALE * x", "SCALE * y"), "total", r'(?s)source.cu\(7\): error: identifier "y".*y\[i\]'),
        (TOTAL, "totals", "no kernel named `totals`. It has `total`"),
        ("template <class T> __global__ void k(T* p) {}", "k", "all its template arguments"),
        ("template <class T> __global__ void k(T* p) {\n p->a = 1; }", "k<int>", r"source.cu\(2\): error"),
        (TOTAL, "total", "takes 3 arguments, but was given 0: it needs `float const. x`, `float. out` and"),
    ],
)
def test_errors_in_the_source_show_with_or_without_a_gpu(source, name, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        small(source, name)()


@pytest.mark.nvrtc
def test_the_compiler_tells_the_parameters():
    source = """typedef unsigned short Id; struct Box { float* p; int n; };
    extern "C" __global__ void __launch_bounds__(64, 2)
    k(const Id ids[], float* const* rows, Box box, float2 v, bool on) {}"""
    found = small(source)._signature({}).parameters
    assert [tuple(each) for each in found] == [
        ("ids", "unsigned short const*", 8),
        ("rows", "float* const*", 8),
        ("box", "Box", 16),
        ("v", "float2", 8),
        ("on", "bool", 1),
    ]
    assert [each.may_hold_pointers for each in found] == [False, True, True, False, False]


@pytest.mark.slow
@pytest.mark.nvrtc
@needs_nvcc
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_whole_program_is_compiled_with_its_headers(tmp_path, encoding):
    (tmp_path / "factor.h").write_text("#define FACTOR 5\n")
    (tmp_path / "my solver.cu").write_text(PROGRAM, encoding, newline="\r\n")
    kernel = pickle.loads(pickle.dumps(small(tmp_path / "my solver.cu", "solver::scale<double, 3>")))
    assert [tuple(each) for each in kernel._signature({}).parameters] == [("values", "double*", 8), ("by", "double", 8)]


@pytest.mark.nvrtc
@pytest.mark.skipif(wb.gpu_available(), reason="needs a machine with no GPU")
@pytest.mark.parametrize("verb", [wb.repeat, wb.diagnose, wb.locate, wb.audit, wb.try_fixes])
def test_a_verb_says_that_it_needs_a_gpu(verb):
    with pytest.raises(wb.WorkbenchError, match="Launching total needs a GPU"):
        verb(total(), (np.ones(4, np.float32), np.zeros(1, np.float32), 4))


def test_exact_atomics_is_a_setting_that_a_call_overrides_and_a_pickle_keeps():
    kernel = pickle.loads(pickle.dumps(total(exact_atomics=True)))
    assert kernel.bound((), None).parameters["exact_atomics"] is True
    assert kernel.bound((), {"exact_atomics": False}).parameters["exact_atomics"] is False
    assert "exact_atomics" not in total().bound((), None).parameters


@pytest.mark.gpu
class TestOnTheGpu:
    def test_a_call_launches_it_in_place(self, cupy):
        x, out = cupy.arange(1000, dtype=np.float32), cupy.zeros(1, np.float32)
        kernel = total(defines={"SCALE": 2})
        kernel(x, out, 1000)
        kernel(x, out, 10, block=(32, 1), grid=2, SCALE=3)
        kernel(x, out, np.int32(3), defines={"SCALE": "0.5f"})
        assert out[0] == 2 * 499_500 + 3 * 45 + 1.5

    def test_subnormals_are_kept_as_nvcc_keeps_them(self, cupy):
        values = cupy.asarray(np.array([2], np.uint32)).view(np.float32)
        small("__global__ void k(float* v, float by) { *v *= by; }")(values, 2)
        assert values.view(np.uint32)[0] == 4

    @needs_nvcc
    def test_a_kernel_of_a_whole_program_runs_with_its_block_order(self, cupy, tmp_path):
        (tmp_path / "factor.h").write_text("#define FACTOR 5\n")
        (tmp_path / "solver.cu").write_text(PROGRAM)
        study = wb.repeat(small(tmp_path / "solver.cu", "solver::scale<double, 3>"), (cupy.ones(1), 2), runs=3)
        assert study.kept[0][0].value().tolist() == [30]
        assert study.order.size == 1

    def test_a_struct_a_half_and_a_null_pointer_are_passed(self, cupy):
        source = """#include <cuda_fp16.h>
        struct Pair { float a; int b; };
        __global__ void k(float* out, Pair pair, __half h, const int* none) {
          *out = pair.a * pair.b + float(h) + !none;
        }"""
        out = cupy.zeros(1, np.float32)
        small(source)(out, np.array((1.5, 4), "f4,i4"), 0.25, None)
        assert out[0] == 7.25

    def test_a_study_starts_each_run_from_the_arguments_and_leaves_them(self, args):
        exact = float(sum(map(Fraction, args[0].get().tolist())))
        study = wb.repeat(total(), args, runs=30, reference=np.array([exact]))
        assert not study.reproducible
        assert [leaf.path for leaf in study.kept[0]] == ["['out']"]
        assert study.accuracy[0].max_absolute < 0.1
        assert study.parameters == {"grid": 132, "block": 256, "shared_bytes": 0}
        assert study.notes == []
        assert args[1][0] == 0

    def test_block_order_is_recorded(self, cupy):
        source = """__global__ void k(int* turn) {
          if (threadIdx.x) return;
          while (atomicAdd(turn, 0) != 5 - (blockIdx.x + 3 * blockIdx.y)) {}
          for (long long start = clock64(); clock64() - start < 200000;) {}
          atomicAdd(turn, 1);
        }"""
        study = wb.repeat(small(source, grid=(3, 2), block=64), (cupy.zeros(1, np.int32),), runs=5)
        assert study.order.table.rows() == [(5, 0, "5 4 3 2 1 0")]

    def test_shapes_and_defines_are_swept(self, cupy):
        args = cupy.ones(1000, np.float32), cupy.zeros(1, np.float32), 1000
        grid = wb.sweep(total(defines={"SCALE": 1}), args, over={"block": [32, 256], "SCALE": [1, 2]}, runs=3)
        assert [study.kept[0][0].value()[0] for study in grid.studies] == [1000, 2000, 1000, 2000]

    def test_exact_atomics_are_swept_and_saved(self, args, tmp_path):
        right = np.float32(sum(map(Fraction, args[0].get().tolist())))
        swept = wb.sweep(total(), args, over={"exact_atomics": [False, True], "block": [64, 256]}, runs=20)
        loaded = wb.load(swept.save(tmp_path / "sweep.wb"))
        assert loaded.table["reproducible"].to_list() == [False, False, True, True]
        assert [study.kept[0][0].value()[0] for study in loaded.studies[2:]] == [right, right]
        assert loaded.studies[3].parameters == {"grid": 132, "block": 256, "shared_bytes": 0, "exact_atomics": True}

    def test_exact_atomics_leave_other_kernels_alone_or_refuse_them(self, cupy):
        out = cupy.zeros(2, np.float32)
        small("__global__ void k(float* out, float* none) { out[1] = 3; }", exact_atomics=True)(out, None)
        with pytest.raises(wb.WorkbenchError, match=r"k cannot be made exact: .* returns \(source.cu:1\)"):
            small("__global__ void k(float* out) { out[1] = atomicAdd(out, 1); }")(out, exact_atomics=True)
        assert out.tolist() == [0, 3]

    def test_a_write_through_a_pointer_to_const_is_compared(self, cupy):
        source = "__global__ void k(const long long* x, int* out) { *(long long*)x = clock64(); }"
        x = cupy.zeros(1, np.int64)
        assert not wb.repeat(small(source), (x, cupy.zeros(1, np.int32)), runs=3).reproducible
        assert x[0] == 0

    def test_what_is_not_compared_is_named(self, cupy):
        source = "__device__ int calls; __global__ void k(float** rows) { **rows = ++calls; }"
        row = cupy.zeros(1, np.float32)
        study = wb.repeat(small(source), (cupy.array([row.data.ptr], np.uint64),), runs=3)
        assert not study.reproducible
        assert "`calls`" in study.notes[0]
        assert "`rows`" in study.inconclusive

    def test_diagnose_locate_audit_and_capture_take_it(self, args):
        assert wb.diagnose(total(), args, budget=200).causes == ["rounding-order"]
        assert wb.locate(total(), args).kernel.startswith("total(")
        assert [name[:6] for name in wb.audit(total(), args).culprits["kernel"]] == ["total("]
        assert args[1][0] == 0

    @pytest.mark.cupti
    def test_capture_shows_only_its_launch(self, args):
        traces = wb.capture(total(), args, runs=2)
        assert [name[:6] for name in traces[0].launches["name"]] == ["total("]
        assert args[1][0] == 0

    def test_a_launch_that_this_kernel_or_gpu_cannot_take_names_the_limit(self, cupy):
        kernel = small("__global__ void __launch_bounds__(64) k(int* p) { extern __shared__ int s[]; *p = s[0] = 1; }")
        out = cupy.zeros(1, np.int32)
        with pytest.raises(wb.WorkbenchError, match="the limit for k is 64"):
            kernel(out, block=128)
        most = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
        with pytest.raises(wb.WorkbenchError, match=f"the limit on this GPU is {most:,}"):
            kernel(out, shared_bytes=most + 1)
        kernel(out, shared_bytes=most)
        assert out[0] == 1

    def test_wrong_arguments_are_refused_by_name(self, args):
        x, out, n = args
        for given, message in [
            ((x.astype(float), out, n), "`x` is a `float const.`, but it was given an array of float64"),
            ((x.get(), out, n), "on the host"),
            ((x[::2], out, n), "with gaps"),
            ((x, out, 1.5), "`n`.*whole number"),
            ((x, out, -1), "from 0 to"),
            ((x, out, x), "given an array"),
        ]:
            with pytest.raises(wb.WorkbenchError, match=message):
                total()(*given)

    def test_ptx_of_a_newer_compiler_is_loaded(self, cupy):
        text = compiled(CudaSource('extern "C" __global__ void k() {}'), cupy.cuda.Device().compute_capability).ptx
        newer = instrumented._VERSION.sub(lambda found: found[0][:-1] + "9", text)
        assert instrumented.loaded_ptx(newer).get_function("k").ptr
