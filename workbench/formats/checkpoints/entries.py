"""Takes what a checkpoint holds apart into entries, each with a readable key and a role."""

from __future__ import annotations

import dataclasses
import datetime
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from workbench.core.credentials import HIDDEN, is_secret
from workbench.core.digest import short_hash
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks import framework_of, is_array, view_of
from workbench.core.frameworks.framework import Parts
from workbench.core.leaf import Leaf
from workbench.core.privacy import scrub
from workbench.core.values.nested import children, walk
from workbench.core.values.objects import ObjectKind, attributes_of, extra_attributes, kind_of
from workbench.core.values.outputs import MAX_DEPTH, flatten
from workbench.formats.checkpoints import file_format, roles
from workbench.formats.checkpoints.file_format import NamedParts, Unnamed, Unread, read_now
from workbench.formats.checkpoints.packed import FLOAT4, widen_float4
from workbench.formats.checkpoints.pickled_values import SavedObject
from workbench.formats.checkpoints.roles import Role
from workbench.formats.generator_states import GENERATOR_BYTES, is_generator_state

_SCALARS = {str, int, float, bool, complex, type(None)}
_FEW_RECORDS = 1000
_CONTEXT = 1000  # characters, in which the name of a secret may stand
_CALLBACK_OPTIONS = re.compile(r"(?<=\w)\{'.*\}$")  # Lightning puts them into the key
_OTHER_SCALARS = (np.generic, PurePath, datetime.date, datetime.timedelta)


@dataclass(frozen=True)
class Entry:
    path: str
    """As Python would index it, such as "['model']['fc.weight']"."""
    key: str
    """As people write it, such as "model.fc.weight"."""
    value: Any
    role: Role

    def leaves(self) -> list[Leaf]:
        parts = {self.path: (value := read_now(self.value))}
        if isinstance(value, np.ndarray) and (value.dtype.kind in "mM" or value.dtype.name == FLOAT4):
            parts[f"{self.path}.dtype"] = value.dtype.name  # which its leaf does not show
            parts[self.path] = widen_float4(value) if value.dtype.name == FLOAT4 else value
        return [dataclasses.replace(leaf, path=at + leaf.path) for at, part in parts.items() for leaf in flatten(part)]

    def text(self) -> str:
        """For a setting. It may hold folders and secrets."""
        value = read_now(self.value)
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, set | frozenset):
            value = sorted(value, key=repr)
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def quoted(key: str, text: str, start: int = 0, length: int = 120) -> str:
    """Part of a value's text, without folders or secrets. `scrub` knows a secret by the name before it."""
    name = re.split("[.:@]", key)[-1].replace("=", " ")
    if is_secret(name, text[:_CONTEXT]):
        return HIDDEN
    skipped = max(start - _CONTEXT, 0)
    stretch = text[skipped : start + length + _CONTEXT]
    shown = scrub(f"{name}={stretch}").partition("=")[2]
    first = max(start - skipped - (len(stretch) - len(shown)), 0)
    before, after = "…" if skipped + first else "", "…" if first + length < len(shown) else ""
    return before + shown[first : first + length] + after


class _Place(NamedTuple):
    path: str = ""
    key: str = ""
    name: str = "value"
    """The nearest key that is no position in a list."""
    in_settings: bool = False
    in_list: bool = False
    above: tuple[int, ...] = ()


def entries_of(content: Any, *, in_settings: bool = False) -> dict[str, Entry]:
    """By path. It stops soon after the limit on their number, which the caller checks."""
    taking_apart = _TakingApart()
    walk(_Place(in_settings=in_settings), content, taking_apart.visit)
    return taking_apart.entries


class _TakingApart:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._objects: dict[tuple[int, bool], tuple[str, Any]] = {}

    def visit(self, at: _Place, value: Any) -> Iterator[tuple[_Place, Any]]:
        if len(self.entries) > file_format.MAX_TENSORS:
            return
        if len(at.above) > MAX_DEPTH:
            raise WorkbenchError(f"output{at.path} is nested more than {MAX_DEPTH} levels deep, which is the limit.")
        seen = _peek(value)
        if is_generator_state(at.name, seen):
            self._add(at, f"generator state {_fingerprint(seen)}", Role.SETTING)
        elif id(value) in at.above:
            self._add(at, f"the object {at.above[::-1].index(id(value)) + 1} levels up", _role_of_structure(at))
        elif not (parts := _parts(value)):
            self._add(at, value, _role_of(at, seen))
        else:
            yield from self._inside(at, value, parts)

    def _inside(self, at: _Place, value: Any, parts: Parts) -> Iterator[tuple[_Place, Any]]:
        is_sequence = isinstance(value, list | tuple | np.ndarray)
        is_keyed_as_settings = roles.names_settings(at.name) and not is_sequence
        if roles.names_results(at.name) and at.key:
            at = at._replace(in_settings=False)
        # In a list they may be what a search drew.
        elif roles.names_settings(type(value).__name__) or (is_keyed_as_settings and not at.in_list):
            at = at._replace(in_settings=True)
        if not (is_sequence or isinstance(value, Mapping)):  # objects may refer to each other by many routes
            first, _ = self._objects.setdefault((id(value), at.in_settings), (at.path, value))
            if first != at.path:
                self._add(at, f"the same object as at output{first}", _role_of_structure(at))
                return
        if roles.holds_scores_by_path(at.name, value):
            self._add(_below(at, ".keys()", value), [str(key) for key in value], Role.SETTING)
            parts = [(f"[{place}]", item) for place, item in enumerate(value.values())]
        for step, part in parts:
            below = _below(at, step, value)
            yield below._replace(name="") if isinstance(value, Unnamed) else below, part

    def _add(self, at: _Place, value: Any, role: Role) -> None:
        if at.path in self.entries:
            raise WorkbenchError(f"Two keys print alike at output{at.path}. Use strings or numbers as keys.")
        self.entries[at.path] = Entry(at.path, at.key or "value", value, role)


def _below(at: _Place, step: str, parent: Any) -> _Place:
    is_quoted = step.startswith(("['", '["'))
    word = step[2:-2] if is_quoted else step[1:-1] if step.startswith("[") else step[1:]
    word = _CALLBACK_OPTIONS.sub("", word)
    name = word if is_quoted or step.startswith(".") else at.name
    key = ".".join(filter(None, [at.key, word]))
    in_list = at.in_list or type(parent) is list
    return _Place(at.path + step, key, name, at.in_settings, in_list, (*at.above, id(parent)))


def _role_of(at: _Place, value: Any) -> Role:
    is_plain = isinstance(value, np.ndarray | bytes | set) or _holds_only_scalars([value]) or children(value) == []
    if not is_plain:
        return Role.RESULT
    return roles.role_of(at.name, value, in_settings=at.in_settings, in_list=at.in_list)


def _role_of_structure(at: _Place) -> Role:
    return Role.SETTING if at.in_settings else Role.RESULT


def _peek(value: Any) -> Any:
    """A small tensor is read, since it may be a generator's state, a date or a timing."""
    if isinstance(value, Unread):
        return value.read() if value.nbytes is not None and value.nbytes <= GENERATOR_BYTES else value
    if is_array(value) and not isinstance(value, np.ndarray) and framework_of(value).parts(value) is None:
        return view_of(value)
    return value


def _parts(value: Any) -> Parts | None:
    """None for what `flatten` takes whole."""
    if type(value) in _SCALARS or isinstance(value, Unread | pl.Series):
        return None
    if isinstance(value, NamedParts):
        return value
    if isinstance(value, np.ndarray):
        return [("", value.tolist())] if value.dtype == object and type(value) is np.ndarray else None
    if isinstance(value, list | tuple) and _holds_only_scalars(value) and not isinstance(value, Unnamed):
        return None
    if type(value) is list and (columns := _columns(value)):
        return columns
    if (parts := framework_of(value).parts(value)) is not None:
        return parts if is_array(value) or isinstance(value, pl.DataFrame) else [*parts, _class_name(value)]
    if is_array(value):
        attributes = extra_attributes(value, [])
        return [("", view_of(value)), *attributes] if attributes else None
    if (items := children(value)) is not None:
        return items + extra_attributes(value, items)
    if isinstance(value, SavedObject) or (hasattr(value, "__dict__") and kind_of(value) is ObjectKind.PLAIN):
        steps = [(f"[{step[1:]}]" if step[1:].isdigit() else step, item) for step, item in attributes_of(value)]
        return [*steps, _class_name(value)]
    return None


def _columns(records: list[Any]) -> Parts | None:
    """Of a long list of flat records, such as a history. Each entry has a cost of its own."""
    if len(records) <= _FEW_RECORDS or any(
        type(each) is not dict or each.keys() != records[0].keys() for each in records
    ):
        return None
    columns = [(f"[{key!r}]", [record[key] for record in records]) for key in records[0]]
    return columns if all(_holds_only_scalars(column) for _, column in columns) else None


def _class_name(value: Any) -> tuple[str, str]:
    return ".__class__", type(value).__name__


def _holds_only_scalars(items: list[Any] | tuple[Any, ...], depth: int = 0) -> bool:
    types = set(map(type, items)) - _SCALARS
    if types and types <= {list, tuple} and depth < 3:
        inner = [item for item in items if type(item) in types]
        return not any(is_generator_state("", item) for item in inner) and all(
            _holds_only_scalars(item, depth + 1) for item in inner
        )
    return all(issubclass(cls, _OTHER_SCALARS) for cls in types)


def _fingerprint(state: Any, depth: int = 0) -> str:
    state = read_now(state)
    if depth < MAX_DEPTH and (parts := _parts(state)):
        content = "".join(step + _fingerprint(part, depth + 1) for step, part in parts).encode()
    elif is_array(state):
        content = np.asarray(view_of(state)).tobytes()
    else:
        content = repr(state).encode()
    return short_hash(content).hex()[:8]
