"""Which kernels can have exact atomics, and the PTX that they get."""

import functools
import re
import shutil
import subprocess
from unittest.mock import Mock

import pytest

from tests.core.exact_atomics.loading import FILE
from workbench.core.cuda import ptx
from workbench.core.cuda.cuda_source import CudaSource, compiled
from workbench.core.cuda.exact_atomics.exact_kernel import CannotBeExact, ExactKernel, adders
from workbench.core.cuda.exact_atomics.hazards import Review, may_add_floats
from workbench.core.cuda.exact_atomics.relaunching import plain_accesses
from workbench.core.cuda.exact_atomics.rewriting import KERNEL, with_exact_copy
from workbench.core.cuda.instrumented import is_library

pytestmark = [pytest.mark.slow, pytest.mark.nvrtc]

FLOAT_ATOMIC = re.compile(r"\b(?:atom|red)\.[\w.]*add[\w.]*\.f(?:32|64)\b")
SAFE = (
    "deposit",
    "deposit_float64",
    "total_of_warps",
    "neighbours_and_a_variable",
    "either_array",
    "queue_of_integers",
    "through_a_table",
    "through_a_struct",
    "searched_bins",
    "in_assembly",
    "no_parameters",
)
# In the forms that Triton and inlined assembly use.
VECTORS = """.version 8.7
.target sm_90
.address_size 64
.visible .entry vectors(.param .u64 .ptr .global .align 1 out, .param .u64 .ptr .global .align 1 scratch)
.reqntid 128
{
  .reg .pred %p<2>;
  .reg .b32 %r<12>;
  .reg .b64 %rd<3>;
  ld.param.b64 %rd1, [out];
  mov.u32 %r1, 0x0;
  @%p1 atom.global.gpu.acq_rel.add.v4.f32 { %r1, %r2, %r3, %r4 }, [ %rd1 + 16 ], { %r5, %r6, %r7, %r8 };
  @!%p1 red.relaxed.gpu.add.L2::cache_hint.f32 [%rd1+-4], 0f3F800000, %rd2;
  ret;
}
"""


def obstacles():
    """The kernel, line and reason of each marked line."""
    for number, line in enumerate(FILE.read_text().splitlines(), 1):
        if line.startswith("KERNEL"):
            kernel = re.findall(r"(\w+)\(", line)[0]
        elif "  // " in line:
            yield kernel, number, line.partition("  // ")[2]


@functools.cache
def ptx_of(arch="90", *options):
    return compiled(CudaSource(FILE.read_text(), str(FILE), options), arch).ptx


def reviewed(kernel, text=None):
    """The review, and arrays that lie apart for all its 64-bit parameters."""
    text = text or ptx_of()
    names = [parameter.name for parameter in ptx.parameters(text, kernel) if parameter.nbytes == 8]
    arrays = {name: range(1000 * at, 1000 * at + 1000) for at, name in enumerate(names)}
    return Review(text, kernel, names, is_library), arrays


def body_of(kernel, text):
    return next(definition.body for definition in ptx.split(text)[1] if definition.name == kernel)


@pytest.mark.parametrize("kernel", SAFE)
def test_every_float_atomic_of_a_safe_kernel_becomes_a_call(kernel):
    review, arrays = reviewed(kernel)
    assert review.obstacle(arrays) is None
    text = with_exact_copy(ptx_of(), review, adders("90"), 64)
    original, copy = body_of(kernel, text), body_of(KERNEL, text)
    assert len(FLOAT_ATOMIC.findall(original)) == copy.count("call workbench_add_") > 0
    assert not FLOAT_ATOMIC.search(copy)
    sizes = [[parameter.nbytes for parameter in ptx.parameters(text, name)] for name in (kernel, KERNEL)]
    assert sizes[1] == [*sizes[0], 8, 4]


@pytest.mark.parametrize("kernel", ["integers_only", "largest_by_compare_and_swap"])
def test_a_kernel_without_float_atomics_has_nothing_to_rewrite(kernel):
    review, arrays = reviewed(kernel)
    assert (review.atomics, review.obstacle(arrays)) == ([], None)


@pytest.mark.parametrize(
    ("body", "may"),
    [
        ('atomicAdd(k, 1); printf("%f", *x); assert(*k);', False),
        ("atomicAdd(x, 1);", True),
        ("atomicCAS(k, 0, 1);", True),
        ("*x = elsewhere();", True),
    ],
)
def test_a_quick_look_tells_which_modules_need_a_review(body, may):
    source = f"__device__ float elsewhere(); __global__ void k(float* x, int* k) {{ {body} }}"
    assert may_add_floats(compiled(CudaSource(source, options=("-rdc=true",)), "90").ptx) == may


@pytest.mark.parametrize(("kernel", "line", "reason"), list(obstacles()))
def test_an_obstacle_is_named_with_its_line(kernel, line, reason):
    review, arrays = reviewed(kernel)
    obstacle = review.obstacle(arrays)
    assert reason in obstacle.reason
    assert (obstacle.place.file, obstacle.place.line) == (str(FILE), line)


@pytest.mark.parametrize(("x", "is_safe"), [(range(1000), False), (range(996, 2000), False), (range(0), True)])
def test_an_input_that_overlaps_the_target_is_an_obstacle(x, is_safe):
    review, arrays = reviewed("deposit")
    assert (review.obstacle(arrays | {"deposit_param_1": x}) is None) == is_safe


@pytest.mark.parametrize(
    ("kernel", "variable"),
    [("no_parameters", "energy"), ("through_a_variable", "current"), ("through_a_constant", "outputs")],
)
def test_a_kernel_whose_copy_would_add_to_its_own_variable_is_not_launched(kernel, variable):
    with pytest.raises(CannotBeExact, match=f"variable `{variable}`"):
        ExactKernel(kernel, Mock(), ptx_of(), kernel, ())((1,), (32,), ())


def test_targets_are_traced_to_their_arrays():
    assert reviewed("either_array")[0].targets == {"either_array_param_0", "either_array_param_1"}
    assert reviewed("neighbours_and_a_variable")[0].targets == {"neighbours_and_a_variable_param_0", "energy"}


def test_only_a_kernel_that_can_see_other_blocks_may_wait_for_them():
    assert [reviewed(kernel)[0].may_wait for kernel in ("deposit", "queue_of_integers")] == [False, True]


def test_what_a_thread_can_add_is_known_unless_an_atomic_is_in_a_loop():
    expected = {"moves_one_particle": 2 * 8, "total_of_warps": 4, "deposit": None, "queue_of_integers": None}
    assert {kernel: reviewed(kernel)[0].bytes_added_by_a_thread for kernel in expected} == expected
    assert reviewed("vectors", VECTORS)[0].bytes_added_by_a_thread == 5 * 4


def can_run_twice(kernel, **moved):
    review, arrays = reviewed(kernel)
    accesses = plain_accesses(review)
    return accesses is not None and accesses.are_idempotent(arrays | moved)


@pytest.mark.parametrize("kernel", ["deposit", "through_a_table", "searched_bins", "marks_its_particles"])
def test_a_kernel_that_stores_nothing_that_it_reads_can_run_twice(kernel):
    assert can_run_twice(kernel)


@pytest.mark.parametrize(
    "kernel",
    [
        *("moves_its_particles", "counts_its_particles", "moves_through_a_texture"),
        *("queue_of_integers", "neighbours_and_a_variable", "seeded_by_the_clock"),
    ],
)
def test_a_kernel_that_updates_counts_or_prints_cannot_run_twice(kernel):
    assert not can_run_twice(kernel)


def test_a_kernel_that_is_given_its_input_as_its_output_cannot_run_twice():
    assert not can_run_twice("marks_its_particles", marks_its_particles_param_4=range(1500, 1600))


def test_a_debug_build_is_never_passed_as_free_of_atomics():
    review, arrays = reviewed("deposit", ptx_of("90", "-G"))
    assert "-G" in review.obstacle(arrays).reason


def test_a_vector_is_added_element_by_element_under_its_guard():
    review, arrays = reviewed("vectors", VECTORS)
    assert review.obstacle(arrays) is None
    copy = body_of(KERNEL, with_exact_copy(VECTORS, review, adders("90"), 64))
    calls, offset = [], 0
    for line in copy.splitlines():
        last = line.rstrip(";").rpartition(" ")[2]
        if line.endswith("%workbench_address, %rd1;"):
            offset = 0
        elif line.startswith("add.s64"):
            offset += int(last)
        elif line.startswith("mov.f32"):
            addend = last
        elif "call" in line:
            calls.append((line.split()[0], offset, addend))
    assert calls == [*(("@%p1", 16 + 4 * at, f"%r{5 + at}") for at in range(4)), ("@!%p1", -4, "0f3F800000")]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize(
    ("arch", "kernel"),
    [*(("90", kernel) for kernel in (*SAFE, "vectors")), ("75", "deposit"), ("120", "neighbours_and_a_variable")],
)
def test_the_assembler_takes_the_copy(arch, kernel, tmp_path):
    text = VECTORS if kernel == "vectors" else ptx_of(arch)
    (tmp_path / "a.ptx").write_text(with_exact_copy(text, reviewed(kernel, text)[0], adders(arch), 64))
    command = ["ptxas", f"-arch=sm_{arch}", f"--entry={KERNEL}", "a.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_copy_of_ptx_for_an_old_gpu_has_the_target_of_the_adders():
    old = VECTORS.replace(".version 8.7", ".version 7.0").replace("sm_90", "sm_52")
    copy = with_exact_copy(old, reviewed("vectors", old)[0], adders("90"), 64)
    header = re.compile(r"^\.(?:version|target) .*", re.MULTILINE)
    assert header.findall(copy) == header.findall(adders("90"))
