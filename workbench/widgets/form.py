"""What a form offers the workbench: controls, and tasks made from their values."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ipywidgets as w
import traitlets

from workbench.core.result import Result
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep
from workbench.widgets.base import Composite, result_trait
from workbench.widgets.variables import NotebookVariables


@dataclass(frozen=True)
class Watch:
    """How a task hears of Stop, and tells of its progress."""

    stop: threading.Event
    show: Callable[[Result], None]
    """Takes the result so far."""
    advance: Callable[[float, str], None]
    """Takes the share that is done, and a few words."""

    @classmethod
    def nobody(cls) -> Watch:
        return cls(threading.Event(), lambda result: None, lambda share, text: None)

    def before_first_run(self, runs: int) -> None:
        self.advance(0, f"Run 1 of {runs:,}")

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that tie `repeat` and its kin to a widget."""
        return {"progress": False, "stop": self.stop, "on_update": self._update}

    def _update(self, so_far: Study | Sweep) -> None:
        studies, settings = (so_far.studies, len(so_far.settings)) if isinstance(so_far, Sweep) else ([so_far], 1)
        done, planned = sum(study.runs for study in studies), settings * studies[0].planned_runs
        self.advance(done / planned, f"Run {done:,} of {planned:,}")
        self.show(so_far)


@dataclass(frozen=True)
class Task:
    work: Callable[[Watch], Result]
    code: str = ""
    """The line of Python that does the same, for results that do not carry it themselves."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Likewise the chosen values, for the comparison with a pinned result."""
    interruptible: bool = False
    """Whether Stop may break it off at any point before its first run ends, as it touches none of the user's data."""


@dataclass(frozen=True)
class Action:
    label: str
    tooltip: str
    prepare: Callable[..., Task]
    """Reads the controls, so that later edits do not reach the task."""
    takes: tuple[str, ...] = ("runs",)
    """The keywords of `prepare`: any of the bar's fields `runs`, `budget` and `steps`, and the latest `diagnosis`."""
    alone: bool = False
    """Whether it watches or patches the whole process, so that no other widget may run meanwhile.
    The buttons of these stand apart from Run."""


class Form(Composite):
    recording = result_trait()
    """The saved result that the user has asked to see; None if there is none, or once a task has started."""
    subject = traitlets.Unicode()
    """Changes when the user picks something else to run, to which the result on show does not belong."""

    edits = traitlets.Int()
    """Counts the changes to the controls."""

    actions: dict[str, Action]
    """The first is the one that the widget leads with."""
    runs_user_code = False
    """Whether runs happen in this process, where they share generators and settings with all else."""
    definition = 1
    """Counts the definitions of the user's function."""
    order_advice = "Capture order records the kernels of each run."
    """What the Order tab says of a result that holds no order."""

    def __init__(self, *children: w.Widget) -> None:
        super().__init__(*children, css="wb-form")
        self.variables = NotebookVariables()

    @property
    def controls(self) -> dict[str, w.ValueWidget]:
        return self._controls

    @controls.setter
    def controls(self, controls: dict[str, w.ValueWidget]) -> None:
        self._controls = controls
        for control in controls.values():
            control.observe(self._count_edit, "value")

    def _count_edit(self, _change: object) -> None:
        self.edits += 1

    def follow_redefinition(self) -> Any:
        """Take up a function that the user has defined again. Gives the one that it replaces, or None."""

    def starting(self) -> None:
        """Called when a task starts."""

    def defaults(self, result: Result) -> dict[str, Any]:
        """The values of the parameters that were not given, if `result` is of something that this form runs."""
        return {}

    def options(self) -> dict[str, Any]:
        """How the controls say to run it, where a result does not tell."""
        return {}

    def values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def set_values(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.controls[name].value = value  # which may replace the later controls

    def close(self) -> None:
        if self.comm is not None:
            self.variables.drop()
        super().close()

    def set_enabled(self, enabled: bool) -> None:
        for control in self.controls.values():
            control.disabled = not enabled
