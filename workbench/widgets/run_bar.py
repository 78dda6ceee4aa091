"""The buttons that start and stop a task, and its progress."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as w

from workbench.measure.loop import MAX_RUNS
from workbench.views.run_charts import duration
from workbench.widgets.base import Composite, button, row
from workbench.widgets.form import Action
from workbench.widgets.number_field import NumberField
from workbench.widgets.pacing import Pacer

_LIMITS = {
    "budget": (1, 1_000_000, "Seconds after which Investigate, Diagnose and Try fixes start no further run"),
    "steps": (1, 1_000_000_000, "Investigate ends each run after so many optimizer steps, or else printed lines"),
}


class RunBar(Composite):
    def __init__(
        self, runs: int, actions: Mapping[str, Action], start: Callable[[str], None], stop: Callable[[], None]
    ) -> None:
        taken = {name for action in actions.values() for name in action.takes}
        self.fields = {name: NumberField(name, None, *each) for name, each in _LIMITS.items() if name in taken}
        self.fields["runs"] = NumberField("runs", runs, 1, MAX_RUNS, "How often to repeat it")
        if "budget" in self.fields:
            self.fields["budget"].description = "budget, s"
        buttons = {
            name: button(each.label, each.tooltip, functools.partial(start, name)) for name, each in actions.items()
        }
        self._starters = list(buttons.values())
        self._starters[0].button_style = "primary"
        self._stop = button("Stop", "End after this run, and keep the finished ones", stop, disabled=True)
        self._progress = w.FloatProgress(max=1)
        self._status = w.Label().add_class("wb-status")
        self._working = False
        self._lock = threading.Lock()  # a late word from the worker must not overwrite "Stopping…"
        self._pacer = Pacer(on_any_thread=True)
        *limits, runs_field = self.fields.values()
        plain = [runs_field, *(buttons[name] for name, action in actions.items() if not action.alone)]
        watching = self._stop, self._progress, self._status
        if not (investigations := [buttons[name] for name, action in actions.items() if action.alone]):
            rows = [row(*plain, *watching)]
        else:
            leading, *further = investigations
            others = row(row(*plain), row(*further).add_class("wb-further")).add_class("wb-steps")
            rows = [row(leading.add_class("wb-leading"), *limits, *watching), others]
        super().__init__(*rows, css="wb-run")

    def checked(self, names: Iterable[str]) -> dict[str, Any]:
        """Give the values of those fields. A bad value in another one is in nobody's way."""
        return {name: self.fields[name].checked() for name in names if name in self.fields}

    def set_enabled(self, idle: bool) -> None:
        for control in (*self.fields.values(), *self._starters):
            control.disabled = not idle

    def begin(self) -> None:
        self._enter(True, "Preparing…", share=0)

    def advance(self, share: float, text: str) -> None:
        self._pacer.offer(functools.partial(self._show_progress, share, text))

    def _show_progress(self, share: float, text: str) -> None:
        with self._lock:
            if self._working:
                self._progress.value, self._status.value = share, text

    def stopping(self) -> None:
        with self._lock:
            if self._working:
                self._working, self._stop.disabled = False, True
                self._status.value = "Stopping after this run…"

    def end(self, seconds: float, *, stopped: bool) -> None:
        self._enter(False, f"{'Stopped after' if stopped else 'Done in'} {duration(seconds)}", None if stopped else 1)

    def given_up(self) -> None:
        self._enter(False, "Stopped, with no result", share=0)

    def fail(self) -> None:
        self._enter(False, "Failed", share=0)

    def idle(self, text: str) -> None:
        self._enter(False, text, share=0)

    def _enter(self, working: bool, text: str, share: float | None) -> None:
        self._pacer.reset()
        with self._lock:
            self._working, self._stop.disabled, self._status.value = working, not working, text
            if share is not None:
                self._progress.value = share
