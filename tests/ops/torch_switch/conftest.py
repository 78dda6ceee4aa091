import importlib.util
import shutil

import pytest

from tests.ops.torch_switch.on_host import HostKernels

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(scope="session")
def host_kernels(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    return HostKernels(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def cpu(monkeypatch, host_kernels):
    """Makes the switch override PyTorch's CPU kernels as it does the CUDA ones."""
    from workbench.ops.switch import torch

    monkeypatch.setattr(torch, "OVERRIDES", tuple(each for each in torch.OVERRIDES if "cudnn" not in each.name))
    monkeypatch.setattr(torch, "dispatch_key", lambda: "CPU")
    monkeypatch.setattr("workbench.ops.switch.torch.launch._launch", host_kernels.launch)
    monkeypatch.setattr("workbench.ops.switch.torch.sorted_rows._MOST_COUNTED", -1)  # that kernel needs warps
    return "cpu"


@pytest.fixture
def cuda():
    if not importlib.import_module("torch").cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    return "cuda"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue(request.param)
