"""Hashes objects by the order in which they are first hashed, in place of their addresses. Only an experiment may."""

from __future__ import annotations

import builtins
import itertools
import weakref
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from workbench.core.after_import import once_imported
from workbench.core.watching import watch
from workbench.execution.injection.script_lines import is_of_the_script

_FIRST_HASH = 1 << 40  # far from any integer key, which a tensor of equal hash would be compared with


class ObjectHashes:
    """It serves the script's own classes, and PyTorch's modules and tensors."""

    def __init__(self) -> None:
        self._counter = itertools.count(_FIRST_HASH)
        self._hashes: dict[int, int] = {}
        self._kept_alive: list[Any] = []
        watch(builtins, "__build_class__", self._build_class)
        once_imported({"torch": self._change_torch})

    def _build_class(self, build: Callable[..., Any], body: Any, /, *args: Any, **kwargs: Any) -> Any:
        built = build(body, *args, **kwargs)
        if is_of_the_script(body.__code__.co_filename) and _is_hashed_by_address(built):

            def its_hash(each: Any) -> int:
                """A subclass may get its `==` from another base, and must then get its hash there too."""
                return self._hash(each) if type(each).__eq__ is object.__eq__ else super(built, each).__hash__()

            with suppress(Exception):  # a metaclass may refuse
                built.__hash__ = its_hash
        return built

    def _change_torch(self, torch: ModuleType) -> None:
        torch.Tensor.__hash__ = torch.nn.Module.__hash__ = lambda each: self._hash(each)

    def _hash(self, each: Any) -> int:
        if (address := id(each)) not in self._hashes:
            self._hashes[address] = next(self._counter)
            try:
                weakref.finalize(each, self._hashes.pop, address, None).atexit = False
            except TypeError:  # it has slots, and its address must not pass to another
                self._kept_alive.append(each)
        return self._hashes[address]


def _is_hashed_by_address(built: Any) -> bool:
    """A class with annotations may yet become a dataclass, which would take our hash for its own."""
    if not (isinstance(built, type) and built.__hash__ is object.__hash__):
        return False
    return not any(name.startswith("__annotat") for name in vars(built))
