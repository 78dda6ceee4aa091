"""`wb.pin_cudnn`, on stand-ins whose timings the test sets, and on a GPU."""

import ctypes
import json
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

import workbench as wb
from workbench.execution.controls import torch_cudnn_timings

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def plan(engine, slot=0):
    described = {"operationGraph": {"dim": [8, 3]}, "GPUProfile": {"pciDeviceId": slot}, "engine": {"engineId": engine}}
    return json.dumps(described).encode()


def pytorch_with(cuda):
    cudnn = types.SimpleNamespace(is_available=lambda: cuda is not None)
    return types.SimpleNamespace(version=types.SimpleNamespace(cuda=cuda), backends=types.SimpleNamespace(cudnn=cudnn))


@pytest.fixture(params=["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt"])
def caller(request, tmp_path, monkeypatch):
    """Calling `pin_cudnn` again forgets all but the file, as a new process would."""
    vendor, caller = tmp_path / "vendor.so", tmp_path / "caller.so"
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "vendor.c", "-o", vendor], check=True)
    subprocess.run(["cc", "-shared", "-fPIC", request.param, HERE / "caller.c", vendor, "-o", caller], check=True)
    library = ctypes.CDLL(str(caller))
    for function in (library.benchmark, library.time_two_convolutions):
        function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_float], ctypes.c_float
    monkeypatch.setitem(sys.modules, "torch", pytorch_with("13.0"))
    monkeypatch.setattr(torch_cudnn_timings, "_CALLER_OF_CUDNN", bytes(caller))
    monkeypatch.setenv("AUTOTUNING_DIR", "")
    monkeypatch.chdir(tmp_path)
    return library


def test_each_plan_keeps_its_first_time_on_any_card(caller):
    assert [caller.benchmark(plan(1), 4), caller.benchmark(plan(1), 8)] == [4, 8]
    wb.pin_cudnn()
    assert [caller.benchmark(plan(1), 0.5), caller.benchmark(plan(2), 0.25)] == [0.5, 0.25]
    wb.pin_cudnn()
    assert [caller.benchmark(plan(engine, slot=7), 3) for engine in (2, 1, 3)] == [0.25, 0.5, 3]
    times = [line.split()[1] for line in Path("autotuning/cudnn.txt").read_text().splitlines()]
    assert times == ["500000", "250000", "3000000"]


def test_the_programs_own_timings_stay_real(caller):
    wb.pin_cudnn()
    caller.benchmark(same := plan(1), 1)
    assert [caller.time_two_convolutions(same, time) for time in (2, 3)] == [2, 3]


def test_of_two_processes_that_timed_a_plan_the_first_counts_in_a_file_as_git_leaves_it(caller):
    wb.pin_cudnn()
    caller.benchmark(plan(1), 1)
    file = Path("autotuning/cudnn.txt")
    name = file.read_text().split()[0]
    file.write_bytes(f"<<<<<<< ours\r\n\r\n{name} 2000000\r\n=======\r\n{name} 5000000\r\n".encode())
    wb.pin_cudnn()
    assert caller.benchmark(plan(1), 9) == 2


def test_a_last_line_that_has_lost_its_newline_still_counts(caller):
    wb.pin_cudnn()
    for engine in range(8):
        caller.benchmark(plan(engine), 0.5)
        file = Path("autotuning/cudnn.txt")
        file.write_text(file.read_text().rstrip())
        wb.pin_cudnn()
        assert caller.benchmark(plan(engine), 9) == 0.5


def test_a_timing_that_cannot_be_kept_is_reported_once(caller, capfd):
    wb.pin_cudnn()
    shutil.rmtree("autotuning")
    assert [caller.benchmark(plan(1), 1), caller.benchmark(plan(2), 2)] == [1, 2]
    assert capfd.readouterr().err.count("cannot add to") == 1


def test_what_prevents_pinning_is_named(caller, monkeypatch):
    monkeypatch.setattr(torch_cudnn_timings, "_CALLER_OF_CUDNN", b"libc.so.6")
    with pytest.raises(wb.WorkbenchError, match="cannot be reached in this build"):
        wb.pin_cudnn()
    monkeypatch.setenv("AUTOTUNING_DIR", "vendor.so")
    with pytest.raises(wb.WorkbenchError, match=r"Cannot keep cuDNN's timings in .*vendor\.so"):
        wb.pin_cudnn()


def test_a_script_with_the_call_still_runs_without_cuda(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", pytorch_with(None))
    monkeypatch.chdir(tmp_path)
    wb.pin_cudnn()
    assert list(tmp_path.iterdir()) == []


CONVOLUTIONS = """
import torch
torch.backends.cudnn.benchmark = True
torch.manual_seed(0)
layer = torch.nn.Conv2d(48, 96, 3).cuda()
print([layer(torch.randn(2, 48, size, size).cuda()).double().sum().item() for size in range(8, 40, 4)])
"""


@pytest.mark.gpu
@pytest.mark.slow
def test_on_a_gpu_the_stored_timings_decide_the_result(tmp_path):
    pytest.importorskip("torch")

    def started():
        words = [sys.executable, "-m", "workbench", "fix", "--with", "pin-cudnn", "--", sys.executable, "-c"]
        return subprocess.Popen([*words, CONVOLUTIONS], cwd=tmp_path, stdout=subprocess.PIPE)

    at_once = {process.communicate()[0] for process in [started(), started(), started()]}
    file = tmp_path / "autotuning/cudnn.txt"
    timings = file.read_text()
    assert (at_once, file.read_text()) == ({started().communicate()[0]}, timings)
    file.write_text("".join(f"{name} {10**14 // int(time)}\n" for name, time in map(str.split, timings.splitlines())))
    with_the_slowest = started().communicate()[0]
    assert with_the_slowest.startswith(b"[")
    assert with_the_slowest not in at_once
