import sys
import textwrap

import pytest
from IPython import InteractiveShell
from traitlets.config import Config

import workbench as wb


@pytest.fixture(autouse=True)
def _time_for_a_busy_machine(monkeypatch):
    monkeypatch.setattr("workbench.diagnosis.causes.verb.DEFAULT_BUDGET", 120.0)


@pytest.fixture
def bench_for():
    """Makes workbenches, and closes them after the test."""
    made = []

    def make(*args, **options):
        made.append(wb.Workbench(*args, **options))
        return made[-1]

    yield make
    for bench in made:
        bench.close()


@pytest.fixture
def notebook(monkeypatch):
    """An IPython shell, as a function that runs code in it and gives the value of the last line."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def run(code):
        *statements, last = textwrap.dedent(code).strip().splitlines()
        exec("\n".join(statements), shell.user_ns)
        return eval(last, shell.user_ns)

    yield run
    for value in list(shell.user_ns.values()):
        if type(value) is wb.Workbench:  # isinstance raises on a dead weak proxy
            value.close()
    InteractiveShell.clear_instance()
