"""One call of the atlas."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.catalogue.atlas.inputs import Inputs

REAL = ("float32", "float64")
INEXACT = (*REAL, "complex64")
ORDERED = ("float16", *REAL, "int32")
EVERY = (*ORDERED, "complex64")


@dataclass(frozen=True)
class Entry:
    name: str
    """The call as a user would write it."""
    function: Callable[..., Any]
    """Its parameters name what it needs of `Inputs`. If it returns None, its result is its first parameter."""
    dtypes: tuple[str, ...] = REAL
    largest: int | None = None
    """The size beyond which a run takes too long."""
    largest_half: int | None = None
    """The same for float16, whose atomic additions are very slow when they collide."""

    def bound(self, inputs: Inputs) -> Callable[[], Any]:
        """One run, ready to start. Its result is an array or a tuple of them."""
        arguments = [inputs.get(name) for name in inspect.signature(self.function).parameters]

        def call() -> Any:
            result = self.function(*arguments)
            if hasattr(result, "indptr"):
                return result.data, result.indices, result.indptr
            return arguments[0] if result is None else result

        return call

    def takes(self, size: int, dtype: str) -> bool:
        limits = self.largest, self.largest_half if dtype == "float16" else None
        return dtype in self.dtypes and all(limit is None or size <= limit for limit in limits)
