"""Small programs with known causes, for scoring `diagnose`. The causes are model-labelled.

Each is a function that builds a fresh `(fn, args)`. The modules named `late_*` were written after the experiments
were finished, and are scored apart.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

MODULES = ("host", "gpu", "late_host", "late_gpu")


@dataclass(frozen=True)
class Program:
    build: Callable
    causes: frozenset
    needs: str | None

    @property
    def name(self):
        return self.build.__name__

    @property
    def module(self):
        return self.build.__module__.rpartition(".")[2]

    @property
    def on_gpu(self):
        return self.module.endswith("gpu")

    @property
    def is_late(self):
        return self.module.startswith("late")


def faulty(*causes, needs=None):
    return lambda build: Program(build, frozenset(causes), needs)


def sound(build=None, *, needs=None):
    return faulty(needs=needs) if build is None else Program(build, frozenset(), needs)


def programs():
    modules = [importlib.import_module(f"{__name__}.{name}") for name in MODULES]
    return {each.name: each for module in modules for each in vars(module).values() if isinstance(each, Program)}
