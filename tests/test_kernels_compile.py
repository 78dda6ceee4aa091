import pytest

from workbench.core.cuda.nvrtc import compile_cubin
from workbench.core.installation import bundled

SOURCES = (path.relative_to(bundled("kernels")).as_posix() for path in bundled("kernels").rglob("*.cu"))
KERNELS = sorted(name for name in SOURCES if not name.startswith("programs/"))  # those have host code


def test_there_are_kernels():
    assert KERNELS


@pytest.mark.slow
@pytest.mark.nvrtc
@pytest.mark.parametrize("arch", ["75", "80", "90", "120"])
@pytest.mark.parametrize("file", KERNELS)
def test_kernel_compiles_with_no_defines(file, arch):
    assert compile_cubin(file, arch, {}).startswith(b"\x7fELF")
