"""Finds everything that a call can change: what its arguments, closure and globals lead to."""

from __future__ import annotations

import array
import ctypes
import dis
import functools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from workbench.core import nvrtc
from workbench.core import references as refs
from workbench.core.references import ABSENT, SCALARS, Contents, Origin, References
from workbench.frameworks import PACKAGES, framework_of, is_array
from workbench.frameworks.framework import RandomSource
from workbench.usercode import UserCode
from workbench.values.iterators import Rewindable, is_plain_iterator
from workbench.values.nested import walk

Found = Iterator[tuple[Origin, Any]]

_DATA_LIBRARIES = {"argparse", "collections", "sklearn", "types", *PACKAGES} - {"cupy", "jax", "jaxlib"}
"""Objects of these hold the user's data. Those of other libraries, such as loggers and pools, are left alone."""
_KERNEL_MAKERS = {"RawKernel", "RawModule"}
_GLOBAL_OPERATIONS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}


class ReachableState:
    """`roots` hold the arguments, and then the function."""

    def __init__(self, roots: Iterable[References], user: UserCode) -> None:
        self.references: list[tuple[References, Contents]] = []
        self.array_references: list[References] = []
        self.arrays: list[tuple[Origin, Any]] = []
        self.sources: list[tuple[Origin, RandomSource]] = []
        self.iterators: list[Any] = []
        self.imports: dict[int, list[References]] = defaultdict(list)
        """What refers to each library function, by its id."""
        self.modules: set[str] = set()
        """The modules that anything reached comes from."""
        self.files: set[str] = set()
        self.has_raw_kernels = False
        self._user = user
        self._seen: dict[Any, Any] = {}
        self._names: set[str] = set()
        self._user_modules: list[ModuleType] = []
        for root in roots:
            found = list(self._hold(root))
            while found:
                for origin, value in found:
                    walk(origin, value, self._visit, seen=self._seen)
                # Of the user's own modules, only what some code names is within reach.
                namespaces = map(vars, self._user_modules)
                found = [pair for each in namespaces for pair in self._globals(each, sorted(self._names & each.keys()))]

    def _hold(self, place: References) -> Found:
        contents = place.read()
        self.references.append((place, contents))
        if SCALARS.issuperset(map(type, contents)):
            return
        if any(is_array(item) or isinstance(item, tuple) for item in contents):
            self.array_references.append(place)
        for step, item in zip(place.steps(contents), contents, strict=True):
            if type(item) not in SCALARS and item is not ABSENT:
                yield place.origin.step(step), item
                if callable(item):
                    self.imports[id(item)].append(place)

    def _globals(self, namespace: dict[str, Any], names: Iterable[str]) -> Found:
        for name in names:
            if (id(namespace), name) not in self._seen and not (name.startswith("__") and name.endswith("__")):
                self._seen[id(namespace), name] = namespace
                yield from self._hold(refs.Variable(namespace, name, Origin(name)))

    def _visit(self, origin: Origin, value: Any) -> Found:
        framework = framework_of(value)
        if framework.is_array(value):
            self.modules.add(type(value).__module__)
            place = framework.references(value, origin)
            yield from self._hold(place) if place else ()
            if place is None or not place.holds_the_array:
                self.arrays.append((origin, value))
        elif isinstance(value, tuple | frozenset):
            yield from ((origin.step(f"[{at}]"), item) for at, item in enumerate(value) if type(item) not in SCALARS)
        elif isinstance(value, list | deque | set | bytearray | array.array):
            yield from self._hold(refs.Items(value, origin))
        elif isinstance(value, memoryview | ctypes.Array):
            with suppress(ValueError, BufferError):  # released, or not contiguous
                self.arrays.append((origin, np.frombuffer(memoryview(value), np.uint8)))
        elif isinstance(value, dict):
            yield from self._hold(refs.Entries(value, origin))
        elif isinstance(value, Rewindable):
            self.sources.append((origin, value.as_source()))
        elif is_plain_iterator(value):
            self.iterators.append(value)
        elif isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            self.has_raw_kernels |= value is nvrtc
            if self._user.owns_module(value.__name__):
                self._user_modules.append(value)
        elif isinstance(value, FunctionType):
            yield from self._visit_function(origin, value)
        elif isinstance(value, MethodType):
            yield from [(origin, value.__self__), (origin, value.__func__)]
        elif isinstance(value, functools.partial):
            yield from self._hold(refs.PartialArguments(value, origin.step(".args")))
            yield from [(origin, value.keywords), (origin, value.func)]
        elif isinstance(value, type):
            yield from self._visit_class(value)
        else:
            yield from self._visit_object(origin, value)

    def _visit_function(self, origin: Origin, function: FunctionType) -> Found:
        self.modules.add(function.__module__ or "")
        code = function.__code__
        if not self._user.owns_file(code.co_filename):
            yield origin, vars(function).get("__wrapped__")
            return
        self.files.add(code.co_filename)
        global_names, all_names = names_in(code)
        self._names |= all_names
        self.has_raw_kernels |= bool(_KERNEL_MAKERS & all_names)
        self.modules |= PACKAGES.keys() & all_names  # it may import them itself
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._seen:
                self._seen[id(cell)] = cell
                yield from self._hold(refs.Cell(cell, Origin(name)))
        yield from self._globals(function.__globals__, global_names)
        yield from self._hold(refs.Fields(vars(function), Origin(function.__name__)))
        yield from self._hold(refs.Attributes(function, ["__defaults__", "__kwdefaults__"], Origin(function.__name__)))

    def _visit_class(self, cls: type) -> Found:
        self.modules.add(cls.__module__)
        if not self._user.owns_module(cls.__module__):
            return
        origin = Origin(cls.__name__)
        data = [name for name, item in vars(cls).items() if not (name.endswith("_") or hasattr(item, "__get__"))]
        yield from self._hold(refs.Attributes(cls, [name for name in data if not name.startswith("_abc")], origin))
        code = (getattr(item, "__func__", None) or getattr(item, "fget", item) for item in vars(cls).values())
        yield from ((origin, item) for item in [*code, *cls.__bases__] if isinstance(item, FunctionType | type))

    def _visit_object(self, origin: Origin, value: Any) -> Found:
        cls, framework = type(value), framework_of(value)
        yield origin, cls
        self.has_raw_kernels |= framework.is_kernel(value)
        source = framework.random_source(value)
        self.sources += [(origin, source)] if source else []
        fields = getattr(value, "__dict__", None) if cls.__dictoffset__ else None
        fields = fields if type(fields) is dict else {}
        is_data = self._user.owns_module(cls.__module__) or cls.__module__.partition(".")[0] in _DATA_LIBRARIES
        if is_data and not source:
            yield from self._hold(refs.Fields(fields, origin))
            yield from self._hold(refs.Attributes(value, _slots_of(cls), origin))
        else:
            near = (name for name, item in fields.items() if is_array(item) or name == "__wrapped__")
            yield from ((origin.step(f".{name}"), fields[name]) for name in near)
        yield from ((origin.step(step), item) for step, item in framework.parts(value) or ())


def _slots_of(cls: type) -> list[str]:
    members = (pair for base in cls.__mro__ if "__slots__" in vars(base) for pair in vars(base).items())
    return [name for name, item in members if isinstance(item, MemberDescriptorType)]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that this code and the code nested in it use, and all their names of any kind."""
    used = [each.argval for each in dis.get_instructions(code) if each.opname in _GLOBAL_OPERATIONS]
    nested = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    used += [name for global_names, _ in nested for name in global_names]
    return tuple(dict.fromkeys(used)), frozenset(code.co_names).union(*(names for _, names in nested))
