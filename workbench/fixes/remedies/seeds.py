"""Seeds the global generators, and the unseeded ones among the function's globals and attributes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.diagnosis.causes import Cause
from workbench.fixes.python_code import INNER, globals_of
from workbench.fixes.remedy import Change, Lines, Remedy, Situation
from workbench.targets import Function

_GLOBAL_SEEDS = (
    Lines("random", ("import random",), each_call=("random.seed(0)",)),
    Lines("numpy", ("import numpy as np",), each_call=("np.random.seed(0)",)),
    Lines("torch", ("import torch",), each_call=("torch.manual_seed(0)",)),
)
_WARNING = "# Every call gets the same numbers. Where they must differ, as in training, seed only at the start."
_CUPY = Lines("cupy", ("import cupy",), each_call=("cupy.random.seed(0)",))
# That call would start CUDA before the script has chosen its GPU.
_CUPY_IN_A_SCRIPT = Lines("cupy", ("import os",), ('os.environ["CUPY_SEED"] = "0"',))


def change(situation: Situation) -> Change | None:
    lines = [each for each in _GLOBAL_SEEDS if each.library in situation.libraries]
    if situation.function is None:
        lines += [_CUPY_IN_A_SCRIPT] * ("cupy" in situation.libraries)
    else:
        lines.insert(0, Lines("", each_call=(_WARNING,)))
        lines += [_CUPY] * situation.uses_on_gpu("cupy")
        lines.append(Lines("", each_call=tuple(_own_generators(situation.function))))
    return Change(tuple(lines)) if lines else None


def _own_generators(function: Function) -> Iterator[str]:
    """One in a closure has no name by which a line could reach it."""
    variables = globals_of(function) | {INNER: function.fn}
    for origin, source in function.reachable().states:
        if source.seed is None or source.is_seeded or origin.is_argument:
            continue
        for name in (origin.path, INNER + origin.steps, f"{INNER}.__self__{origin.steps}"):
            with suppress(Exception):  # it is not reached that way
                if line := _seeding(name, eval(name, variables), source.owner):
                    yield line
                    break


def _seeding(name: str, value: Any, generator: object) -> str | None:
    if getattr(value, "bit_generator", None) is generator:
        return f"{name}.bit_generator.state = type({name}.bit_generator)(0).state"
    return f"{name}.{'manual_seed' if hasattr(value, 'manual_seed') else 'seed'}(0)" if value is generator else None


REMEDY = Remedy("seeds", "Every run draws the same random numbers.", change, frozenset({Cause.UNSEEDED_RNG}))
