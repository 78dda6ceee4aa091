import pytest

from workbench import WorkbenchError
from workbench.core.cuda.nvrtc import compile_cubin


@pytest.mark.nvrtc
@pytest.mark.parametrize(("arch", "remedy"), [("20", "an older CUDA"), ("990", "a newer CUDA")])
def test_a_gpu_that_nvrtc_does_not_know_gets_a_remedy(arch, remedy):
    with pytest.raises(WorkbenchError, match=f"sm_{arch}.*{remedy}"):
        compile_cubin("ulp_distance.cu", arch, {})
