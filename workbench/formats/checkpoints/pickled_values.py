"""Turns a recorded pickle into plain values: containers, arrays, and a stand-in for each other object."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from workbench.formats.checkpoints.file_format import Opening, Unread, read_now
from workbench.formats.checkpoints.pickled_arrays import ARRAYS, whole_storage
from workbench.formats.checkpoints.torch_storage import Storage
from workbench.formats.checkpoints.unpickling import Call, name_of

_SCALARS = (str, int, float, bool, complex, bytes, bytearray, type(None))
_MAPPINGS = ("collections.OrderedDict", "collections.defaultdict", "builtins.dict")
_MODULE_CONTENTS = ("_parameters", "_buffers", "_modules")


def _as_bytes(data: Any = b"", encoding: str = "") -> bytes:
    return data.encode("latin1") if isinstance(data, str) else data


_PLAIN: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("_codecs.encode", "builtins.bytes", "builtins.bytearray"), _as_bytes),
    **dict.fromkeys(("torch.Size", "collections.Counter"), lambda content: content),
    **dict.fromkeys(("builtins.set", "builtins.frozenset"), lambda items=(): _as_set(items)),
    **{
        f"pathlib{inner}.{pure}{system}Path": PurePosixPath
        for inner in ("", "._local")
        for pure in ("", "Pure")
        for system in ("", "Posix", "Windows")
    },
    "builtins.complex": complex,
    "datetime.date": datetime.date,
    "datetime.timedelta": datetime.timedelta,
    "datetime.datetime": lambda packed, *zone: " ".join(map(str, [datetime.datetime(packed), *zone])),  # type: ignore[call-arg]
    "torch.device": lambda *parts: ":".join(map(str, parts)),
}
"""These take the values of the call's arguments."""


class SavedObject:
    """Stands for an object of a class that was not imported. It has that object's attributes and its class's name."""

    def __repr__(self) -> str:
        return f"<saved {type(self).__qualname__}: {', '.join(vars(self))}>"


def plain_values(recorded: Any, opening: Opening, as_tensor: Callable[[Unread], Any] = read_now) -> Any:
    """`as_tensor` makes each of PyTorch's tensors, where the file is read whole."""
    try:
        return _Rebuilding(opening, as_tensor).value(recorded)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


class _Rebuilding:
    def __init__(self, opening: Opening, as_tensor: Callable[[Unread], Any]) -> None:
        self._opening, self._as_tensor = opening, as_tensor
        self._made: dict[int, tuple[Any, Any]] = {}
        self._classes: dict[str, type[SavedObject]] = {}

    def value(self, recorded: Any) -> Any:
        if type(recorded) in _SCALARS:
            return recorded
        if id(recorded) not in self._made:
            self._remember(recorded, self._make(recorded))
        return self._made[id(recorded)][1]

    def attributes(self, state: Any) -> dict[str, Any]:
        """Most states are the object's `__dict__`, or a pair of that and its slots."""
        content = self.value(state)
        parts = content if type(content) is tuple and len(content) == 2 else (content,)
        if all(part is None or (type(part) is dict and all(type(key) is str for key in part)) for part in parts):
            return {name: item for part in parts for name, item in (part or {}).items()}
        return {"__state__": content}

    def tensor(self, unread: Unread) -> Any:
        self._opening.check(tensor_bytes=unread.nbytes or 0)
        return unread if self._opening.in_parts else self._as_tensor(unread)

    def _remember(self, recorded: Any, made: Any) -> Any:
        """A container is remembered before it is filled, since it may hold itself."""
        self._made[id(recorded)] = recorded, made  # kept, so that no other object gets its id
        return made

    def _make(self, recorded: Any) -> Any:
        if isinstance(recorded, Call):
            return self._call(recorded)
        if isinstance(recorded, Storage):
            return whole_storage(recorded, self)
        if isinstance(recorded, dict):
            return self._fill(self._remember(recorded, {}), list(recorded.items()))
        if isinstance(recorded, list):
            items = self._remember(recorded, [])
            items += [self.value(item) for item in recorded]
            return items
        if isinstance(recorded, tuple):
            return tuple([self.value(item) for item in recorded])
        if isinstance(recorded, set | frozenset):
            return _as_set([self.value(item) for item in recorded])
        return name_of(recorded) or bytes(recorded)

    def _fill(self, mapping: dict[Any, Any], pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        for place, (recorded_key, recorded) in enumerate(pairs):
            key, item = self.value(recorded_key), self.value(recorded)
            if _is_key(key) and key not in mapping:
                mapping[key] = item
            else:  # such as a parameter, in an optimizer's state
                mapping[f"<item {place}>"] = {"key": key, "value": item}
        return mapping

    def _call(self, call: Call) -> Any:
        has_own_state = call.name.endswith("multiarray._reconstruct") and len(call.state) not in (4, 5)  # a subclass
        if call.name in ARRAYS and not has_own_state:
            return ARRAYS[call.name](call, self)
        if call.name in _PLAIN:
            return _PLAIN[call.name](*self.value(call.args))
        if call.name in _MAPPINGS:
            listed = call.args[0] if call.args and isinstance(call.args[0], list) else []  # as Python 2 saved them
            mapping = self._fill(self._remember(call, {}), [*map(tuple, listed), *call.pairs])
            extras = self.attributes(call.state).items()
            return self._fill(mapping, [(f".{name}", call.state[name]) for name, _ in extras if name != "_metadata"])
        if call.name == "collections.deque":
            return self.value(call.items)
        if call.args and not (call.state is not None or call.pairs or call.items or call.keywords):
            if not call.is_constructed:  # a named tuple
                return self.value(call.args)
            if all(type(arg) in _SCALARS and not isinstance(arg, bytes | bytearray) for arg in call.args):  # an enum
                return f"{call.name.rpartition('.')[2]}({', '.join(map(repr, call.args))})"
        return self._object(call)

    def _object(self, call: Call) -> SavedObject:
        name, args = call.name, call.args
        if name == "copyreg._reconstructor":  # the class, its base, and the value as that base
            name, args = name_of(args[0]), () if args[2] is None else args[2:]
        if name not in self._classes:
            module, _, short = name.rpartition(".")
            self._classes[name] = type(short, (SavedObject,), {"saved_module": module})
        saved = self._remember(call, self._classes[name]())
        attributes = self.attributes(call.state)
        if all(type(attributes.get(part)) is dict for part in _MODULE_CONTENTS):
            attributes = _as_module(attributes)
        contents = {"__args__": args, "__keywords__": call.keywords, "__items__": call.items}
        attributes |= {label: self.value(content) for label, content in contents.items() if content}
        for key, item in self._fill({}, call.pairs).items():
            is_free = type(key) is str and attributes.get(key, item) is item
            attributes[key if is_free else f"[{key!r}]"] = item
        vars(saved).update(attributes)
        return saved


def _as_module(attributes: dict[str, Any]) -> dict[str, Any]:
    """A `torch.nn.Module`, with the names that its `state_dict` has, and without its empty tables of hooks."""
    contents = {name: item for part in _MODULE_CONTENTS for name, item in attributes.pop(part).items()}
    attributes.pop("_non_persistent_buffers_set", None)
    for name, item in attributes.items():
        is_unused = "_hook" in name and (item is None or (type(item) is dict and not item))
        if not is_unused:
            contents[name if name not in contents else f"{name} (attribute)"] = item
    return contents


def _is_key(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_key, value))
    is_scalar = type(value) in _SCALARS and not isinstance(value, bytearray)
    return is_scalar or isinstance(value, np.generic | PurePosixPath | datetime.date | datetime.timedelta)


def _as_set(items: Any) -> Any:
    """A set's order changes from process to process. One of objects can only keep the order that it was saved in."""
    return set(items) if all(map(_is_key, items)) else list(items)
