"""Seeds the global generators, and those in the function's global variables."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.diagnosis.causes import Cause
from workbench.fixes.remedy import Change, Lines, Remedy, Situation
from workbench.targets import Function

_GLOBAL_SEEDS = (
    Lines("random", ("import random",), each_call=("random.seed(0)",)),
    Lines("numpy", ("import numpy as np",), each_call=("np.random.seed(0)",)),
    Lines("cupy", ("import cupy",), each_call=("cupy.random.seed(0)",)),
    Lines("torch", ("import torch",), each_call=("torch.manual_seed(0)",)),
)


def change(situation: Situation) -> Change | None:
    libraries = situation.libraries - (set() if situation.gpu else {"cupy"})
    lines = [each for each in _GLOBAL_SEEDS if each.library in libraries]
    if situation.function is not None:
        lines.append(Lines("", each_call=tuple(_own_generators(situation.function))))
    return Change(tuple(lines)) if lines else None


def _own_generators(function: Function) -> Iterator[str]:
    variables = getattr(function.fn, "__globals__", {})
    for origin, source in function.reachable().states:
        generator, name = variables.get(origin.path), origin.path
        if source.seed is None or source.is_seeded or origin.is_argument:
            continue
        if getattr(generator, "bit_generator", None) is source.owner:
            yield f"{name}.bit_generator.state = type({name}.bit_generator)(0).state"
        elif generator is source.owner:
            yield f"{name}.{'manual_seed' if hasattr(generator, 'manual_seed') else 'seed'}(0)"


REMEDY = Remedy("seeds", "Every run draws the same random numbers.", change, frozenset({Cause.UNSEEDED_RNG}))
