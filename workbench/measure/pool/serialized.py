"""A function or an exception, pickled only if an executor takes it to another process."""

from __future__ import annotations

import io
import pickle
from typing import Any, Generic, TypeVar

from workbench.core.errors import WorkbenchError, error_text
from workbench.execution.children.serialization import Pickler

T = TypeVar("T")

_REMEDY = "Make such objects inside the function, and install the same packages on every worker."


class Serialized(Generic[T]):
    """Holds its value as it is until an executor pickles it, and from then on as bytes that only `open` reads.

    So threads need nothing to be picklable, lambdas reach a process pool, a scheduler in between needs none of
    the user's packages, and a failure on either side is ours to explain and breaks no pool.
    """

    def __init__(self, value: T, name: str) -> None:
        self._name = name
        self._contents: tuple[T] | None = (value,)
        self._packed = b""
        self._problem = ""

    @property
    def travelled(self) -> bool:
        """Whether `open` gives a copy."""
        return self._contents is None

    @property
    def nbytes(self) -> int:
        """Its size on the way; 0 as long as it has not been sent."""
        return len(self._packed)

    def open(self) -> T:
        if self._contents is not None:
            return self._contents[0]
        if self._problem:
            raise WorkbenchError(f"Cannot send {self._name} to another process: {self._problem}. {_REMEDY}")
        try:
            return pickle.loads(self._packed)
        except Exception as error:
            raise WorkbenchError(
                f"Cannot unpack {self._name} in another process: {error_text(error)}. {_REMEDY}"
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        if self._contents is not None and not (self._packed or self._problem):
            buffer = io.BytesIO()
            try:
                Pickler(buffer).dump(self._contents[0])
                self._packed = buffer.getvalue()
            except Exception as error:
                self._problem = str(error) or type(error).__name__
        return vars(self) | {"_contents": None}
