"""What an algorithm lets its user choose, and the parameters that several share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.errors import require_choice, require_integer


@dataclass(frozen=True)
class Parameter:
    """Either one of `choices`, or a whole number from `low` to `high`."""

    name: str
    default: int | str
    description: str
    choices: tuple[int | str, ...] = ()
    low: int = 1
    high: int = 1
    launch: bool = False
    """Whether it says how the work is launched, and not what is computed."""

    def check(self, value: Any) -> int | str:
        if not self.choices:
            return require_integer(self.name, value, self.low, self.high)
        if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
            value = np.dtype(value).name
        return require_choice(self.name, value, self.choices)


GRID = Parameter("grid", 132, "Blocks in the launch", high=65_535, launch=True)
BLOCK = Parameter("block", 256, "Threads in a block", (32, 64, 128, 256, 512, 1024), launch=True)
ITEMS = Parameter("items_per_thread", 4, "Neighbours that a thread adds at a time", (1, 2, 4, 8, 16), launch=True)

SIZE = Parameter("size", 1 << 20, "Elements in the input", high=1 << 30)
FLOAT_DTYPE = Parameter("dtype", "float32", "Element type", ("float32", "float64"))
DISTRIBUTION = Parameter(
    "distribution",
    "normal",
    "normal cancels; uniform is from 0 to 1; wide spans 40 powers of two; whole numbers add exactly",
    ("normal", "uniform", "wide", "whole"),
)
SEED = Parameter("seed", 0, "Seeds the input, and the schedule of a simulation", low=0, high=(1 << 32) - 1)
FLOAT_INPUT = (SIZE, FLOAT_DTYPE, DISTRIBUTION, SEED)
