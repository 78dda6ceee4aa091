"""Places that hold references: variables, attributes and containers, all read and written alike."""

from __future__ import annotations

import itertools
import operator
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

ABSENT = object()
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})

Contents = list[Any]


class Origin(NamedTuple):
    """How a function reaches a value: from an argument, a closure variable or a global, along a path."""

    variable: str = ""
    is_argument: bool = False
    steps: str = ""

    @property
    def path(self) -> str:
        return self.variable + self.steps

    def step(self, step: str) -> Origin:
        return Origin(self.variable, self.is_argument, self.steps + step)


class References(ABC):
    holds_the_array = False
    """Whether its owner is an array that only wraps the one held here."""

    def __init__(self, owner: Any, origin: Origin) -> None:
        self.owner, self.origin = owner, origin

    @abstractmethod
    def read(self) -> Contents: ...

    @abstractmethod
    def write(self, contents: Contents) -> None: ...

    def steps(self, contents: Contents) -> Iterator[str]:
        """The path from here to each item."""
        return ("" for _ in contents)

    def holds(self, contents: Contents) -> bool:
        now = self.read()
        return len(now) == len(contents) and all(map(operator.is_, now, contents))

    def difference(self, contents: Contents) -> Origin:
        """The item that is no longer as in `contents`, if there is just one; otherwise the whole."""
        now = self.read()
        steps = (step for step, old, new in zip(self.steps(contents), contents, now, strict=False) if old is not new)
        first_two = list(itertools.islice(steps, 2))
        return self.origin.step(first_two[0]) if len(first_two) == 1 and len(now) == len(contents) else self.origin


class Variable(References):
    """One key of a dict, such as a global, or one index of a list."""

    def __init__(self, owner: Any, key: Any, origin: Origin) -> None:
        super().__init__(owner, origin)
        self.key = key

    def read(self) -> Contents:
        try:
            return [self.owner[self.key]]
        except KeyError:
            return [ABSENT]

    def write(self, contents: Contents) -> None:
        if contents[0] is ABSENT:
            self.owner.pop(self.key, None)
        else:
            self.owner[self.key] = contents[0]


class Cell(References):
    def read(self) -> Contents:
        try:
            return [self.owner.cell_contents]
        except ValueError:
            return [ABSENT]

    def write(self, contents: Contents) -> None:
        if contents[0] is ABSENT:
            del self.owner.cell_contents
        else:
            self.owner.cell_contents = contents[0]


class Items(References):
    """A list, deque, set, bytearray or `array.array`."""

    def read(self) -> Contents:
        return list(self.owner)

    def write(self, contents: Contents) -> None:
        if isinstance(self.owner, set):
            self.owner.clear()
            self.owner.update(contents)
        elif hasattr(self.owner, "popleft"):
            self.owner.clear()
            self.owner.extend(contents)
        else:
            code = getattr(self.owner, "typecode", None)
            self.owner[:] = type(self.owner)(code, contents) if code else contents

    def steps(self, contents: Contents) -> Iterator[str]:
        return (f"[{index}]" for index in range(len(contents)))

    def holds(self, contents: Contents) -> bool:
        return self.read() == contents if hasattr(self.owner, "typecode") else super().holds(contents)


class Entries(References):
    """A whole dict, as its keys followed by its values."""

    def read(self) -> Contents:
        return [*self.owner, *self.owner.values()]

    def write(self, contents: Contents) -> None:
        half = len(contents) // 2
        pairs = dict(zip(contents[:half], contents[half:], strict=True))
        if list(map(id, pairs)) != list(map(id, self.owner)):
            self.owner.clear()
        for key, value in pairs.items():  # a Counter's `update` would add
            self.owner[key] = value

    def steps(self, contents: Contents) -> Iterator[str]:
        return (self._step(key) for key in contents[: len(contents) // 2] * 2)

    def _step(self, key: Any) -> str:
        return f"[{key!r:.40}]" if type(key) in SCALARS else "[…]"


class StoredEntries(Entries):
    """What a dict stores, past the methods of a subclass, which may load or compute its items."""

    def read(self) -> Contents:
        return [*self._base.keys(self.owner), *self._base.values(self.owner)]

    def write(self, contents: Contents) -> None:
        half = len(contents) // 2
        if list(map(id, contents[:half])) != list(map(id, self._base.keys(self.owner))):
            self._base.clear(self.owner)
        for key, value in zip(contents[:half], contents[half:], strict=True):
            self._base.__setitem__(self.owner, key, value)

    @property
    def _base(self) -> Any:
        return OrderedDict if isinstance(self.owner, OrderedDict) else dict


class InstanceDict(Entries):
    """The `__dict__` of an object."""

    def _step(self, key: Any) -> str:
        return f".{key}"


class Attributes(References):
    """Attributes by name: slots, fields, and those of a class."""

    def __init__(self, owner: Any, names: Sequence[str], origin: Origin) -> None:
        super().__init__(owner, origin)
        self._names = names

    def read(self) -> Contents:
        return [getattr(self.owner, name, ABSENT) for name in self._names]

    def write(self, contents: Contents) -> None:
        base: Any = type if isinstance(self.owner, type) else object  # gets past a frozen dataclass
        for name, now, value in zip(self._names, self.read(), contents, strict=True):
            if value is ABSENT:
                with suppress(AttributeError):
                    base.__delattr__(self.owner, name)
            elif value is not now:
                base.__setattr__(self.owner, name, value)

    def steps(self, contents: Contents) -> Iterator[str]:
        return (f".{name}" for name in self._names)


class PartialArguments(Items):
    """The positional arguments of a `functools.partial`."""

    def read(self) -> Contents:
        return list(self.owner.args)

    def write(self, contents: Contents) -> None:
        self.owner.__setstate__((self.owner.func, tuple(contents), self.owner.keywords, vars(self.owner)))
