"""The names in a recording's files. They are a stored format: add to them, and change none."""

from __future__ import annotations

import enum
import re
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError, brief

FORMAT, VERSION = "determinism-workbench recording", 1
MANIFESTS = "recording*.json"
ROWS, ENTRIES = ".csv", ".jsonl"
"""The suffixes of a process's two files."""
KERNELS = "kernels"
"""The folder in which the injected library logs a native program."""
THREADED = "threads call the model"
"""A setting, which says that the order of the rows within a step is left to chance."""
COLUMNS = ("step", "site", "size", "digest", "norm", "non_finite", "value", "call", "source", "source_site", "sketch")

_WINDOW = re.compile(r"\s*(\d*)\s*:\s*(\d*)\s*")


class Level(enum.StrEnum):
    STEP = enum.auto()
    MODULE = enum.auto()
    OPERATION = enum.auto()


class Kind(enum.StrEnum):
    """What a row is the fingerprint of."""

    INITIAL = enum.auto()
    """A parameter or buffer before its first use, or after it was loaded."""
    SAVED = enum.auto()
    """A tensor as it is saved, or a model's at the end."""
    BATCH = enum.auto()
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    LOSS = enum.auto()
    OUTPUT_GRADIENT = enum.auto()
    GRADIENT = enum.auto()
    PARAMETER = enum.auto()
    BUFFER = enum.auto()
    LEARNING_RATE = enum.auto()
    HYPERPARAMETERS = enum.auto()
    OPTIMIZER_STATE = enum.auto()
    SCALER = enum.auto()
    GENERATOR = enum.auto()
    """Its state at the end of a step. The row's value is 1 if the step drew from it."""
    ADDED = enum.auto()
    # Those of one operation or kernel:
    READ = enum.auto()
    ARGUMENTS = enum.auto()
    DRAWN_FROM = enum.auto()
    WRITTEN = enum.auto()
    ALLOCATED = enum.auto()
    """It has no rows. It is the `source_site` of memory that no operation has written."""


class Site(NamedTuple):
    """All that the rows of one value have in common from step to step."""

    kind: Kind
    name: str
    phase: str = ""
    dtype: str = ""
    module: str | None = None
    operation: str | None = None
    kernel: str | None = None
    file: str | None = None
    line: int | None = None
    function: str | None = None
    text: str = ""
    library_line: str | None = None
    """Such as "timm/layers/mlp.py:44", where the call is made in a library and not in the user's own line."""
    inner_shape: str = ""
    """Of an added array, the axes after the first, which with its size give its shape."""
    is_total: bool = False
    """Whether it stands for all of a model's tensors of that kind."""
    is_replicated: bool = False
    """Whether it is a parameter that every rank should hold whole."""
    is_outermost: bool = False
    """Whether it belongs to the call of a module that no other module made."""


class Window(NamedTuple):
    """The steps that are recorded finely: from `start`, and before `stop`."""

    start: int = 0
    stop: int | None = None

    @classmethod
    def of(cls, steps: Any) -> Window:
        bounds: Any = steps
        if steps is None:
            return cls()
        if isinstance(steps, str) and (found := _WINDOW.fullmatch(steps)):
            bounds = [int(number) if number else None for number in found.groups()]
        elif type(steps) is int or (isinstance(steps, str) and steps.strip().isdecimal()):
            bounds = int(steps), int(steps) + 1
        elif isinstance(steps, range | slice) and steps.step in (1, None):
            bounds = steps.start, steps.stop
        if isinstance(bounds, tuple | list) and len(bounds) == 2 and all(b is None or type(b) is int for b in bounds):
            window = cls(bounds[0] or 0, bounds[1])
            if window.start >= 0 and window.has(window.start):
                return window
        raise WorkbenchError(
            f"steps={brief(steps)} is not allowed: give a step, or a window such as 700:702 for 700 and 701."
        )

    def has(self, step: int) -> bool:
        return self.start <= step and (self.stop is None or step < self.stop)
