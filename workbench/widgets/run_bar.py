"""The buttons that start and stop a task, and its progress."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping

import ipywidgets as w

from workbench.measure.loop import MAX_RUNS
from workbench.views.run_charts import duration
from workbench.widgets.base import Composite, button, row
from workbench.widgets.form import Action
from workbench.widgets.number_field import NumberField


class RunBar(Composite):
    def __init__(
        self, runs: int, actions: Mapping[str, Action], start: Callable[[str], None], stop: Callable[[], None]
    ) -> None:
        self.runs = NumberField("runs", runs, 1, MAX_RUNS, "How often to repeat it")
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
        plain = [buttons[name] for name, action in actions.items() if not action.alone]
        rows = [row(self.runs, *plain, self._stop, self._progress, self._status)]
        if further := [buttons[name] for name, action in actions.items() if action.alone]:
            rows.append(row(w.Label("investigate"), *further).add_class("wb-further"))
        super().__init__(*rows, css="wb-run")

    def set_enabled(self, idle: bool) -> None:
        for control in (self.runs, *self._starters):
            control.disabled = not idle

    def begin(self) -> None:
        self._enter(True, "Preparing…", share=0)

    def advance(self, share: float, text: str) -> None:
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
        with self._lock:
            self._working, self._stop.disabled, self._status.value = working, not working, text
            if share is not None:
                self._progress.value = share
