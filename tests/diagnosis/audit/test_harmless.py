"""Watching leaves the caller's process and the program's names alone."""

import os
import signal
import subprocess
import sys
import threading

import pytest

import workbench as wb
from workbench.execution.injection.session import running_code


@pytest.mark.slow
def test_a_function_that_crashes_does_not_take_its_caller_along():
    caller = os.getpid()

    def crash():
        assert os.getpid() != caller
        os.kill(os.getpid(), signal.SIGSEGV)

    with pytest.raises(wb.WorkbenchError, match=r"crashed \(SIGSEGV\)"):
        wb.audit(crash)


@pytest.mark.slow
def test_nor_does_one_that_crashes_only_while_it_is_watched():
    torch, caller = pytest.importorskip("torch"), os.getpid()

    def crash():
        assert os.getpid() != caller
        if torch._C._len_torch_dispatch_stack():
            os.kill(os.getpid(), signal.SIGSEGV)
        return torch.ones(2) + 1

    with pytest.raises(wb.WorkbenchError, match=r"not while it is watched.*SIGSEGV"):
        wb.audit(crash)


def test_a_function_that_needs_this_process_is_run_here(monkeypatch):
    monkeypatch.setattr(threading, "set_up_by_the_caller", 3, raising=False)
    audit = wb.audit(lambda: threading.set_up_by_the_caller)
    assert audit.output_varies is False
    assert any(note.startswith("It was run in this process") for note in audit.notes)


def test_a_functions_own_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        wb.audit(lambda: 1 / 0)


@pytest.mark.slow
def test_a_script_keeps_its_own_module_named_workbench(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "workbench.py").write_text("import torch\ndef total():\n    return torch.ones(42).sum().item()\n")
    (tmp_path / "job.py").write_text("import workbench\nprint(workbench.total())\n")
    audit = wb.audit(wb.Command([sys.executable, "job.py"], cwd=tmp_path), runs=1)
    assert audit.verdict == "reproducible", audit.notes
    assert set(audit.table.select("file", "line").rows()) == {("workbench.py", 3)}


@pytest.mark.parametrize("own", [None, "VERSION = 'its own'"])
def test_a_remedy_imports_the_package_whatever_the_program_has_by_that_name(own, tmp_path):
    if own:
        (tmp_path / "workbench.py").write_text(own)
    remedy = "import workbench as wb\nfrom workbench.core.version import VERSION\nprint(wb.__version__, VERSION)"
    job = "import colorsys\ntry: import workbench; print(workbench.VERSION)\nexcept ImportError: print('none')"
    variables = os.environ | running_code({"colorsys": remedy}, {})
    bare = ["-S", "-c", "import sitecustomize\n" + job]  # without the installed packages
    done = subprocess.run([sys.executable, *bare], env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{wb.__version__} {wb.__version__}", "its own" if own else "none"], done.stderr
