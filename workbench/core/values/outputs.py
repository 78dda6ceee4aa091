"""Takes a nested output apart into leaves."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import functools
import numbers
import sys
from collections import ChainMap, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from workbench.core.arrays import Array, is_cupy
from workbench.core.bits import Format, format_of, has_format
from workbench.core.devices import wait_for_gpu
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks import framework_of, is_array, view_of
from workbench.core.frameworks.framework import Parts
from workbench.core.leaf import AnyLeaf, Leaf
from workbench.core.references import Origin
from workbench.core.values.nested import children, identity, walk
from workbench.core.values.objects import (
    ObjectKind,
    attributes_of,
    extra_attributes,
    fields_of,
    kind_of,
    state_as_parts,
)

MAX_DEPTH = 64

_FEW_SCALARS = 16
_PYTHON_NUMBERS = (float, int, bool, complex)
_PLAIN_MAPPINGS = (dict, OrderedDict, defaultdict, MappingProxyType)
_WHOLE_AS_TEXT = (str, enum.Enum, numbers.Number, datetime.date, datetime.time, datetime.timedelta, PurePath, UUID)
_SUPPORTED = "Give arrays, frames, scalars or strings, or containers and objects that hold them"


class LateOutput(NamedTuple):
    """An output that is gathered only when it is flattened: off the clock, and once the GPU has finished."""

    gather: Callable[[], Any]


def flatten(output: Any) -> list[Leaf]:
    """The leaves of `output`, sharing its memory where they can. Waits for the GPU first."""
    return [leaf.resolved() for leaf in flatten_lazily(output, settled=False)]


def flatten_lazily(output: Any, *, settled: bool) -> list[AnyLeaf]:
    """For every run of a loop. `settled` says that the caller has just waited for the GPU."""
    if settled and is_cupy(output):  # the commonest case of all, once in every run
        return [_device_leaf(output, "", settled)]
    found = _Flattening(settled or wait_for_gpu())
    if _is_plain_array(output):
        found.add_array("", output)
        return found.leaves
    walk(_Position(""), output.gather() if isinstance(output, LateOutput) else output, found.visit)
    leaves = found.leaves
    if len(leaves) == found.class_names + found.placeholders:
        raise _refusal("", output)
    if len(leaves) > 1 and len({leaf.path for leaf in leaves}) < len(leaves):
        raise WorkbenchError("Two keys of a dict in the output print alike. Use strings or numbers as keys.")
    return leaves


def flatten_state(variables: Parts, elsewhere: Parts, without: Mapping[str, Any]) -> list[Leaf]:
    """The leaves of what variables hold, and of the values `elsewhere` that they do not, but for the arrays `without`.

    Nothing is refused. An array counts once, with its gradient; random generators, locks and the like do not count.
    """
    met = {identity(array): name for name, array in without.items()}
    found = _Flattening(wait_for_gpu(), met)
    for name, value in variables:
        walk(_Position(name, is_attribute=True), value, found.visit)
    for name, value in elsewhere:
        if id(value) not in found.seen and identity(value) not in met:
            walk(_Position(name, is_attribute=True), value, found.visit)
    return [leaf.resolved() for leaf in found.leaves]


def values_of(leaves: Iterable[Leaf]) -> Any:
    """Host values: the array itself for a bare array, otherwise a dict by path."""
    values = {leaf.path: leaf.value() for leaf in leaves}
    return values[""] if list(values) == [""] else values


class _Position(NamedTuple):
    path: str
    depth: int = 0
    is_attribute: bool = False
    """Whether it lies within an object. What cannot be compared is then named, since the user cannot leave it out."""


class _Flattening:
    """`met` is given for variables, and not for an output. By identity, it holds the path of each array met."""

    def __init__(self, settled: bool, met: dict[Any, str] | None = None) -> None:
        self.leaves: list[AnyLeaf] = []
        self.class_names = self.placeholders = 0
        self._settled, self._met = settled, met
        self.seen: MutableMapping[int, tuple[str, Any]] = {}
        self._is_sort_key = False

    def visit(self, at: _Position, value: Any) -> list[tuple[_Position, Any]]:
        try:
            items, attributes = self._take_apart(at, value)
        except Exception as error:  # an object's own methods may raise anything
            if not at.is_attribute or isinstance(error, MemoryError):
                raise
            text = Leaf.of_text(at.path, type(value).__name__, is_string=False)
            self.leaves.append(dataclasses.replace(text, is_placeholder=True))
            self.placeholders += 1
            return []
        if self._met is None and self._add_plain_arrays(at.path, items):
            items = []
        return [
            (_Position(at.path + step, at.depth + 1, is_attribute), item)
            for parts, is_attribute in ((items, at.is_attribute), (attributes, True))
            for step, item in parts
        ]

    def _take_apart(self, at: _Position, value: Any) -> tuple[Parts, Parts]:
        """Adds the leaf that the value is, or returns its items and its attributes."""
        path, framework = at.path, framework_of(value)
        if at.depth > MAX_DEPTH:
            raise WorkbenchError(
                f"The output is nested more than {MAX_DEPTH} levels deep, or contains itself. Give a flatter one."
            )
        if framework.is_array(value):
            return self._array(path, value, framework.parts(value))
        if (parts := framework.parts(value)) is not None:
            return self._once(path, value, parts)
        if isinstance(value, Leaf):
            self.leaves.append(dataclasses.replace(value, path=path))
            self.placeholders += 1 if value.is_placeholder else 0
        elif (array := _numbers_as_array(value)) is not None:
            return [("", array)], extra_attributes(value, [])
        elif (text := _as_text(value)) is not None:
            self.leaves.append(Leaf.of_text(path, text, is_string=isinstance(value, str)))
        elif isinstance(value, set | frozenset):
            return [("", self._in_order(at, value))], extra_attributes(value, [])
        elif self._met is not None and isinstance(value, Mapping) and type(value) not in _PLAIN_MAPPINGS:
            # Its methods may load or compute the items, so it is read as it is stored.
            if not isinstance(value, dict):
                return self._object(at, value)
            return self._once(path, value, [("", dict(dict.items(value))), *attributes_of(value)])
        elif at.is_attribute and isinstance(value, dict) and any(map(_has_no_name, value)):
            keys = [key for key in value if self._met is None or not is_array(key)]  # state has better names for those
            return self._once(path, value, [(".keys()", keys), (".values()", list(value.values()))])
        elif (items := children(value)) is None:
            return self._object(at, value)
        elif not (at.is_attribute and self._is_repeated(path, value)):
            attributes = extra_attributes(value, items)
            if not items:
                self.leaves.append(Leaf.of_text(path, "{}" if isinstance(value, Mapping) else "[]", is_string=False))
            return items, attributes
        return [], []

    def _array(self, path: str, array: Any, parts: Parts | None) -> tuple[Parts, Parts]:
        attributes = extra_attributes(array, [])
        if self._met is not None:
            framework = framework_of(array)
            place = framework.references(array, Origin())
            first, is_new = self._met.get(identity(array), path), id(array) not in self.seen
            is_met = identity(array) in self._met
            for each in (array, place.read()[0] if place and place.holds_the_array else array):
                self._met[identity(each)] = first
            self.seen[id(array)] = first, array  # kept, so that no other array gets its identity
            attributes = attributes + framework.attached_arrays(array) if is_new else []
            if is_met:
                return [("", f"the same array as at {first}")], attributes
        if parts is None:
            self.add_array(path, view_of(array))
        return parts or [], attributes

    def _object(self, at: _Position, value: Any) -> tuple[Parts, Parts]:
        kind, is_state = kind_of(value), self._met is not None
        if is_state and (kind is ObjectKind.SERVICE or getattr(framework_of(value).state_of(value), "seed", None)):
            return [], []
        if is_state and isinstance(value, functools.partial):
            return [("", value.func), (".args", value.args), (".keywords", value.keywords)], []
        if at.is_attribute and isinstance(value, MethodType | BuiltinMethodType):
            owner = value.__self__
            if not isinstance(owner, ModuleType | None):
                return [("", owner), *([] if is_state else [(".__name__", _name(value))])], []
        # A function's own variables are among those of the state, but no part of an output.
        if kind is ObjectKind.CODE and at.is_attribute and (is_state or not _holds_data(value)):
            return [("", _name(value))], []
        parts = state_as_parts(value, kind)
        if parts is None or not (parts or at.is_attribute):
            raise _refusal(at.path, value)
        self.class_names += 0 if id(value) in self.seen else 1
        return self._once(at.path, value, [*parts, (".__class__", type(value).__qualname__)])

    def _in_order(self, at: _Position, items: Any) -> Any:
        """A set's own order follows hashes and addresses, so its items are sorted by their leaves."""
        if set(map(type, items)) in ({int}, {str}):
            return sorted(items)
        if self._is_sort_key and at.is_attribute:  # objects may hold each other in sets
            return len(items)

        def key(item: Any) -> list[Any]:
            found = _Flattening(self._settled)
            found.seen, found._is_sort_key = ChainMap({}, self.seen), True
            with suppress(WorkbenchError):  # raised again where its path is known
                walk(_Position("", at.depth + 1), item, found.visit)
            return [(leaf.layout, leaf.resolved().on_host().bits.tobytes()) for leaf in found.leaves]

        return sorted(items, key=key)

    def _once(self, path: str, value: Any, attributes: Parts) -> tuple[Parts, Parts]:
        return [], [] if self._is_repeated(path, value) else attributes

    def _is_repeated(self, path: str, value: Any) -> bool:
        """Objects may refer to each other in circles. A second meeting gives a leaf that says where the first was."""
        if isinstance(value, tuple):  # whether equal tuples are one object is up to Python
            return False
        if id(value) not in self.seen:
            self.seen[id(value)] = path, value
            return False
        self.leaves.append(
            Leaf.of_text(path, f"the same object as at {self.seen[id(value)][0] or 'the top'}", is_string=False)
        )
        return True

    def _add_plain_arrays(self, path: str, items: Parts) -> bool:
        """Adds them if that is all they are, as a model's gradients are. It is only quicker than the walk."""
        paths, values = [path + step for step, _ in items], [item for _, item in items]
        if values and self._settled and (found := framework_of(values[0]).lazy_leaves(paths, values)):
            self.leaves += found
        elif all(map(_is_plain_array, values)):
            for each, array in zip(paths, values, strict=True):
                self.add_array(each, array)
        else:
            return False
        return True

    def add_array(self, path: str, array: Array) -> None:
        if isinstance(array, np.ndarray):
            self.leaves.append(_host_leaf(array, path))
        else:
            self.leaves.append(_device_leaf(array, path, self._settled))


def _refusal(path: str, value: Any) -> WorkbenchError:
    return WorkbenchError(
        f"output{path} is a {type(value).__name__}, which cannot be compared bit by bit. {_SUPPORTED}."
    )


def _has_no_name(key: Any) -> bool:
    """Whether a key prints as an address or as values that change, like the parameters in an optimizer's state."""
    return is_array(key) or type(key).__repr__ is object.__repr__ or framework_of(key).parts(key) is not None


def _name(code: Any) -> str:
    return str(getattr(code, "__qualname__", None) or getattr(code, "__name__", None) or type(code).__name__)


def _holds_data(code: Any) -> bool:
    """In its closure or its defaults, or in those of the function that it wraps."""
    function = fields_of(code).get("__wrapped__", code) if not isinstance(code, FunctionType) else code
    if not isinstance(function, FunctionType):
        return False
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return bool(function.__closure__) or any(not isinstance(item, str | int | None) for item in defaults)


def _numbers_as_array(value: Any) -> np.ndarray | None:
    """A scalar, a list of one type of Python number, or a long sequence of one type of scalar, as one array."""
    items = value if isinstance(value, tuple | list) else (value,)
    cls = type(items[0]) if items else None
    if cls is None or not (cls in _PYTHON_NUMBERS or issubclass(cls, np.generic)) or cls in (np.str_, np.bytes_):
        return None
    # A few scalars side by side stay apart, so that they match the same scalars as 0-d device arrays.
    apart = items is value and len(items) <= _FEW_SCALARS and not (isinstance(value, list) and cls in _PYTHON_NUMBERS)
    if apart or len(set(map(type, items))) > 1:
        return None
    try:
        return np.array(value, np.int64 if cls is int else None)
    except OverflowError:
        return np.array(value, np.uint64) if min(items) >= 0 and max(items) < 1 << 64 else None


def _as_text(value: Any) -> str | None:
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value))
    if isinstance(value, int) and not isinstance(value, enum.Enum):
        return hex(value)  # too wide for 64 bits; `str` refuses very long integers
    if value is None or isinstance(value, _WHOLE_AS_TEXT):
        return str(value)
    return None


def _is_plain_array(value: Any) -> bool:
    """Of NumPy or CuPy, with a common dtype and no attributes of its own."""
    cls = type(value)
    is_bare = cls is np.ndarray or (cls.__module__ == "cupy" and is_cupy(value) and not getattr(value, "__dict__", 0))
    return is_bare and value.dtype.char in "?bBhHiIlLqQefdFD"


def _host_leaf(array: np.ndarray, path: str) -> Leaf:
    return _leaf(np.asarray(array, array.dtype.newbyteorder("="), order="C"), path)


def _device_leaf(array: Array, path: str, settled: bool) -> Leaf:
    cupy = sys.modules["cupy"]
    if settled and array.flags.c_contiguous and array.data.device_id == cupy.cuda.runtime.getDevice():
        return _leaf(array, path)
    with array.device:
        array.device.synchronize()
        if not array.flags.c_contiguous:
            fmt = _supported_format(array, path)
            # Copied as integers where a view allows it, so that no kernel treats the bits as floats.
            raw = array.view(fmt.unsigned) if fmt.lanes == 1 else array
            array = raw.copy(order="C").view(array.dtype)
        return _leaf(array, path)


def _supported_format(array: Array, path: str) -> Format:
    if not has_format(array.dtype):
        raise WorkbenchError(
            f"output{path} has the dtype {array.dtype}, which is not supported. Cast it to float8, float16, bfloat16, "
            "float32, float64, complex64, complex128, an integer type or bool, or view its bits as integers."
        )
    return format_of(array.dtype)


def _leaf(array: Array, path: str) -> Leaf:
    fmt = _supported_format(array, path)
    flat = array if array.ndim == 1 else array.reshape(-1)
    return Leaf(path, fmt.name, array.shape, flat.view(fmt.unsigned))
