"""A Python function with its arguments."""

from __future__ import annotations

import functools
import inspect
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

from workbench.core.devices import wait_for_gpu
from workbench.core.errors import WorkbenchError, brief, require_choice
from workbench.core.references import Origin, References, Variable
from workbench.core.usercode import UserCode
from workbench.core.values.copies import copy_arguments
from workbench.core.values.nested import arrays_in
from workbench.core.values.outputs import LateOutput, flatten
from workbench.core.values.protection import Protection
from workbench.core.values.reachable import ReachableState
from workbench.core.values.returns import returns_none
from workbench.core.values.snapshot import Snapshot
from workbench.core.values.writes import Writes
from workbench.execution.targets.expressions import expression
from workbench.execution.targets.target import Target

Restoring = bool | Literal["all"]


class Function(Target):
    """`args` and `kwargs` are its own containers, in which an argument can be exchanged for a copy."""

    noun = "a function"
    restores_arguments: ClassVar[bool] = False
    """Whether it does so even without `restore=`."""

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.fn, self.args, self.kwargs = fn, list(args), dict(kwargs)
        self.writes = Writes(self.name)
        self.reference_notes: list[str] = []
        """What computing the reference may have changed for good."""
        self.has_returned_none = False
        self._protection: Protection | None = None
        self._is_first_call = True

    def __reduce__(self) -> Any:
        return Function, (self.fn, self.args, self.kwargs)

    @property
    def name(self) -> str:
        """For titles. A model, or another object that can be called, goes by its class."""
        is_an_object = not (inspect.isroutine(self._unwrapped) or hasattr(self._unwrapped, "__name__"))
        return type(self._unwrapped).__name__ if is_an_object else self.identifier

    @property
    def identifier(self) -> str:
        """For a line of code, where no variable holds it: the function's name if it has a usable one, else "fn"."""
        name = getattr(self._unwrapped, "__name__", None)
        return name if isinstance(name, str) and name.isidentifier() else "fn"

    @property
    def _unwrapped(self) -> Callable[..., Any]:
        return self.fn.func if isinstance(self.fn, functools.partial) else self.fn

    @property
    def parameters(self) -> dict[str, Any]:
        return self.kwargs

    @functools.cached_property
    def user(self) -> UserCode:
        return UserCode(self.fn)

    def __call__(self) -> Any:
        """The function's output; if that is None, its array arguments and all else that it changed, by name."""
        self.prepare()
        if self._protection is None:
            output = self._call_fn()
        else:
            with self._protection.call():
                output = self._call_fn()
        self.has_returned_none = output is None
        if output is None:
            return LateOutput(lambda: self.writes.output(self.reachable(), self._array_arguments))
        self.writes.stop_watching()
        return output

    def prepare(self) -> Function:
        """What to call for the next run. A study asks for it off the clock."""
        if self._is_first_call:
            self._is_first_call = False
            # Copying the state is too dear to do for every function, just in case it returns None.
            if self._protection is not None or self._returns_none:
                self.writes.watch(self.reachable(), self._array_arguments)
        return self

    @property
    def notes(self) -> list[str]:
        return self.writes.notes + self.reference_notes + self.unprotected

    @property
    def unprotected(self) -> list[str]:
        """The notes on what `restored_afterwards` could not put back."""
        return [] if self._protection is None else self._protection.notes

    def code(self, verb: str, **options: str) -> str:
        words = [expression(self.fn, self.identifier)]
        words += [expression(tuple(self.args), "args")] if self.args else []
        options = ({"kwargs": expression(self.kwargs, "kwargs")} if self.kwargs else {}) | options
        return f"wb.{verb}({', '.join([*words, *(f'{name}={text}' for name, text in options.items())])})"

    def with_keywords(self, keywords: Mapping[str, Any]) -> Function:
        other = self._like(self.args, {**self.kwargs, **keywords})
        other.writes.known, other.reference_notes = self.writes.known, self.reference_notes
        return other

    def on_copies(self) -> Function:
        other = self._like(*copy_arguments((self.args, self.kwargs)))
        other.writes, other._is_first_call, self._is_first_call = self.writes, self._is_first_call, False
        return other.prepare()

    def reachable(self) -> ReachableState:
        return ReachableState(self._roots, self.user)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.reachable())

    @contextmanager
    def restored_afterwards(self, *, shared_with: Function | None = None) -> Iterator[Snapshot]:
        """Whatever happens within, all that the function can reach is put back as it is now, and `notes` names what
        could not be. With `shared_with`, only what that function reaches too."""

        def find() -> ReachableState:
            return self.reachable().shared_with(shared_with.reachable()) if shared_with else self.reachable()

        self._protection = self._protection or Protection(find)
        with self._protection:
            try:
                start = self._protection.begin()
            except MemoryError as error:
                raise WorkbenchError(
                    f"There is no room for a safe copy of the arrays that {self.name} can reach. Use smaller inputs."
                ) from error
            yield start

    def _call_fn(self) -> Any:
        return self.fn(*self.args, **self.kwargs)

    def _like(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Function:
        return Function(self.fn, args, kwargs)

    @property
    def _returns_none(self) -> bool:
        return returns_none(self.fn, self.args)

    @property
    def _parameter_names(self) -> list[str]:
        try:
            parameters = inspect.signature(self.fn).parameters.values()
        except (TypeError, ValueError):  # a compiled function may not tell
            return []
        return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]

    @property
    def _array_arguments(self) -> dict[str, Any]:
        return arrays_in(self.args, "args") | arrays_in(self.kwargs, "kwargs")

    @functools.cached_property
    def _roots(self) -> list[References]:
        names = self._parameter_names
        names += [f"args[{index}]" for index in range(len(names), len(self.args))]
        return [
            *(Variable(self.args, index, Origin(names[index], True)) for index in range(len(self.args))),
            *(Variable(self.kwargs, name, Origin(name, True)) for name in self.kwargs),
            Variable(vars(self), "fn", Origin("self" if inspect.ismethod(self.fn) else self.identifier)),
        ]


class _Restored(Function):
    """Starts each run of a study from the state before the first."""

    @contextmanager
    def repeated(self) -> Iterator[None]:
        with self.restored_afterwards() as self._start:
            yield

    def restored(self) -> Function:
        self._start.restore()
        return self.prepare()


class SelfRestoring(Function):
    """`restore=` for a verb that lacks it: each call leaves things as it found them.

    That is done after the call, so that the function meets the arrays that an experiment has laid out for it.
    """

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], restore: Restoring):
        super().__init__(fn, args, kwargs)
        self._restore = restore

    def __reduce__(self) -> Any:
        return SelfRestoring, (self.fn, self.args, self.kwargs, self._restore)

    @property
    def notes(self) -> list[str]:
        start = "the same state" if self._restore == "all" else "fresh copies of the arguments"
        return [f"Each call began from {start}, which hides what one call leaves to the next.", *super().notes]

    def __call__(self) -> Any:
        if self._restore == "all":
            start = self.snapshot()
            try:
                copies = {leaf.path: leaf.copy() for leaf in flatten(super().__call__())}
                return copies.get("", copies) if len(copies) == 1 else copies
            finally:
                start.restore()
        if self._protection is None:  # these are the user's own arrays
            return self.on_copies()()
        args, kwargs = copy_arguments((self.args, self.kwargs))
        try:
            if isinstance(output := super().__call__(), LateOutput):
                wait_for_gpu()
                return output.gather()
            return output
        finally:
            self.args[:] = args
            self.kwargs.update(kwargs)


def with_restoring(function: Function, restore: Restoring) -> tuple[Function, Callable[[], Function]]:
    """Give the function whose `repeated` to enter, and what then gives the call for each run."""
    if isinstance(restore, str):
        require_choice("restore", restore, (False, True, "all"))
    if function.restores_arguments or (restore and restore != "all"):
        return function, function.on_copies
    if not restore:
        return function, function.prepare
    restoring = _Restored(function.fn, function.args, function.kwargs)
    restoring.writes, restoring.reference_notes = function.writes, function.reference_notes
    return restoring, restoring.restored


def as_target(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Target:
    """A verb's first three arguments, checked."""
    signal.siginterrupt(signal.SIGINT, True)  # importing polars has waits go on after Ctrl-C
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
