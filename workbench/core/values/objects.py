"""Sorts objects that are no array or container by how their state can be read."""

from __future__ import annotations

import copyreg
import dataclasses
import enum
import inspect
import sys
from collections import UserDict, UserList
from collections.abc import Collection, Mapping
from types import CodeType, MemberDescriptorType, ModuleType
from typing import Any

from workbench.core.frameworks import PACKAGES, framework_of
from workbench.core.frameworks.framework import Parts
from workbench.core.usercode import UserCode
from workbench.core.values.iterators import Rewindable, is_plain_iterator
from workbench.core.values.nested import children

_SERVICES = {
    *("_abc", "_thread", "asyncio", "concurrent", "logging", "multiprocessing", "threading", "typing", "weakref"),
    *("IPython", "_pytest", "anywidget", "ipykernel", "ipywidgets", "tqdm", "traitlets", "triton"),
}
_STANDARD_DATA = {"argparse", "collections", "configparser", "dataclasses", "types"}
_TAKE_ATTRIBUTES = (dict, list, tuple, UserDict, UserList)
_ABOUT_CODE = {
    *("__annotations__", "__dict__", "__doc__", "__module__", "__orig_class__", "__signature__", "__weakref__"),
    "__type_params__",
}
_POINTER_BYTES = object.__basicsize__ // 2
_picklable: dict[type, bool] = {}


class ObjectKind(enum.Enum):
    PLAIN = enum.auto()
    """Its attributes are all of its state."""
    OPAQUE = enum.auto()
    """Only pickling shows its state, as with most compiled classes."""
    EXTERNAL = enum.auto()
    """Its state cannot be read: a file, a connection, a queue."""
    CODE = enum.auto()
    """A function, or what a compiler or decorator made of one."""
    SERVICE = enum.auto()
    """A lock, logger, pool, stream or widget. It holds none of the user's data, and other threads may use it."""


def kind_of(value: Any) -> ObjectKind:
    cls, framework = type(value), framework_of(value)
    package = package_of(cls)
    if package in _SERVICES or framework.is_handle(value):
        return ObjectKind.SERVICE
    is_wrapper = callable(value) and not fields_of(value).keys().isdisjoint({"__wrapped__", "__name__"})
    is_wrapper = is_wrapper and not UserCode().owns_module(cls.__module__)  # the user's may keep state
    is_code = inspect.isroutine(value) or isinstance(value, type | ModuleType | CodeType | property)
    if is_wrapper or is_code or framework.is_code(value):
        return ObjectKind.CODE
    if is_plain_iterator(value) or isinstance(value, Rewindable) or hasattr(cls, "__dask_graph__"):  # still to compute
        return ObjectKind.EXTERNAL
    has_memory = is_compiled(cls) or hasattr(cls, "__array_interface__")  # such as an image
    if not has_memory and (package not in sys.stdlib_module_names or package in _STANDARD_DATA):
        return ObjectKind.PLAIN
    if cls not in _picklable:
        _picklable[cls] = _recipe(value) is not None
    return ObjectKind.OPAQUE if _picklable[cls] else ObjectKind.EXTERNAL


def package_of(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def fields_of(value: Any) -> dict[str, Any]:
    """Its `__dict__`."""
    fields = getattr(value, "__dict__", None) if type(value).__dictoffset__ else None
    return fields if isinstance(fields, dict) else {}


def attributes_of(value: Any) -> Parts:
    """Those in its `__dict__` and its slots."""
    slots = {name: getattr(value, name) for name in slots_of(type(value)) if hasattr(value, name)}
    return [(f".{name}", item) for name, item in (fields_of(value) | slots).items() if name not in _ABOUT_CODE]


def extra_attributes(value: Any, items: Parts) -> Parts:
    """What an array, a container or a dataclass carries beside its `items`."""
    cls = type(value)
    if not (cls.__dictoffset__ or slots_of(cls)):
        return []
    package = package_of(cls)
    is_known = package in sys.stdlib_module_names or package in PACKAGES
    if is_known and not (isinstance(value, _TAKE_ATTRIBUTES) or dataclasses.is_dataclass(value) or package == "torch"):
        return []  # they are how the library keeps its items
    attributes = attributes_of(value)
    if isinstance(value, Mapping):  # such as the outputs of transformers, whose fields are their items or None
        held = {step: id(item) for step, item in items}
        attributes = [(s, item) for s, item in attributes if item is not None and held.get(f"[{s[1:]!r}]") != id(item)]
    steps = {step for step, _ in items}
    # Private attributes on another's class are libraries' bookkeeping, as on PyTorch's state dicts.
    is_standard = is_known and not dataclasses.is_dataclass(value)
    return [
        (step, item)
        for step, item in attributes
        if step not in steps and not (is_standard and step.startswith("._")) and not _is_store(item, value, items)
    ]


def _is_store(attribute: Any, owner: Any, items: Parts) -> bool:
    """Whether it is where a container such as a UserDict keeps its items."""
    inner = children(attribute) if isinstance(owner, Collection) else None
    if inner is None or len(inner) != len(items):
        return False
    return all(step == other and item is same for (step, item), (other, same) in zip(inner, items, strict=True))


def state_as_parts(value: Any, kind: ObjectKind) -> Parts | None:
    """None if it cannot be read."""
    if kind is ObjectKind.PLAIN:
        return attributes_of(value)
    if type(value) is object:
        return []
    recipe = _recipe(value) if kind is ObjectKind.OPAQUE else None
    parts = [*recipe[1:3], *(list(rest or ()) for rest in recipe[3:5])] if isinstance(recipe, tuple) else recipe
    return None if parts is None else [(".__reduce__()", parts)]


def _recipe(value: Any) -> Any:
    """What pickle would make it from, or None."""
    reduce: Any = copyreg.dispatch_table.get(type(value))
    try:
        return reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        return None


def slots_of(cls: type) -> list[str]:
    members = (pair for base in cls.__mro__ if "__slots__" in vars(base) for pair in vars(base).items())
    return [name for name, item in members if isinstance(item, MemberDescriptorType)]


def is_compiled(cls: type) -> bool:
    """Whether an instance is larger than its attributes account for, which is how pickle tells too."""
    pointers = len(slots_of(cls)) + len([each for each in (cls.__dictoffset__, cls.__weakrefoffset__) if each > 0])
    return bool(cls.__itemsize__) or cls.__basicsize__ > object.__basicsize__ + pointers * _POINTER_BYTES
