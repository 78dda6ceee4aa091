"""Writes a setting as Python: for the user to paste, and for a trial to run."""

from __future__ import annotations

import functools
import inspect
import json
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any

from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import loaded_frameworks
from workbench.core.values.reachable import names_in
from workbench.execution.controls.control import Lines, Setting
from workbench.execution.targets.expressions import expression, find_expression
from workbench.execution.targets.function import Function
from workbench.execution.targets.kernel_call import KernelCall

INNER = "unmodified"
"""What the wrapper calls the function that it wraps."""

_INDENT = "    "
_WRAPPER, _AS_WRITTEN = "_workbench_fixed", "_workbench_as_written"


class _Timed(Function):
    """Only its call and its work on the GPU are on the clock."""

    _call_as_pasted: Callable[..., Any] | None = None
    _seconds = 0.0

    @property
    def latest_seconds(self) -> float:
        return self._seconds

    def _call_fn(self) -> Any:
        frameworks, call = loaded_frameworks(), self._call_as_pasted or self.fn
        wait_for_gpu()
        started = perf_counter()
        output = call(*self.args, **self.kwargs)
        for framework in frameworks:
            framework.wait(output)
        wait_for_gpu()
        self._seconds = perf_counter() - started
        return output


class _PastedFunction(_Timed):
    def __init__(self, function: Function, setting: Setting) -> None:
        super().__init__(function.fn, function.args, function.kwargs)
        variables = globals_of(function) | {_AS_WRITTEN: function.fn}
        exec(_function_code(setting, function, _WRAPPER, _AS_WRITTEN), variables)
        self._call_as_pasted = variables.get(_WRAPPER)


class _PastedKernel(KernelCall, _Timed):
    def __init__(self, call: KernelCall, setting: Setting) -> None:
        super().__init__(call.fn, call.args, call.kwargs | dict(setting.keywords))


def pasted(function: Function, setting: Setting) -> Function:
    """Give the function as it is once the setting has been pasted."""
    return _PastedKernel(function, setting) if isinstance(function, KernelCall) else _PastedFunction(function, setting)


def code_to_paste(setting: Setting, function: Function) -> str:
    """A function of the user's is redefined, so that its callers need no change. Anything else gets a new name."""
    if isinstance(function, KernelCall):
        return _launch_code(setting, function)
    fn, name = function.fn, function.identifier
    if _can_be_redefined(function):
        wrapper, reference, advice = name, name, f"Paste this below the definition of {name}."
    else:
        wrapper = f"fixed_{name}"
        reference = find_expression(fn) or ("fn" if isinstance(fn, functools.partial) else name)
        advice = f"Call {wrapper} in place of {reference}."
    code = _function_code(setting, function, wrapper, reference)
    return f"# {advice}\n{code}" if _needs_a_wrapper(setting.lines) else code


def _launch_code(setting: Setting, call: KernelCall) -> str:
    names = [find_expression(value) for value in call.args]
    args = list(map(str, names)) if all(names) else [f"*{expression(tuple(call.args), 'args')}"]
    keywords = [f"{name}={value!r}" for name, value in (call.kwargs | dict(setting.keywords)).items()]
    launch = f"{expression(call.fn, call.identifier)}({', '.join([*args, *keywords])})"
    return f"# Or give the last keyword to wb.Kernel, for every launch.\n{launch}"


def _function_code(setting: Setting, function: Function, wrapper: str, reference: str) -> str:
    """It defines `wrapper`, which calls `reference`, unless the setting is made once and for all."""
    lines = [*_checks(dict(setting.variables)), *setting.lines]
    imports = _imports(lines)
    # At the top, an import could replace a variable of the user's, as after `from random import random`.
    taken = globals_of(function) or vars(sys.modules["__main__"])
    local = [line for line in imports if _would_shadow(line, taken) and _needs_a_wrapper(lines)]
    once = [line for each in lines for line in each.once]
    parts = ["\n".join(line for line in imports if line not in local), "\n".join(once)]
    if _needs_a_wrapper(lines):
        call = f"return {INNER}(*args, **kwargs)"
        contexts = ", ".join(_contexts(lines))
        body = [*dict.fromkeys(line for each in lines for line in each.each_call), call]
        if contexts:
            body = [f"with {contexts}:", *(_INDENT + line for line in body)]
        body = [*local, *body]
        parts.append(f"\n{_INDENT}".join([f"def {wrapper}(*args, {INNER}={reference}, **kwargs):", *body]))
    return "\n\n".join(filter(None, parts))


def script_code(lines: Sequence[Lines]) -> str:
    """For the top of a script."""
    statements = [line for each in lines for line in each.once]
    statements += _contexts(each for each in lines if each.acts_without_with)
    imports = _imports(lines)
    if contexts := _contexts(each for each in lines if not each.acts_without_with):
        imports.insert(0, "import contextlib")
        statements += [f"contextlib.ExitStack().enter_context({each})  # until the script ends" for each in contexts]
    return "\n\n".join(filter(None, ["\n".join(imports), "\n".join(statements)]))


def code_by_library(lines: Sequence[Lines]) -> dict[str, str]:
    """Give the code that the agent runs in a script as soon as that has imported each library."""
    libraries = dict.fromkeys(each.library for each in lines)
    return {library: script_code([each for each in lines if each.library == library]) for library in libraries}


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


def _contexts(lines: Iterable[Lines]) -> list[str]:
    return list(dict.fromkeys(context for each in lines for context in each.around_the_call))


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
    return fn.__name__ == function.identifier and not vars(fn) and fn.__name__ not in own_names
