"""Our one error type, and the argument checks that raise it."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Collection
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class WorkbenchError(Exception):
    """Base of the workbench's errors. The message names the value or file, the cause and the remedy."""

    def __str__(self) -> str:
        """It may quote a command or what a program said, and ends up in CI's logs and in notebooks."""
        from workbench.core.credentials import without_secrets  # not at every import of the package

        return without_secrets(super().__str__())


def brief(value: Any) -> str:
    """A repr short enough for an error message."""
    if isinstance(value, str):
        from workbench.core.credentials import without_secrets

        value = without_secrets(value[:1000] + value[1000:][-1000:])  # the cut could part a secret from its name
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 80
    try:
        return shortener.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return f"<a very long {type(value).__name__}>"


def error_text(error: BaseException) -> str:
    """Such as "ValueError: too few"; the type alone where there is no message, or the user's `__str__` fails."""
    with suppress(Exception):
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return type(error).__name__


def require_integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Return `value` as an int if it is a whole number from `low` to `high`, both included."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # on a GPU, `index.max() + 1` is an array
        value = value.item()
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if is_whole and low <= int(value) and (high is None or int(value) <= high):
        return int(value)
    legal = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    raise WorkbenchError(f"{name}={brief(value)} is not allowed: give a whole number {legal}.")


def require_seconds(name: str, value: Any) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 < float(value) < math.inf:
        return float(value)
    raise WorkbenchError(f"{name}={brief(value)} is not allowed: give a positive number of seconds (above 0).")


def require_choice(name: str, value: Any, choices: Collection[T]) -> T:
    """Return the member of `choices` that equals `value`."""
    if isinstance(value, str | numbers.Number):
        for choice in choices:
            if choice == value and isinstance(choice, bool) == isinstance(value, bool):
                return choice
    legal = ", ".join(repr(choice) for choice in choices)
    raise WorkbenchError(f"{name}={brief(value)} is not allowed: choose one of {legal}.")
