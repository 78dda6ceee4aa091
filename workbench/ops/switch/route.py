"""A place inside CuPy where a call can be intercepted, and what happens to the call there."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Protocol

AnyCallable = Callable[..., Any]

UNCHANGED: Any = object()
"""What a replacement returns to leave the call to CuPy: it cannot vary, or CuPy will refuse it in its own words."""


class Unfixable(Exception):
    """Raised by a replacement, before it writes anything, for a call that may vary. Gives the cause and a remedy."""


class Interception(Protocol):
    """What the switch needs to know of a place at which it intercepts, in any library."""

    @property
    def name(self) -> str: ...

    @property
    def replacement(self) -> AnyCallable: ...


class Probe(NamedTuple):
    """A tiny use of CuPy's public interface that must arrive at a route."""

    call: Callable[[ModuleType], Any]
    answer: Any


@dataclass(frozen=True, eq=False)
class Route:
    name: str
    """What users call it."""
    place: str
    """As "module:attribute" or "module:Class.attribute"."""
    replacement: AnyCallable
    """Takes CuPy's function, then the call's arguments."""
    probe: Probe | None = None
    """None where the place is itself the public function."""
    in_base_class: bool = False
    """Intercept in the class that defines the method, whatever its name, and so for all that inherit it."""

    def locate(self) -> tuple[Any, str]:
        """The module or class that holds the place, and the attribute's name."""
        module, _, path = self.place.partition(":")
        name, _, attribute = path.rpartition(".")
        owner = pkgutil.resolve_name(f"{module}:{name}")
        if self.in_base_class:
            owner = next((base for base in owner.__mro__ if attribute in vars(base)), owner)
        return owner, attribute

    @contextmanager
    def intercepted(self, handler: AnyCallable) -> Iterator[None]:
        """Send calls to `handler(route, original, args, kwargs)`, in every thread."""
        owner, attribute = self.locate()
        original, inherited = getattr(owner, attribute), attribute not in vars(owner)

        @functools.wraps(original)
        def intercept(*args: Any, **kwargs: Any) -> Any:
            return handler(self, original, args, kwargs)

        setattr(owner, attribute, intercept)
        try:
            yield
        finally:
            if inherited:
                delattr(owner, attribute)
            else:
                setattr(owner, attribute, original)
