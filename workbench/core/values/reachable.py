"""Finds everything that a call can change: what its arguments, closure and globals lead to."""

from __future__ import annotations

import array
import copy
import ctypes
import dis
import functools
import gc
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, MappingView
from contextlib import suppress
from types import BuiltinMethodType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from workbench.core import references as refs
from workbench.core.cuda import nvrtc
from workbench.core.cuda.cuda_source import CudaSource
from workbench.core.frameworks import PACKAGES, framework_of, global_sources, is_array
from workbench.core.frameworks.framework import OpaqueState, pickled_state
from workbench.core.references import ABSENT, SCALARS, Contents, Origin, References
from workbench.core.usercode import UserCode
from workbench.core.values.iterators import Rewindable, is_plain_iterator
from workbench.core.values.nested import identity, walk
from workbench.core.values.objects import ObjectKind, fields_of, kind_of, package_of, slots_of

Found = Iterator[tuple[Origin, Any]]

_ALWAYS_FOLLOWED = PACKAGES.keys() - {"cupy", "jax", "jaxlib", "numba", "numba_cuda"}
"""Their objects keep nothing outside Python that would fall out of step if their attributes were put back."""
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Thread)
_CONTAINERS = (tuple, list, dict, set, deque)
_KERNEL_MAKERS = {"RawKernel", "RawModule", "Kernel"}
_GLOBAL_OPERATIONS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}


class ReachableState:
    """`roots` hold the arguments, and then the function."""

    def __init__(self, roots: Iterable[References], user: UserCode) -> None:
        self.references: list[tuple[References, Contents]] = []
        self.array_references: list[References] = []
        self.arrays: list[tuple[Origin, Any]] = []
        self.states: list[tuple[Origin, OpaqueState]] = []
        self.objects: list[tuple[Origin, Any]] = []
        """The instances of the user's own classes."""
        self.iterators: list[tuple[Origin, Any]] = []
        self.external: list[tuple[Origin, Any]] = []
        """What can be neither saved nor checked."""
        self.variables: list[References] = []
        """The references that code names, through which all else is reached."""
        self.imports: dict[int, list[References]] = defaultdict(list)
        """What refers to each library function, by its id."""
        self.modules: set[str] = set()
        """The modules that anything reached comes from."""
        self.files: set[str] = set()
        self.has_raw_kernels = False
        self._user = user
        # `from random import random` leads to a global generator, which is no state of this function's.
        self._seen: dict[Any, Any] = {id(state.owner): state.owner for state in global_sources().values()}
        self._names: set[str] = set()
        self._user_modules: list[ModuleType] = []
        for root in roots:
            found = list(self._hold_variable(root))
            while found:
                for origin, value in found:
                    walk(origin, value, self._visit, seen=self._seen)
                # Of the user's own modules, only what some code names is within reach.
                namespaces = map(vars, self._user_modules)
                found = [pair for each in namespaces for pair in self._globals(each, sorted(self._names & each.keys()))]

    def shared_with(self, other: ReachableState) -> ReachableState:
        """The part of this that the other reaches too."""
        part, places = copy.copy(self), {_identity(place) for place, _ in other.references}
        part.references = [pair for pair in self.references if _identity(pair[0]) in places]
        arrays = {identity(array) for _, array in other.arrays}
        part.arrays = [pair for pair in self.arrays if identity(pair[1]) in arrays]
        owners = {id(state.owner) for _, state in other.states}
        part.states = [pair for pair in self.states if id(pair[1].owner) in owners]
        part.external = [pair for pair in self.external + self.iterators if id(pair[1]) in other._seen]
        part.iterators = []  # the other would not get the stand-ins
        return part

    def _hold_variable(self, place: References) -> Found:
        self.variables.append(place)
        return self._hold(place)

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
                yield from self._hold_variable(refs.Variable(namespace, name, Origin(name)))

    def _visit(self, origin: Origin, value: Any) -> Found:
        framework = framework_of(value)
        if type(value) in SCALARS or value is ABSENT:
            return
        if isinstance(value, _CONTAINERS) and type(value) not in _CONTAINERS:  # a subclass may have attributes too
            yield from self._attributes(origin, value)
        if framework.is_array(value):
            self.modules.add(type(value).__module__)
            place = framework.references(value, origin)
            yield from self._hold(place) if place else ()
            if place is None or not place.holds_the_array:
                self.arrays.append((origin, value))
            if state := framework.state_of(value):
                self.states.append((origin, state))
            if fields_of(value) and package_of(type(value)) not in PACKAGES.keys() - {"torch"}:
                yield from self._attributes(origin, value)
        elif isinstance(value, tuple | frozenset):
            yield from ((origin.step(f"[{at}]"), item) for at, item in enumerate(value) if type(item) not in SCALARS)
        elif isinstance(value, list | deque | set | bytearray | array.array):
            yield from self._hold(refs.Items(value, origin))
        elif isinstance(value, memoryview | ctypes.Array):
            with suppress(ValueError, BufferError):  # released, or not contiguous
                self.arrays.append((origin, np.frombuffer(memoryview(value), np.uint8)))
        elif isinstance(value, dict):
            yield from self._hold(refs.StoredEntries(value, origin))
        elif isinstance(value, Rewindable):
            self.states.append((origin, value.as_state()))
        elif is_plain_iterator(value):
            self.iterators.append((origin, value))
        elif isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            self.has_raw_kernels |= value is nvrtc
            if self._user.owns_module(value.__name__):
                self._user_modules.append(value)
        elif isinstance(value, FunctionType):
            yield from self._visit_function(origin, value)
        elif isinstance(value, MethodType):
            yield from [(origin, value.__self__), (origin, value.__func__)]
        elif isinstance(value, BuiltinMethodType):  # such as `history.append`
            yield from [] if isinstance(value.__self__, ModuleType | None) else [(origin, value.__self__)]
        elif isinstance(value, MappingProxyType | MappingView):
            yield from ((origin, inner) for inner in gc.get_referents(value))
        elif isinstance(value, weakref.ref):
            yield origin, value()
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
            held = (refs.Cell(cell, origin).read()[0] for cell in function.__closure__ or ())
            yield from ((origin, item) for item in held if self._is_the_users(item))
            return
        self.files.add(code.co_filename)
        global_names, all_names = names_in(code)
        self._names |= all_names
        self.has_raw_kernels |= bool(_KERNEL_MAKERS & all_names)
        self.modules |= PACKAGES.keys() & all_names  # it may import them itself
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._seen:
                self._seen[id(cell)] = cell
                yield from self._hold_variable(refs.Cell(cell, Origin(name)))
        yield from self._globals(function.__globals__, global_names)
        yield from self._hold_variable(refs.InstanceDict(vars(function), Origin(function.__name__)))
        yield from self._hold_variable(
            refs.Attributes(function, ["__defaults__", "__kwdefaults__"], Origin(function.__name__))
        )

    def _visit_class(self, cls: type) -> Found:
        self.modules.add(cls.__module__)
        if not self._user.owns_module(cls.__module__):
            return
        origin = Origin(cls.__name__)
        data = [name for name, item in vars(cls).items() if not (name.endswith("_") or hasattr(item, "__get__"))]
        names = [name for name in data if not name.startswith("_abc")]
        yield from self._hold_variable(refs.Attributes(cls, names, origin))
        code = (getattr(item, "__func__", None) or getattr(item, "fget", item) for item in vars(cls).values())
        yield from ((origin, item) for item in [*code, *cls.__bases__] if isinstance(item, FunctionType | type))

    def _visit_object(self, origin: Origin, value: Any) -> Found:
        cls, framework = type(value), framework_of(value)
        yield origin, cls
        self.has_raw_kernels |= framework.is_kernel(value) or cls is CudaSource
        yield from ((origin.step(step), item) for step, item in framework.held_by(value))
        if state := framework.state_of(value):
            self.states.append((origin, state))
            yield from self._arrays_of(origin, value)
            return
        kind = kind_of(value)
        if is_the_users := self._user.owns_module(cls.__module__):
            self.objects.append((origin, value))
        is_followed = is_the_users or package_of(cls) in _ALWAYS_FOLLOWED
        if kind is ObjectKind.PLAIN and not is_followed and any(map(_is_outside_python, fields_of(value).values())):
            kind = ObjectKind.EXTERNAL  # putting back half of its state could break it
        if kind is ObjectKind.EXTERNAL and not framework.held_by(value):
            self.external.append((origin, value))
        elif kind is ObjectKind.OPAQUE and cls.__hash__ in (None, object.__hash__):  # what hashes by value is constant
            self.states.append((origin, pickled_state(value)))
        if is_followed or kind is ObjectKind.PLAIN or isinstance(value, threading.local):
            yield from self._attributes(origin, value)
        else:
            yield from self._arrays_of(origin, value)

    def _attributes(self, origin: Origin, value: Any) -> Found:
        yield origin, type(value)
        yield from self._hold(
            refs.InstanceDict(vars(value) if isinstance(value, threading.local) else fields_of(value), origin)
        )
        if slots := slots_of(type(value)):
            yield from self._hold(refs.Attributes(value, slots, origin))

    def _arrays_of(self, origin: Origin, value: Any) -> Found:
        """Of an object whose other attributes are left alone."""
        fields = fields_of(value)
        yield from ((origin.step(f".{name}"), item) for name, item in fields.items() if is_array(item))
        yield origin, fields.get("__wrapped__")

    def _is_the_users(self, value: Any) -> bool:
        is_function = isinstance(value, FunctionType | MethodType | functools.partial)
        return is_function or is_array(value) or self._user.owns_module(type(value).__module__)


def _is_outside_python(value: Any) -> bool:
    if isinstance(value, (*SCALARS, *_CONTAINERS, MappingProxyType)) or is_array(value):
        return False
    return isinstance(value, _LOCKS) or (kind_of(value) is ObjectKind.EXTERNAL and not is_plain_iterator(value))


def _identity(place: References) -> tuple[int, Any]:
    return id(place.owner), place.key if isinstance(place, refs.Variable) else None


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that this code and the code nested in it use, and all their names of any kind."""
    used = [each.argval for each in dis.get_instructions(code) if each.opname in _GLOBAL_OPERATIONS]
    nested = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    used += [name for global_names, _ in nested for name in global_names]
    return tuple(dict.fromkeys(used)), frozenset(code.co_names).union(*(names for _, names in nested))
