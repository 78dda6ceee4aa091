"""Packs a call for another process. Arrays keep their strides, aliasing and alignment; no handle travels."""

from __future__ import annotations

import functools
import importlib
import io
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

from workbench.core.arguments import address
from workbench.core.arrays import Array, is_torch, on_device, to_host
from workbench.core.privacy import described
from workbench.diagnosis.controls import memory
from workbench.diagnosis.controls.holders import ABSENT, Entry, Origin, identity
from workbench.diagnosis.controls.memory import Layout, Place, Region
from workbench.diagnosis.controls.reach import Reach
from workbench.diagnosis.controls.usercode import UserCode
from workbench.diagnosis.evidence import CannotRun
from workbench.diagnosis.subject import Subject
from workbench.measure.calls import Call

MOST_BYTES = 2 << 30

_CACHED_FUNCTION = type(functools.cache(abs))
_COMPILING = ("ElementwiseKernel", "ReductionKernel", "ufunc")
_HANDLE_MODULES = ("cupy.cuda", "cupy_backends", "torch.cuda", "cuda.")

Setting = tuple[str, str, Any]


def pack(subject: Subject, path: Path) -> None:
    """Write the call as it is now. Raises CannotRun if it cannot be sent."""
    reach = subject.reach()
    regions = memory.regions_of(reach.arrays)
    if (size := sum(region.raw.size for region in regions)) > MOST_BYTES:
        raise CannotRun(f"Its arrays take {size:,} bytes; at most {MOST_BYTES:,} are sent to a child process.")
    try:
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"), path.open("wb") as file:
            for module in _modules_to_send_whole(reach, subject):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            settings = [setting for setting in _module_globals(reach) if _can_be_sent(setting[2], regions)]
            _Pickler(file, regions).dump((subject.call, settings))
    except Exception as error:
        raise CannotRun(f"The function cannot be sent to a child process ({described(error)}).") from error


def unpack(path: Path, *, as_imported: bool) -> Call:
    """With `as_imported`, the user's modules start cold, and take from the sender only the arrays they set up.

    Those are the function's data. Weights drawn anew at each import would pass for a fault of the function.
    """
    with path.open("rb") as file:
        call, settings = pickle.load(file)
    user = UserCode(call.fn)
    for module, name, value in settings:
        namespace = vars(importlib.import_module(module))
        if not as_imported or Reach([Entry(namespace, name, Origin(name, False, name))], user).arrays:
            namespace[name] = value
    return call


def _is_importable(module: ModuleType) -> bool:
    search, parts = None, module.__name__.split(".")
    for part in parts:
        if (spec := PathFinder.find_spec(part, search)) is None:
            return False
        search = list(spec.submodule_search_locations or ())
    return parts != ["__main__"] and spec is not None and spec.origin == getattr(module, "__file__", None)


def _modules_to_send_whole(reach: Reach, subject: Subject) -> list[ModuleType]:
    names = reach.modules - cloudpickle.list_registry_pickle_by_value() - {"__main__"}
    own = [sys.modules[name] for name in names if name in sys.modules and subject.user.owns_module(name)]
    return [module for module in own if not module.__name__.startswith("workbench.") and not _is_importable(module)]


def _module_globals(reach: Reach) -> list[Setting]:
    """The data in the user's importable modules, which may have been changed since they were imported."""
    whole = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    settings = []
    for holder, contents in reach.holders:
        name = holder.target.get("__name__") if isinstance(holder, Entry) else None
        if name in sys.modules and name not in whole and vars(sys.modules[name]) is holder.target:
            value = contents[0]
            is_code = isinstance(value, ModuleType | type | FunctionType | _CACHED_FUNCTION)
            if not is_code and value is not ABSENT and type(value) is not object:  # a sentinel must stay itself
                settings.append((name, holder.origin.variable, value))
    return settings


def _can_be_sent(value: Any, regions: list[Region]) -> bool:
    try:
        _Pickler(io.BytesIO(), regions, with_bytes=False).dump(value)
    except Exception:  # the child then has the value that importing gives it
        return False
    return True


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: BinaryIO, regions: list[Region], *, with_bytes: bool = True) -> None:
        super().__init__(file, protocol=5)
        self._with_bytes = with_bytes
        self._homes = {
            identity(array): (region, layout)
            for region in regions
            if region.movable
            for array, layout in zip(region.arrays, region.layouts, strict=True)
        }

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if cls is CodeType:  # cloudpickle would drop the file's name, which tells the user's code from a library's
            return marshal.loads, (marshal.dumps(value),)
        if cls is Region:
            raw = to_host(value.raw) if self._with_bytes else None
            return _bytes, (memory.place_of(value.raw), address(value.raw), raw)
        if home := self._homes.get(identity(value)):
            return _array, home
        if is_torch(value) and cls.__module__.startswith("torch") and identity(value.data) in self._homes:
            grad = value.grad if value.is_leaf else None
            return _trainable, (value.data, value.requires_grad, cls.__name__ == "Parameter", grad)
        return self._made_anew(value) or super().reducer_override(value)

    def _made_anew(self, value: Any) -> Any:
        """A copy of a handle would point into this process, and crash the other. It gets a new one of its own."""
        cls, home = type(value), type(value).__module__
        if cls is _CACHED_FUNCTION:
            return _cached, (value.__wrapped__, value.cache_parameters())
        if cls is type(threading.Lock()) or cls is type(threading.RLock()):
            return (_lock, (cls is not type(threading.Lock()),))
        if cls is ThreadPoolExecutor:
            return cls, (value._max_workers, "", value._initializer, value._initargs)
        if cls is threading.local:
            return cls, ()
        if (home, cls.__name__) == ("cupy.random._generator", "RandomState"):
            return cls, (None, value.method)
        if home.startswith("cupy._core") and cls.__name__ in _COMPILING:  # its dicts cache what it has compiled
            make, arguments, state = value.__reduce__()
            options = getattr(value, "kwargs", None)
            return make, arguments, tuple({} if type(part) is dict and part is not options else part for part in state)
        if not home.startswith(_HANDLE_MODULES):
            return None
        if home.startswith("cupy") and cls.__name__ == "Stream":
            return cls, (value.ptr == 0, value.ptr > 2 and value.is_non_blocking, value.ptr == 2)
        if cls.__name__ == "Stream":
            return _torch_stream, (value.device.index, value.cuda_stream == 0)
        if cls.__name__ == "Device":
            return cls, (value.id,)
        if cls.__name__ == "Event":
            return cls, ()
        raise pickle.PicklingError(f"it reaches a {cls.__name__}, which belongs to this process")


def _bytes(place: Place, aligned_as: int, content: np.ndarray) -> Array:
    raw = memory.allocate(place, content.size, aligned_as)
    with memory.on_device_of(raw):
        if on_device(raw):
            raw.set(content)
        else:
            raw[:] = content
    return raw


def _array(raw: Array, layout: Layout) -> Any:
    return layout.array(raw)


def _trainable(data: Any, requires_grad: bool, is_parameter: bool, grad: Any) -> Any:
    torch = sys.modules["torch"]
    tensor = torch.nn.Parameter(data, requires_grad) if is_parameter else data.detach().requires_grad_(requires_grad)
    tensor.grad = grad
    return tensor


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _lock(is_reentrant: bool) -> Any:
    return threading.RLock() if is_reentrant else threading.Lock()


def _torch_stream(device: int, is_default: bool) -> Any:
    cuda = importlib.import_module("torch").cuda
    return cuda.default_stream(device) if is_default else cuda.Stream(device)
