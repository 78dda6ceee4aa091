"""The controls for an algorithm of the catalogue."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import ipywidgets as w
from markupsafe import Markup

from workbench.catalogue import algorithms
from workbench.catalogue.algorithms import Algorithm, Parameter
from workbench.core.devices import gpu_available, resolve_device
from workbench.core.errors import WorkbenchError
from workbench.core.result import Result
from workbench.measure.study import Study
from workbench.measure.sweep import describe, swept_values
from workbench.widgets.base import close_tree, row, set_visible
from workbench.widgets.form import Action, Form, Task
from workbench.widgets.number_field import NumberField

_NO_RECORDING = ""  # a dropdown shows no label for None
_GUARANTEES = {
    "not_guaranteed": "none",
    "run_to_run": "the same bits in every run of one launch shape on one GPU",
    "gpu_to_gpu": "the same bits for every launch shape and GPU",
}


class CatalogueForm(Form):
    order_advice = "The catalogue's own kernels record theirs, such as the sum with float atomics."

    def __init__(
        self, name: str | None, over: Mapping[str, Iterable[Any]] | None, reference: bool, params: dict[str, Any]
    ) -> None:
        algorithm = algorithms.get(name if name is not None else algorithms.names()[0])
        device = resolve_device(params.pop("device", "auto"))
        values = algorithm.checked(**params)
        self._over = None if over is None else swept_values(over)
        for swept, choices in (self._over or {}).items():
            for choice in choices:
                algorithm.checked(**{swept: choice})

        places = ([("measures on the GPU", "gpu")] if gpu_available() else []) + [("simulates on the CPU", "cpu")]
        self._fixed = {
            "algorithm": w.Dropdown(description="algorithm", options=_catalogue(), value=algorithm.name),
            "recording": w.Dropdown(description="recorded on a GPU"),
            "device": w.Dropdown(description="Run", options=places, value=device),
            "reference": w.Checkbox(
                reference,
                description="with reference",
                tooltip="Also the error against a more precise answer",
                indent=False,
            ),
        }
        self._about, self._parameters = w.HTML().add_class("wb-hint"), row()
        self._loading = False
        picker, recorded, place, precise = self._fixed.values()
        top = row(picker.add_class("wb-widest"), recorded.add_class("wb-wide"), place.add_class("wb-medium"), precise)
        super().__init__(top, self._about, self._parameters)
        self.actions = {"run": Action("Run", "Repeat the algorithm with these parameters", self._run)}
        if self._over:
            self.actions["sweep"] = Action("Sweep", f"Run every combination of {', '.join(self._over)}", self._sweep)
        picker.observe(lambda change: self._load(algorithms.get(change.new), {}), "value")
        recorded.observe(self._choose_recording, "value")
        self._load(algorithm, values)

    def starting(self) -> None:
        self.recording = None
        self._fixed["recording"].index = 0

    def defaults(self, result: Result) -> dict[str, Any]:
        entries = (algorithms.get(name) for name in algorithms.names())
        return next((entry.checked() for entry in entries if entry.title == getattr(result, "title", None)), {})

    def options(self) -> dict[str, Any]:
        return {"reference": self._has_reference}

    def values(self) -> dict[str, Any]:
        return {name: value for name, value in super().values().items() if name != "recording"}

    @property
    def _has_reference(self) -> bool:
        return self._fixed["reference"].value and self._algorithm.right_answer is not None

    def _load(self, algorithm: Algorithm, values: dict[str, Any]) -> None:
        self._algorithm, values = algorithm, algorithm.checked(**values)
        for control in self._parameters.children:
            close_tree(control)
        fields = {p.name: _control(p, values[p.name]) for p in algorithm.parameters}
        for control in fields.values():
            control.observe(self._edited, "value")
        set_visible(self._fixed["reference"], algorithm.right_answer is not None)
        self._parameters.children = list(fields.values())
        self.controls = self._fixed | fields
        self._describe()
        self._offer_recordings(values)
        self.subject = algorithm.name

    def _describe(self) -> None:
        level = self.controls["determinism"].value if "determinism" in self.controls else self._algorithm.guarantee
        self._about.value = Markup("{} <b>Guarantee:</b> {}.").format(self._algorithm.description, _GUARANTEES[level])

    def _offer_recordings(self, values: dict[str, Any]) -> None:
        try:
            studies, prompt = self._algorithm.recordings().studies, "choose a setting…"
        except WorkbenchError:
            studies, prompt = [], "no recordings could be read"
        dropdown = self._fixed["recording"]
        dropdown.options = [(prompt, _NO_RECORDING), *((self._label(study), study) for study in studies)]
        dropdown.index = 0
        dropdown.value = next((study for study in studies if study.parameters == values), _NO_RECORDING)
        self.recording = dropdown.value or None

    def _label(self, study: Study) -> str:
        defaults = self._algorithm.checked()
        changes = {name: value for name, value in study.parameters.items() if value != defaults.get(name)}
        return f"{describe(changes) or 'the defaults'} ({study.distinct:,} distinct)"

    def _choose_recording(self, change: Any) -> None:
        if study := change.new:
            self._loading = True
            try:
                for parameter in self._algorithm.parameters:
                    self.controls[parameter.name].value = study.parameters.get(parameter.name, parameter.default)
            finally:
                self._loading = False
            self.recording = study

    def _edited(self, _change: object) -> None:
        self._describe()
        if not self._loading:
            self._fixed["recording"].index = 0

    def _values(self) -> dict[str, Any]:
        values = {parameter.name: self.controls[parameter.name].value for parameter in self._algorithm.parameters}
        return self._algorithm.checked(**values) | {"device": self._fixed["device"].value}

    def _run(self, runs: int) -> Task:
        run = functools.partial(self._algorithm.run, runs, reference=self._has_reference, **self._values())
        return Task(lambda watch: run(**watch.options), interruptible=True)

    def _sweep(self, runs: int) -> Task:
        over = self._over or {}
        values = {name: value for name, value in self._values().items() if name not in over}
        sweep = functools.partial(self._algorithm.sweep, over, runs, reference=self._has_reference, **values)
        return Task(lambda watch: sweep(**watch.options), interruptible=True)


def _catalogue() -> list[tuple[str, str]]:
    entries = [algorithms.get(name) for name in algorithms.names()]
    groups = list(dict.fromkeys(entry.group for entry in entries))
    entries.sort(key=lambda entry: groups.index(entry.group))
    return [(f"{entry.group}: {entry.title}" if len(groups) > 1 else entry.title, entry.name) for entry in entries]


def _control(parameter: Parameter, value: Any) -> w.ValueWidget:
    if not parameter.choices:
        return NumberField(parameter.name, value, parameter.low, parameter.high, parameter.description)
    label = parameter.name.replace("_", " ")
    return w.Dropdown(description=label, tooltip=parameter.description, options=parameter.choices, value=value)
