import pytest

import workbench as wb
from workbench.execution.children import serialization
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.observation import RunLimits
from workbench.execution.targets.target import CannotRun


@pytest.fixture
def diagnose_here(monkeypatch):
    """`diagnose` without child processes: the same experiments, but quick, and next to the user's own data."""

    def refuse(*_):
        raise CannotRun("The test allows no child process.")

    monkeypatch.setattr(serialization, "dump", refuse)
    monkeypatch.setattr(FunctionRunner, "usual_limits", lambda _, least, seconds: RunLimits(least, 64, seconds, 25))
    return lambda fn, args=(), **options: wb.diagnose(fn, args, progress=False, **options)
