"""The controls for the user's own kernel: its launch shape, its defines and exact atomics."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as w
import traitlets

from workbench.core.errors import WorkbenchError
from workbench.core.result import Result
from workbench.execution.targets.kernel_call import KernelCall
from workbench.widgets.base import close_tree
from workbench.widgets.form import Task
from workbench.widgets.function_form import FunctionForm
from workbench.widgets.number_field import whole_number

_TOOLTIPS = {
    "grid": "Blocks in the launch, such as 132 or 16 x 16",
    "block": "Threads in a block, such as 256 or 32 x 8",
    "shared_bytes": "Dynamic shared memory for each block",
}
_EXACT = "Sum the kernel's float atomics exactly. Pin a result first, to compare its spread and its time"


class KernelForm(FunctionForm):
    order_advice = "The card above says why."

    def __init__(self, call: KernelCall, over: Mapping[str, Iterable[Any]] | None, reference: Any) -> None:
        super().__init__(call, over, False, reference)
        for name, values in self._over.items():
            for value in values:
                _ = call.with_keywords({name: value}).parameters  # refuses a bad one now
        self._given, self._initial = call, call.parameters
        self._initial.setdefault("exact_atomics", False)
        swept = {*self._over, *(name for defines in self._over.get("defines", ()) for name in defines)}
        self._fields = {name: _field(name, value) for name, value in self._initial.items() if name not in swept}
        for name, field in self._fields.items():
            field.observe(functools.partial(self._mark, name), "value")
        order = dict.fromkeys([*self._initial, *self._choices])
        inputs = self._fields | self._choices
        self.controls = {name: inputs[name] for name in order if name in inputs}
        (top,) = self.children
        top.children = [top.children[0], *self.controls.values()]
        close_tree(self._restore)  # a kernel's arguments are always restored
        self.actions = {
            name: dataclasses.replace(action, prepare=functools.partial(self._prepare, action.prepare))
            for name, action in self.actions.items()
            if name in ("investigate", "run", "sweep", "diagnose", "fix", "audit")
        }

    def defaults(self, result: Result) -> dict[str, Any]:
        return {"exact_atomics": False} if getattr(result, "title", None) == self._given.name else {}

    def options(self) -> dict[str, Any]:
        return {}

    def _mark(self, name: str, change: Any) -> None:
        try:
            _ = self._given.with_keywords({name: change.new}).parameters
        except WorkbenchError:
            change.owner.add_class("wb-illegal")
        else:
            change.owner.remove_class("wb-illegal")

    def _prepare(self, prepare: Callable[..., Task], **given: Any) -> Task:
        typed = {name: field.value for name, field in self._fields.items() if field.value != self._initial[name]}
        self._call = self._given.with_keywords(typed)
        parameters = self._chosen_call().parameters  # refuses an illegal shape, with the limit
        task = prepare(**given)
        return dataclasses.replace(task, parameters=parameters) if task.code else task


def _field(name: str, value: Any) -> w.ValueWidget:
    if name == "exact_atomics":
        return w.Checkbox(value, description="exact atomics", tooltip=_EXACT, indent=False)
    return _SettingField(name, value)


def _shown(value: Any, _widget: object) -> str:
    return " x ".join(map(str, value)) if isinstance(value, tuple) else str(value)


class _SettingField(w.Text):
    """`value` is what the kernel's keyword takes, or else what was typed. A define is C, and stays as it is typed."""

    value = traitlets.Any().tag(sync=True, to_json=_shown)

    def __init__(self, name: str, value: Any) -> None:
        self._is_define = name not in _TOOLTIPS
        super().__init__(
            value,
            description=name if self._is_define else name.replace("_", " "),
            tooltip=_TOOLTIPS.get(name, "A define; changing it compiles the kernel again"),
            continuous_update=False,
        )
        self.add_class("wb-number")

    @traitlets.validate("value")
    def _read(self, proposal: Any) -> Any:
        if not isinstance(typed := proposal.value, str):
            return typed
        if self._is_define:
            return int(typed) if re.fullmatch(r" *(0|-?[1-9]\d{0,17}) *", typed) else typed
        extents = tuple(map(whole_number, re.split(r"[x×]|,\s", typed.strip().strip("()"))))
        return typed if not all(type(each) is int for each in extents) else extents if len(extents) > 1 else extents[0]
