"""Seeds the global generators, and the unseeded ones among the function's globals and attributes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.python_code import INNER, globals_of
from workbench.diagnosis.fixes.remedy import Change, Lines, Remedy, Situation
from workbench.execution.targets.function import Function

_WARNING = "# Every call gets the same numbers. Where they must differ, as in training, call wb.seed(0) once instead."
_DRAWN = "random.getrandbits(32)"  # with a constant, two generators, and all ranks, would draw the same numbers


def change(situation: Situation) -> Change | None:
    if not situation.libraries:
        return None
    lines = seeding("wb.seed(0, new_generators=False)")
    own = tuple(_own_generators(situation.function)) if situation.function is not None else ()
    return Change((lines, Lines("random", ("import random",), each_call=own)) if own else (lines,))


def seeding(call: str) -> Lines:
    """Every script has imported `random` before its first line, and `wb.seed` waits for the other libraries itself."""
    return Lines("random", ("import workbench as wb",), each_call=(_WARNING,), around_the_call=(call,))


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
        return f"{name}.bit_generator.state = type({name}.bit_generator)({_DRAWN}).state"
    return (
        f"{name}.{'manual_seed' if hasattr(value, 'manual_seed') else 'seed'}({_DRAWN})" if value is generator else None
    )


REMEDY = Remedy(
    "seeds", "The global generators draw the same numbers in every run.", change, frozenset({Cause.UNSEEDED_RNG})
)
