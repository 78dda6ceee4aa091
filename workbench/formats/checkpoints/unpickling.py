"""Reads a pickle as a record of the calls that it asks for. Nothing is imported, and none of the calls is made."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar

_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class Call:
    """Each class or function that a pickle names becomes a subclass of this, and each call an instance."""

    name: ClassVar[str] = "a call"
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    state: Any
    pairs: list[tuple[Any, Any]]
    items: list[Any]
    is_constructed: bool
    """False for an object that is only allocated, as a named tuple or an instance of a plain class is."""

    def __new__(cls, /, *args: Any, **keywords: Any) -> Call:
        call = super().__new__(cls)
        call.args, call.keywords, call.state, call.pairs, call.items = args, keywords, None, [], []
        call.is_constructed = False
        return call

    def __init__(self, /, *args: Any, **keywords: Any) -> None:
        self.is_constructed = True

    def __call__(self, *args: Any) -> Call:
        return Call(self, *args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.pairs.append((key, value))

    def append(self, item: Any) -> None:
        self.items.append(item)

    add = append


def name_of(value: Any) -> str:
    """Of a class or function that a pickle names, or of a call to one; empty for any other value."""
    is_named = isinstance(value, Call) or (isinstance(value, type) and issubclass(value, Call))
    return value.name if is_named else ""


# The compiled unpickler allocates whatever a damaged index asks for.
class _Recorder(pickle._Unpickler):
    def __init__(self, file: IO[bytes], outside: Callable[[Any], Any] | None) -> None:
        super().__init__(file, encoding="latin1")
        self._outside = outside
        self._classes: dict[str, type[Call]] = {}

    def find_class(self, module: str, name: str) -> type[Call]:
        full_name = f"{_PYTHON_2_MODULES.get(module, module)}.{name}".replace("numpy.core.", "numpy._core.")
        if module == "joblib.numpy_pickle":
            raise ValueError("joblib wrote it, and keeps arrays in a form of its own")
        if full_name not in self._classes:
            self._classes[full_name] = type("Call", (Call,), {"name": full_name})
        return self._classes[full_name]

    def persistent_load(self, reference: Any) -> Any:
        if self._outside is None:
            raise ValueError("it refers to data outside the file")
        return self._outside(reference)


def record(file: IO[bytes], outside: Callable[[Any], Any] | None = None) -> Any:
    """The next pickle in the file. `outside` gives what it refers to by a persistent id."""
    try:
        return _Recorder(file, outside).load()
    except EOFError as error:
        raise ValueError("it is cut short") from error
    except (KeyError, IndexError) as error:
        raise ValueError("its pickle is damaged") from error
