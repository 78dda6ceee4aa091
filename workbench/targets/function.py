"""A Python function with its arguments."""

from __future__ import annotations

import functools
import inspect
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from workbench.core.devices import context_is_alive
from workbench.core.errors import WorkbenchError, brief
from workbench.core.references import Origin, References, Variable
from workbench.targets.target import Target
from workbench.usercode import UserCode
from workbench.values.copies import copy_arguments
from workbench.values.iterators import Rewindable
from workbench.values.nested import arrays_in, rebind
from workbench.values.reachable import ReachableState
from workbench.values.snapshot import Snapshot

_ONE_AT_A_TIME = threading.RLock()  # two at once would take each other's patches and changes for the user's
_STRAGGLER_SECONDS = 1.0


class Function(Target):
    """`args` and `kwargs` are its own containers, in which an argument can be exchanged for a copy."""

    noun = "a function"

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.fn, self.args, self.kwargs = fn, list(args), dict(kwargs)

    def __reduce__(self) -> Any:
        return Function, (self.fn, self.args, self.kwargs)

    @property
    def name(self) -> str:
        """The function's name if it has a usable one, else "fn"."""
        fn = self.fn.func if isinstance(self.fn, functools.partial) else self.fn
        name = getattr(fn, "__name__", None)
        return name if isinstance(name, str) and name.isidentifier() else "fn"

    @functools.cached_property
    def user(self) -> UserCode:
        return UserCode(self.fn)

    def __call__(self) -> Any:
        """The function's output; for a function that returns None, its array arguments by name."""
        output = self.fn(*self.args, **self.kwargs)
        if output is not None:
            return output
        if not (arrays := arrays_in(self.args, "args") | arrays_in(self.kwargs, "kwargs")):
            raise WorkbenchError(
                f"{self.name} returned None and has no array arguments, so there is nothing to compare. "
                "Return its result, or pass the arrays that it writes as arguments."
            )
        return arrays

    def code(self, verb: str, **options: str) -> str:
        words = [self.name, *["args"] * bool(self.args), *["kwargs=kwargs"] * bool(self.kwargs)]
        return f"wb.{verb}({', '.join([*words, *(f'{name}={text}' for name, text in options.items())])})"

    def with_keywords(self, keywords: Mapping[str, Any]) -> Function:
        return Function(self.fn, self.args, {**self.kwargs, **keywords})

    def on_copies(self) -> Function:
        return Function(self.fn, *copy_arguments((self.args, self.kwargs)))

    def reachable(self) -> ReachableState:
        return ReachableState(self._roots, self.user)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.reachable())

    @contextmanager
    def restored_afterwards(self) -> Iterator[Snapshot]:
        """Whatever happens within, all that the function can reach is put back as it is now."""
        with _ONE_AT_A_TIME:
            threads = set(threading.enumerate())
            try:
                original = self.snapshot()
            except MemoryError as error:
                raise WorkbenchError(
                    f"There is no room for a safe copy of the arrays that {self.name} can reach. Use smaller inputs."
                ) from error
            try:
                if stand_ins := {id(iterator): Rewindable(iterator) for iterator in original.reachable.iterators}:
                    rebind((place for place, _ in original.reachable.references), stand_ins)
                yield self.snapshot() if stand_ins else original
            finally:
                _wait_for_stragglers(threads)
                original.restore(on_gpu=context_is_alive())

    @functools.cached_property
    def _roots(self) -> list[References]:
        names = []
        with suppress(TypeError, ValueError):  # a compiled function may not tell
            parameters = inspect.signature(self.fn).parameters.values()
            names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names += [f"args[{index}]" for index in range(len(names), len(self.args))]
        return [
            *(Variable(self.args, index, Origin(names[index], True)) for index in range(len(self.args))),
            *(Variable(self.kwargs, name, Origin(name, True)) for name in self.kwargs),
            Variable(vars(self), "fn", Origin("self" if inspect.ismethod(self.fn) else self.name)),
        ]


def as_target(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Target:
    """A verb's first three arguments, checked."""
    if isinstance(fn, Target):
        return fn.bound(args, kwargs)
    if not callable(fn):
        raise WorkbenchError(
            f"fn is a {type(fn).__name__}, not a function. Pass the function itself, as in (f, args=(x,)), "
            "not its result f(x); for a program, pass wb.Command([...])."
        )
    if not isinstance(args, tuple | list):
        raise WorkbenchError(f"args is a {type(args).__name__}, not a tuple. Write args=(x,) for a single argument.")
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(name, str) for name in kwargs)):
        raise WorkbenchError(f"kwargs={brief(kwargs)} is not allowed: give a dict of names and values.")
    return Function(fn, args, kwargs or {})


def as_function(target: Target, purpose: str) -> Function:
    if not isinstance(target, Function):
        raise WorkbenchError(f"{purpose} needs a Python function, but {target.name} is {target.noun}.")
    return target


def _wait_for_stragglers(before: set[threading.Thread]) -> None:
    """A thread that the function did not join could write to an array after it is restored."""
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    for thread in set(threading.enumerate()) - before:
        if not thread.name.startswith(("ThreadPoolExecutor", "workbench")) and thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))
