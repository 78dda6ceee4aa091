"""Tells from a function's code, before it is called, whether it returns None."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
from collections.abc import Sequence
from typing import Any

from workbench.core.frameworks import framework_of
from workbench.core.references import Cell, Origin

_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR", "LOAD_METHOD")
_MOST_CALLS_FOLLOWED = 6


def returns_none(fn: Any, args: Sequence[Any], calls: int = 0) -> bool:
    """False where the code does not show it. A call is followed, as in `lambda: solver.step(x)`."""
    while isinstance(fn, functools.partial):
        fn, args = fn.func, [*fn.args, *args]
    if framework_of(fn).is_kernel(fn):
        return True
    if not callable(fn) or calls > _MOST_CALLS_FOLLOWED:
        return False
    if inspect.ismethod(fn):
        return returns_none(fn.__func__, [fn.__self__, *args], calls)
    if hasattr(fn, "__wrapped__"):
        return returns_none(fn.__wrapped__, args, calls + 1)
    if not inspect.isroutine(fn):
        fn, args = type(fn).__call__, [fn, *args]
    if not inspect.isfunction(fn):
        return False
    steps = list(dis.get_instructions(fn))
    for before, step in itertools.pairwise(steps):
        if step.opname == "RETURN_CONST" and step.argval is not None:
            return False
        if step.opname != "RETURN_VALUE":
            continue
        is_of_none = before.opname == "LOAD_CONST" and before.argval is None and not step.is_jump_target
        is_of_call = before.opname.startswith("CALL")
        if not (is_of_none or (is_of_call and returns_none(*_callee(fn, args, steps, before), calls + 1))):
            return False
    return True


def _callee(fn: Any, args: Sequence[Any], steps: list[dis.Instruction], call: dis.Instruction) -> tuple[Any, list[Any]]:
    """What is called, or None, and its `self`. The names that lead to it start where the call does in the source."""
    code = fn.__code__
    cells = (Cell(cell, Origin()).read()[0] for cell in fn.__closure__ or ())
    scope = fn.__globals__ | dict(zip(code.co_freevars, cells, strict=True))
    scope |= zip(code.co_varnames[: code.co_argcount], args, strict=False)
    names = [step.argval for step in steps if step.opname.startswith(_LOADS) and _start(step) == _start(call)]
    owner, value = None, scope.get(names[0]) if names else None
    for name in names[1:]:
        owner, value = value, inspect.getattr_static(value, str(name), None)
    return value, [] if owner is None or inspect.ismodule(owner) else [owner]


def _start(step: dis.Instruction) -> Any:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
