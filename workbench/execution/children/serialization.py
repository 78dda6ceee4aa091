"""Pickles a function with its arguments, for an executor's worker or for a child process."""

from __future__ import annotations

import functools
import importlib
import io
import linecache
import marshal
import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, BinaryIO

import cloudpickle
import numpy as np

from workbench.core.arrays import Array, on_device, on_device_of, to_host
from workbench.core.frameworks import framework_of, global_sources
from workbench.core.privacy import described
from workbench.core.references import ABSENT, Origin, Variable
from workbench.core.values.nested import identity
from workbench.core.values.reachable import ReachableState
from workbench.core.values.regions import ArrayLayout, MemorySpace, Region, address, allocate, regions_of, space_of
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun

MOST_BYTES = 2 << 30

_CACHED_FUNCTION = type(functools.cache(abs))
_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}


class Pickler(cloudpickle.Pickler):
    """Refuses a stream or another handle, which would pickle as a bare pointer and crash the process that uses it.

    `regions` says that the reader is a child on this machine. It then makes handles, locks and pools of its own,
    and the arrays in those regions keep their strides, aliasing and alignment.
    """

    def __init__(self, file: BinaryIO, regions: list[Region] | None = None, *, with_bytes: bool = True) -> None:
        super().__init__(file, protocol=5)
        self._for_a_child, self._with_bytes = regions is not None, with_bytes
        # A copy, as `from random import random` would make, is out of reach of `random.seed`.
        self._generators = {id(each.owner): name for name, each in global_sources().items() if name in sys.modules}
        self._homes = {
            identity(array): (layout, region)
            for region in regions or ()
            if region.movable
            for array, layout in zip(region.arrays, region.layouts, strict=True)
        }

    def reducer_override(self, value: Any) -> Any:
        framework = framework_of(value)
        if self._for_a_child and (recipe := self._for_this_machine(value) or framework.reduce(value)):
            return recipe
        if framework.is_handle(value):
            raise pickle.PicklingError(f"it holds a CUDA {type(value).__name__}, which belongs to this process")
        return super().reducer_override(value)

    def _for_this_machine(self, value: Any) -> Any:
        cls = type(value)
        if cls is CodeType:  # cloudpickle would drop the file's name, which tells the user's code from a library's
            return _code, (marshal.dumps(value), _source_without_a_file(value))
        if cls is Region:
            return _bytes, (space_of(value.raw), address(value.raw), to_host(value.raw) if self._with_bytes else None)
        if home := self._homes.get(identity(value)):
            return ArrayLayout.array, home
        if name := self._generators.get(id(value)):
            return _global_generator, (name,)
        if cls is _CACHED_FUNCTION:
            return _cached, (value.__wrapped__, value.cache_parameters())
        if cls in _LOCKS:
            return _lock, (_LOCKS[cls],)
        if cls is ThreadPoolExecutor:
            return cls, (value._max_workers, "", value._initializer, value._initargs)
        return (cls, ()) if cls is threading.local else None


def dump(function: Function, path: Path) -> None:
    """Write the function for a child, with the data in the user's modules, which may have changed since import."""
    reachable = function.reachable()
    regions = regions_of(reachable.arrays)
    if (size := sum(region.raw.size for region in regions)) > MOST_BYTES:
        raise CannotRun(f"Its arrays take {size:,} bytes; at most {MOST_BYTES:,} are sent to a child process.")
    try:
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"), path.open("wb") as file:
            for name in reachable.modules & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
                if function.user.owns_module(name) and not _is_importable(module := sys.modules[name]):
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            variables = [variable for variable in _module_variables(reachable) if _can_be_sent(variable[2], regions)]
            Pickler(file, regions).dump((function, variables))
    except Exception as error:
        raise CannotRun(f"The function cannot be sent to a child process ({described(error)}).") from error


def load(path: Path, *, as_imported: bool) -> Function:
    """With `as_imported`, the user's modules start cold, and take from the sender only the arrays they set up.

    Those are the function's data. Weights drawn anew at each import would pass for a fault of the function.
    """
    with path.open("rb") as file:
        function, variables = pickle.load(file)
    for module, name, value in variables:
        namespace = vars(importlib.import_module(module))
        if not as_imported or ReachableState([Variable(namespace, name, Origin(name))], function.user).arrays:
            namespace[name] = value
    return function


def _is_importable(module: ModuleType) -> bool:
    search, parts = None, module.__name__.split(".")
    if parts[0] == "workbench":
        return True
    for part in parts:
        if (spec := PathFinder.find_spec(part, search)) is None:
            return False
        search = list(spec.submodule_search_locations or ())
    return parts != ["__main__"] and spec is not None and spec.origin == getattr(module, "__file__", None)


def _module_variables(reachable: ReachableState) -> list[tuple[str, str, Any]]:
    by_value = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    found = []
    for place, contents in reachable.references:
        name = place.owner.get("__name__") if isinstance(place, Variable) and isinstance(place.owner, dict) else None
        if name in sys.modules and name not in by_value and vars(sys.modules[name]) is place.owner:
            (value,) = contents
            is_code = isinstance(value, ModuleType | type | FunctionType | _CACHED_FUNCTION)
            if not is_code and value is not ABSENT and type(value) is not object:  # a sentinel must stay itself
                found.append((name, place.origin.variable, value))
    return found


def _can_be_sent(value: Any, regions: list[Region]) -> bool:
    try:
        Pickler(io.BytesIO(), regions, with_bytes=False).dump(value)
    except Exception:  # the child then has the value that importing gives it
        return False
    return True


def _bytes(space: MemorySpace, aligned_as: int, content: np.ndarray) -> Array:
    raw = allocate(space, content.size, aligned_as)
    with on_device_of(raw):
        raw.set(content) if on_device(raw) else np.copyto(raw, content)
    return raw


def _source_without_a_file(code: CodeType) -> Any:
    """A notebook's cell is only in `linecache`, where its entry has no time of modification."""
    entry: Any = linecache.cache.get(code.co_filename, ())
    return entry if len(entry) == 4 and entry[1] is None else None


def _code(marshalled: bytes, source: Any) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    if source is not None:
        linecache.cache[code.co_filename] = source
    return code


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _global_generator(module: str) -> Any:
    importlib.import_module(module)
    return global_sources()[module].owner


def _lock(kind: str) -> Any:
    return getattr(threading, kind)()
