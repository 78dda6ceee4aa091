from workbench.diagnosis.recorded import kernel_lines

CUDA = """__global__ void total(float* sum);
template <int N> __global__ void __launch_bounds__(256) subtotal(float* sum) { atomicAdd(sum, 1); }
__global__ void total(float* sum) {
  if (sum) { *sum = 0; }  // not atomicAdd(sum, 0)
  atomicAdd(sum, 2);
}
void host(float* sum) { atomicAdd(sum, 3); }
"""
PYTHON = '''import torch  # torch.compile is not used
torch.backends.cudnn.benchmark = False
torch.backends.cudnn.benchmark = options.fast
@triton.jit
def spread(out):
    tl.atomic_add(out, 1.0)
SOURCE = """
extern "C" __global__ void copy(float* out) { *out = 1; }
"""
'''


def written(folder):
    (folder / "src").mkdir()
    (folder / "src/sums.cu").write_text(CUDA)
    (folder / "train.py").write_text(PYTHON)
    return [*kernel_lines.cuda_files(folder), str(folder / "train.py")]


def test_a_kernel_has_only_the_atomics_of_its_own_body(tmp_path):
    files = cuda, python = written(tmp_path)
    assert kernel_lines.kernel_source("physics::total", files) == ((cuda, 3), [(cuda, 5)])
    assert kernel_lines.kernel_source("subtotal", files) == ((cuda, 2), [(cuda, 2)])
    assert kernel_lines.kernel_source("spread", files) == ((python, 5), [(python, 6)])
    assert kernel_lines.kernel_source("copy", files) == ((python, 8), [])


def test_a_name_that_two_kernels_have_gets_no_line(tmp_path):
    (tmp_path / "old.cu").write_text(CUDA)
    assert kernel_lines.kernel_source("total", written(tmp_path)) is None


def test_comments_and_settings_that_are_off_turn_on_no_autotuner(tmp_path):
    files = written(tmp_path)
    assert kernel_lines.lines_matching(kernel_lines.CUDNN_BENCHMARK, files) == [(files[1], 3)]
    assert kernel_lines.lines_matching(kernel_lines.COMPILE, files) == []
