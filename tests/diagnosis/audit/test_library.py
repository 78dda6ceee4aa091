"""The injected library builds and loads without a GPU, and says what it lacks."""

import os
import shlex
import subprocess
import sys

import pytest

import workbench as wb
from workbench.core.installation import bundled
from workbench.execution.injection import build
from workbench.execution.injection.agent import LIBRARY, PREFIX
from workbench.execution.injection.logs import errors_in, read_logs
from workbench.execution.injection.session import Injection


@pytest.fixture(scope="module")
def toolkit():
    try:
        build.find_compiler()
        return build.find_toolkit()
    except wb.WorkbenchError as error:
        pytest.skip(str(error))


def start(library, cupti, folder, first=""):
    """As the driver does."""
    source = f"import ctypes, sys; {first}\nctypes.CDLL(sys.argv[1]).InitializeInjection()"
    settings = {f"{PREFIX}FOLDER": str(folder), f"{PREFIX}CUPTI": str(cupti), f"{PREFIX}MODE": "replay"}
    subprocess.run([sys.executable, "-c", source, library, cupti], env=os.environ | settings, check=True)
    return read_logs(folder)


@pytest.mark.slow
def test_it_is_built_once_and_logs_why_it_cannot_start(toolkit, tmp_path, monkeypatch):
    library = build.build_library(toolkit)
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert build.build_library(toolkit) == library
    (log,) = start(library, tmp_path / "missing.so", tmp_path)
    assert (len(log.entries["started"]), "cuptiSubscribe" in errors_in([log])[0]) == (1, True)


@pytest.mark.slow
def test_a_forked_process_does_not_start_it_again(toolkit, tmp_path):
    fork = "import os; ctypes.CDLL(sys.argv[1]).InitializeInjection()\nif os.fork(): os.wait(), sys.exit()"
    (log,) = start(build.build_library(toolkit), tmp_path / "missing.so", tmp_path, fork)
    assert len(log.entries["started"]) == 1


@pytest.mark.gpu
def test_another_subscriber_is_named(toolkit, tmp_path):
    subscribe = (
        "handle, callback = ctypes.c_void_p(), ctypes.CDLL(None).getpid\n"
        "assert not ctypes.CDLL(sys.argv[2]).cuptiSubscribe(ctypes.byref(handle), callback, None)"
    )
    (error,) = errors_in(start(build.build_library(toolkit), toolkit.cupti, tmp_path, subscribe))
    assert "another tool in the program" in error


@pytest.mark.parametrize(("compiler", "said"), [("no-such-compiler", "Install g\\+\\+"), ("false", "does not build")])
def test_a_compiler_that_is_missing_or_fails(toolkit, compiler, said, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(wb.WorkbenchError, match=said):
        build.build_library(toolkit)


def test_missing_headers_name_the_extra(monkeypatch):
    monkeypatch.setattr(build, "_homes", list)
    with pytest.raises(wb.WorkbenchError, match=r"pip install .*'\.\[audit1\d\]'"):
        build.find_toolkit()


@pytest.mark.slow
def test_it_builds_with_a_cupti_that_is_newer_than_the_runtime(toolkit, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    runtime, cupti = toolkit.include_folders
    (newer := tmp_path / "include").mkdir()
    for header in cupti.iterdir():
        if not (bundled("kernels") / "injection" / "include" / header.name).exists():  # these stand in for nvcc's
            (newer / header.name).symlink_to(header)
    (newer / "generated_cuda_meta.h").unlink()
    later_call = "typedef struct cuLater_params_st {\n    CUlaterType *handle;\n} cuLater_params;\n"
    (newer / "generated_cuda_meta.h").write_text((cupti / "generated_cuda_meta.h").read_text() + later_call)
    monkeypatch.setenv("CXX", shlex.join([*build.find_compiler(), "-isystem", str(newer)]))
    assert build.build_library(build.Toolkit([runtime, newer], toolkit.cupti)).exists()


def test_another_injected_tool_is_left_in_place(monkeypatch):
    monkeypatch.setattr(build, "require_driver", lambda: None)
    monkeypatch.setenv(LIBRARY, "theirs.so")
    with Injection() as injection:
        assert "under another tool" in injection.why_no_kernels
        assert LIBRARY not in injection.variables("replay")


LIGHTNING = """
import lightning, torch
class Model(lightning.LightningModule):
    def training_step(self, batch): return self.weight.sum()
    def configure_optimizers(self): return torch.optim.SGD(self.parameters())
(model := Model()).weight = torch.nn.Parameter(torch.ones(1))
lightning.Trainer("cpu", max_steps=1, logger=False, enable_checkpointing=False).fit(model, [torch.ones(1)])
"""


@pytest.mark.parametrize(
    ("reset", "least_stacks"),
    [
        ("signal.signal(number, signal.getsignal(number))", 1),
        ("signal.signal(number, signal.SIG_DFL)", 0),
        pytest.param(LIGHTNING, 1, marks=pytest.mark.slow),
    ],
    ids=["restored", "default", "lightning"],
)
def test_asking_for_a_stack_does_not_end_a_program_that_resets_its_signals(reset, least_stacks, tmp_path):
    if reset is LIGHTNING:
        pytest.importorskip("lightning")
    start = "import signal\nfrom workbench.execution.injection import agent\nnumber = agent.answer_with_stacks(1)"
    script = f"{start}\n{reset}\nsignal.raise_signal(number)\nsignal.raise_signal(number)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert printed.count("most recent call first") >= least_stacks
