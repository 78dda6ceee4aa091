"""Writes a change as Python. A trial runs the same text that the user is given."""

from __future__ import annotations

import functools
import inspect
import json
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from workbench.core.values.reachable import names_in
from workbench.diagnosis.fixes.remedy import Change, Lines
from workbench.execution.targets.expressions import find_expression
from workbench.execution.targets.function import Function

INNER = "as_written"
"""What the wrapper calls the function that it wraps."""

_INDENT = "    "


def code_to_paste(change: Change, function: Function) -> str:
    """A function of the user's is redefined, so that its callers need no change. Anything else gets a new name."""
    fn, name = function.fn, function.name
    if _can_be_redefined(function):
        wrapper, reference, advice = name, name, f"Paste this below the definition of {name}."
    else:
        wrapper = f"fixed_{name}"
        reference = find_expression(fn) or ("fn" if isinstance(fn, functools.partial) else name)
        advice = f"Call {wrapper} in place of {reference}."
    comments = [advice] * _needs_a_wrapper(change.lines)
    if change.restores_state:
        comments.append('Calls carry state over, so compare them with wb.repeat(..., restore="all").')
    return "\n".join([*(f"# {each}" for each in comments), function_code(change, function, wrapper, reference)]).strip()


def function_code(change: Change, function: Function, wrapper: str, reference: str) -> str:
    """It defines `wrapper`, which calls `reference`, unless the change is made once and for all."""
    lines = [*_checks(change.environment), *change.lines]
    imports = _imports(lines)
    # At the top, an import could replace a variable of the user's, as after `from random import random`.
    taken = globals_of(function) or vars(sys.modules["__main__"])
    local = [line for line in imports if _would_shadow(line, taken) and _needs_a_wrapper(lines)]
    once = [line for each in lines for line in each.once]
    parts = ["\n".join(line for line in imports if line not in local), "\n".join(once)]
    if _needs_a_wrapper(lines):
        call = f"return {INNER}(*args, **kwargs)"
        contexts = ", ".join(context for each in lines for context in each.around_the_call)
        body = [*dict.fromkeys(line for each in lines for line in each.each_call), call]
        if contexts:
            body = [f"with {contexts}:", *(_INDENT + line for line in body)]
        body = [*local, *body]
        parts.append(f"\n{_INDENT}".join([f"def {wrapper}(*args, {INNER}={reference}, **kwargs):", *body]))
    return "\n\n".join(filter(None, parts))


def script_code(lines: Sequence[Lines]) -> str:
    """For the top of a script."""
    statements = [line for each in lines for line in each.once]
    statements += [f"{context}.__enter__()" for each in lines for context in each.around_the_call]
    return "\n\n".join(filter(None, ["\n".join(_imports(lines)), "\n".join(statements)]))


def assignments(environment: Mapping[str, str]) -> list[str]:
    """For a shell."""
    return [f"{name}={shlex.quote(value)}" for name, value in environment.items()]


def globals_of(function: Function) -> dict[str, Any]:
    """Those of the user's module that defines it; none for an object or a library's function."""
    inner = inspect.unwrap(getattr(function.fn, "__func__", function.fn))
    is_own = inspect.isfunction(inner) and function.user.owns_file(inner.__code__.co_filename)
    return inner.__globals__ if is_own else {}


def _checks(environment: Mapping[str, str]) -> Iterable[Lines]:
    """A library reads these as it starts, so setting them now would do nothing, and in silence."""
    if environment:
        advice = f"# Start Python, or Jupyter, with {' '.join(assignments(environment))}"
        checks = (f'assert os.environ.get("{name}") == {json.dumps(value)}' for name, value in environment.items())
        yield Lines("", ("import os",), (advice, *checks))


def _imports(lines: Iterable[Lines]) -> list[str]:
    return sorted({line for each in lines for line in each.imports}, key=lambda line: (line.startswith("from"), line))


def _needs_a_wrapper(lines: Iterable[Lines]) -> bool:
    return any(each.each_call or each.around_the_call for each in lines)


def _would_shadow(statement: str, variables: Mapping[str, Any]) -> bool:
    name = statement.split()[-1]
    return name in variables and not inspect.ismodule(variables[name])


def _can_be_redefined(function: Function) -> bool:
    """Not if it has attributes, or calls itself."""
    fn = function.fn
    if not inspect.isfunction(fn) or not function.user.owns_file(fn.__code__.co_filename):
        return False
    own_names = (*names_in(fn.__code__)[0], *fn.__code__.co_freevars)
    return fn.__name__ == function.name and not vars(fn) and fn.__name__ not in own_names
