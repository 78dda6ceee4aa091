"""One entry of the catalogue."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.catalogue.algorithms.parameters import Parameter
from workbench.catalogue.algorithms.trial import Trial
from workbench.core import records, storage
from workbench.core.arrays import Array, to_host
from workbench.core.devices import Device, require_cupy, resolve_device
from workbench.core.errors import WorkbenchError, brief
from workbench.core.installation import bundled
from workbench.core.values.outputs import flatten
from workbench.execution.monitor import Monitor, Progress
from workbench.execution.targets.target import timed
from workbench.measure.loop import Job, Plan, measure
from workbench.measure.orders import OrderTally
from workbench.measure.study import Study
from workbench.measure.sweep import (
    RECORDED_ELEMENTS,
    Sweep,
    combinations,
    for_recording,
    measure_settings,
    swept_values,
)

RECORDED_RUNS = 100
_EXCERPTS = f"The statistics cover the whole output; the recording keeps {RECORDED_ELEMENTS} of its elements."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Algorithm:
    """What `algorithms.get` returns: a kernel with its parameters, its guarantee, a CPU reference and recordings."""

    name: str
    title: str
    group: str
    description: str
    guarantee: str
    """"not_guaranteed", "run_to_run" (for one launch shape on one GPU) or "gpu_to_gpu".
    Where there is a parameter `determinism`, this is its default."""
    parameters: tuple[Parameter, ...]

    # Each of these takes the checked parameters, as attributes of one object, first.
    make_inputs: Callable[[SimpleNamespace, Device], tuple[Array, ...]]
    """Then the device, "gpu" or "cpu"."""
    on_gpu: Callable[..., Trial]
    """Then the inputs."""
    twin: Callable[..., Trial]
    """Then a seeded NumPy generator, and the inputs."""
    right_answer: Callable[..., Any] | None = None
    """Then the inputs, on the host."""
    recorded_settings: tuple[dict[str, Any], ...] = field(default_factory=lambda: ({},))
    """What `data/` holds, each as changes to the defaults."""

    def __repr__(self) -> str:
        defaults = ", ".join(f"{name}={value!r}" for name, value in self.checked().items())
        return f"<Algorithm {self.name}({defaults}): {self.title}; {self.guarantee}>"

    def checked(self, **params: Any) -> dict[str, Any]:
        """Every parameter's value: the given ones, checked, and the defaults for the rest."""
        known = {parameter.name: parameter for parameter in self.parameters}
        if unknown := params.keys() - known.keys():
            raise WorkbenchError(f"{self.name} has no parameter {brief(min(unknown))}: it takes {', '.join(known)}.")
        return {name: parameter.check(params.get(name, parameter.default)) for name, parameter in known.items()}

    def run(
        self,
        runs: int = RECORDED_RUNS,
        device: Device = "auto",
        *,
        reference: bool = False,
        keep: int | None = None,
        progress: Progress = True,
        stop: threading.Event | None = None,
        on_update: Callable[[Study], None] | None = None,
        **params: Any,
    ) -> Study:
        """Repeat the algorithm. The study's `source` says which of three things happened.

        "gpu" measures the real kernel and "cpu" simulates it with its CPU reference. "auto" measures where there
        is a GPU; elsewhere it gives the recording of these parameters and runs if there is one, and simulates
        if not. `reference=True` adds the error against a more precise answer. The rest is as for `repeat`.
        """
        plan = Plan(runs=runs, keep=keep, monitor=Monitor(progress=progress, stop=stop, on_update=on_update))
        values, place = self.checked(**params), resolve_device(device)
        self._check_reference(reference)
        if device == "auto" and place == "cpu" and keep is None:
            recording = self._find_recording(values)
            if recording is not None and recording.runs == plan.runs:
                return dataclasses.replace(
                    recording,
                    accuracy=recording.accuracy if reference else [],
                    notes=[_EXCERPTS] if any(leaf.is_excerpt for leaf in recording.kept[0]) else [],
                )
        return measure(self._job(values, place, plan, reference), plan)

    def sweep(
        self,
        over: Mapping[str, Iterable[Any]],
        runs: int = 20,
        device: Device = "auto",
        *,
        reference: bool = False,
        progress: Progress = True,
        stop: threading.Event | None = None,
        on_update: Callable[[Sweep], None] | None = None,
        **params: Any,
    ) -> Sweep:
        """Run at every combination of the values in `over`: measured on a GPU, otherwise simulated."""
        plan = Plan(runs=runs, monitor=Monitor(progress=progress, stop=stop, on_update=on_update))
        place, values = resolve_device(device), swept_values(over, params)
        values = {name: [self.checked(**{name: value})[name] for value in row] for name, row in values.items()}
        fixed = self.checked(**params)
        self._check_reference(reference)

        def job_at(setting: dict[str, Any]) -> Job:
            return self._job(fixed | setting, place, plan, reference)

        code = self._code("sweep", fixed, over=values, **_shown_options(place, plan, reference))
        return measure_settings(self.title, code, combinations(values), job_at, plan)

    def recordings(self) -> Sweep:
        """Every recorded setting, with its study. Kept outputs are excerpts."""
        _, tree = storage.read(self._recording_path)
        grid = records.restore(tree, Sweep, self._recording_path)
        # The line that made a recording needs a GPU, and would give another result.
        studies = [dataclasses.replace(each, code=self._code("recorded", each.parameters)) for each in grid.studies]
        return dataclasses.replace(grid, studies=studies)

    def recorded(self, **params: Any) -> Study:
        """The recording of these parameters."""
        if (study := self._find_recording(self.checked(**params))) is None:
            settings = "; ".join(str(setting or "the defaults") for setting in self.recorded_settings)
            raise WorkbenchError(f"{self.name} has no recording of {params}. Choose one of: {settings}.")
        return study

    def _check_reference(self, reference: bool) -> None:
        if reference and self.right_answer is None:
            raise WorkbenchError(f"{self.name} has no more precise answer. Leave out reference=True.")

    def _record(self) -> Sweep:
        """Measure what `recordings` returns."""
        require_cupy("Recording")
        plan, defaults = Plan(runs=RECORDED_RUNS, monitor=Monitor(progress=True)), self.checked()
        varied = [name for name in defaults if any(name in setting for setting in self.recorded_settings)]
        settings = [{name: (defaults | setting)[name] for name in varied} for setting in self.recorded_settings]
        grid = measure_settings(
            self.title,
            self._code("recordings", defaults),
            settings,
            lambda setting: self._job(self.checked(**setting), "gpu", plan, self.right_answer is not None),
            plan,
        )
        return for_recording(grid)

    @property
    def _recording_path(self) -> Path:
        return bundled("data") / "algorithms" / f"{self.name}.wb"

    def _find_recording(self, values: dict[str, Any]) -> Study | None:
        if not any(self.checked(**setting) == values for setting in self.recorded_settings):
            return None
        return next((study for study in self.recordings().studies if study.parameters == values), None)

    def _job(self, values: dict[str, Any], place: Device, plan: Plan, reference: bool = False) -> Job:
        p = SimpleNamespace(**values)
        inputs = self.make_inputs(p, place)
        right = flatten(self.right_answer(p, *map(to_host, inputs))) if reference and self.right_answer else None
        trial = self.on_gpu(p, *inputs) if place == "gpu" else self.twin(p, np.random.default_rng(p.seed), *inputs)
        return Job(
            title=self.title,
            code=self._code("run", values, **_shown_options(place, plan, reference)),
            call=lambda: timed(trial.call),
            parameters=values,
            source="measured" if place == "gpu" else "simulated",
            reference=right,
            orders=OrderTally(trial.item, trial.names) if trial.read_order else None,
            read_order=trial.read_order,
        )

    def _code(self, method: str, values: dict[str, Any], **options: Any) -> str:
        defaults = self.checked()
        changed = {name: value for name, value in values.items() if value != defaults[name]}
        arguments = ", ".join(f"{name}={value!r}" for name, value in (options | changed).items())
        return f"wb.algorithms.get({self.name!r}).{method}({arguments})"


def _shown_options(place: Device, plan: Plan, reference: bool) -> dict[str, Any]:
    return {"runs": plan.runs, "device": place} | ({"reference": True} if reference else {})
