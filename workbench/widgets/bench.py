"""The live widget."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import ipywidgets as w
import traitlets
from plotly.graph_objects import Figure

from workbench.core.errors import WorkbenchError, brief, require_choice, require_integer
from workbench.core.result import Result
from workbench.measure.loop import MAX_RUNS
from workbench.targets import Command, as_function, as_target
from workbench.targets.function import Restoring
from workbench.widgets.base import Composite, button, result_trait, row
from workbench.widgets.catalogue_form import CatalogueForm
from workbench.widgets.command_form import CommandForm
from workbench.widgets.form import Form, Task, Watch
from workbench.widgets.function_form import FunctionForm
from workbench.widgets.messages import Message
from workbench.widgets.result_view import ResultView
from workbench.widgets.run_bar import RunBar
from workbench.widgets.task_thread import TaskThread
from workbench.widgets.toolbar import Toolbar

_CLOSE_SECONDS = 1.0
_COMPANY = "Another widget ran at the same time, which affects times and may affect orders."
_STILL = "<p><i>When this notebook runs, a live widget stands here{}.</i></p>"


class Workbench(Composite):
    """Repeat a catalogue algorithm or your own function, and watch what changes.

    Parameters
    ----------
    fn
        Your function, a `Command`, or the name of an algorithm. By default, the first of the catalogue.
    args, kwargs, restore, reference
        As for `repeat`. For an algorithm, `reference=True` adds the error against a precise answer.
    over
        Keywords and their values. Each gets a dropdown, and Sweep runs all their combinations.
    **params
        An algorithm's first parameters, and `device`.

    Attributes
    ----------
    result, pinned
        The latest finished result and the one pinned beside it, or None.
    error
        The exception that ended the latest task, or None.

    Examples
    --------
    >>> bench = Workbench("atomic_sum", block=64, device="cpu", runs=20)
    >>> bench.run()
    >>> bench.wait().runs
    20
    """

    result = result_trait()
    pinned = result_trait()

    def __init__(
        self,
        fn: Callable[..., Any] | str | None = None,
        args: Sequence[Any] = (),
        *,
        kwargs: Mapping[str, Any] | None = None,
        over: Mapping[str, Iterable[Any]] | None = None,
        runs: int = 100,
        restore: Restoring = False,
        reference: Any = None,
        **params: Any,
    ) -> None:
        runs = require_integer("runs", runs, 1, MAX_RUNS)
        self._form = _form_for(fn, args, kwargs, over, restore, reference, params)
        self.error: BaseException | None = None
        self._worker = TaskThread()
        self._codes: WeakKeyDictionary[Result, str] = WeakKeyDictionary()
        self._lock = threading.RLock()  # a task's end and the next click both set the controls
        self._bar = RunBar(runs, self._form.actions, self.run, self.stop)
        self._message = Message()
        self._view = ResultView(self._codes)
        self._pinned_view: ResultView | None = None
        self._columns = row(self._view, css="wb-columns")
        self._pin = button("Pin", "Keep this result in sight, beside the next", self.pin, disabled=True)
        self._unpin = button("Unpin", "Drop the pinned result", self.unpin, disabled=True)
        self._toolbar = Toolbar(self._pin, self._unpin)
        super().__init__(self._form, self._bar, self._message, self._columns, self._toolbar, css="wb-bench")
        self._view_count = 0  # asks the browser to count this widget's views
        self._form.observe(self._show_recording, "recording")
        self._show_recording()

    @property
    def controls(self) -> dict[str, w.ValueWidget]:
        """The input widgets by name. Setting one's `.value` is the same as editing it."""
        return self._form.controls | {"runs": self._bar.runs}

    @property
    def running(self) -> bool:
        return self._worker.busy

    def run(self, action: str = "run") -> None:
        """Press Run, or the button named `action`, and return at once. Errors appear in the widget.

        Like the button, it does nothing while a task is running.
        """
        chosen = self._form.actions[require_choice("action", action, list(self._form.actions))]
        if self.comm is None:
            raise WorkbenchError("This widget is closed. Make a new one.")
        with self._lock:
            if self.running:  # the second half of a double click
                return
            try:
                task = chosen.prepare(self._bar.runs.checked())
                self._worker.reserve(alone=chosen.alone)
            except WorkbenchError as error:
                self.error = error
                self._message.fail(error)
                return
            self.error = None
            self._message.clear()
            self._form.starting()
            self._bar.begin()
            self._update_controls()
            self._worker.start(functools.partial(self._work, task), then=self._update_controls)

    def stop(self) -> None:
        """End the task after the run that is under way. The finished runs are kept."""
        if self.running:
            self._worker.stop.set()
            self._bar.stopping()

    def wait(self, timeout: float | None = None) -> Any:
        """Wait for the task to end and return `result`. Raises the error that ended it, if one did."""
        try:
            if not self._worker.wait(timeout):
                raise WorkbenchError(f"The widget is still running after timeout={timeout} s. Wait longer, or stop it.")
        except KeyboardInterrupt:
            self.stop()
            raise
        if self.error is not None:
            raise self.error
        return self.result

    def pin(self) -> None:
        """Keep the finished result in sight, to the left of the next."""
        self.pinned = self.result

    def unpin(self) -> None:
        self.pinned = None

    def close(self) -> None:
        """Stop the task and remove the widget. `result` stays."""
        if self.comm is not None:
            self.stop()
            self._worker.wait(_CLOSE_SECONDS)
            super().close()

    def _work(self, task: Task) -> None:
        started, earlier = time.perf_counter(), self.result
        try:
            result = task.work(Watch(self._worker.stop, self._show_snapshot, self._bar.advance))
            self._codes[result] = task.code
            self.result = result
        except BaseException as error:  # on this thread, even SystemExit would vanish unseen
            self._fail(error, earlier)
            return
        self._bar.end(time.perf_counter() - started, stopped=self._worker.stop.is_set())
        if self._worker.had_company:
            self._message.say(_COMPANY)

    def _fail(self, error: BaseException, earlier: Result | None) -> None:
        self.error, partial = error, getattr(error, "partial_result", None)
        partial = partial if isinstance(partial, Result) else None
        afterword = "The last result stays below." if earlier is not None else ""
        if partial is not None:
            afterword += " The runs that finished are in `wb.last_partial()`."
        self._message.fail(error, afterword.strip())
        self._bar.fail()
        self.result = earlier if earlier is not None else partial
        self._show_result()

    def _show_snapshot(self, snapshot: Result) -> None:
        """Runs on the worker between two runs, so that drawing is never part of a run's time."""
        if not self._worker.stop.is_set():
            self._view.show(snapshot, live=True)

    def _show_recording(self, _change: object = None) -> None:
        if not self.running:
            self.result = self._form.recording
            self._bar.idle()

    @traitlets.observe("result")
    def _show_result(self, _change: object = None) -> None:
        if self.comm is not None:
            self._view.show(self.result)
            self._update_controls()

    @traitlets.observe("pinned")
    def _show_pinned(self, _change: object) -> None:
        old, self._pinned_view = self._pinned_view, None
        if self.pinned is not None:
            self._pinned_view = view = ResultView(self._codes).add_class("wb-pinned")
            view.follow(self._view)
            view.show(self.pinned)
        self._columns.children = [view for view in (self._pinned_view, self._view) if view is not None]
        if old is not None:
            old.close()
        self._update_controls()

    @traitlets.observe("_view_count")
    def _stop_when_unseen(self, change: Any) -> None:
        """Running the cell again removes the widget, and with it the only Stop button."""
        if change.old and not change.new:
            self.stop()

    def _update_controls(self) -> None:
        with self._lock:
            idle = not self.running
            self._form.set_enabled(idle)
            self._bar.set_enabled(idle)
            self._toolbar.offer(self.result if idle else None)
            self._pin.disabled = self.result is None or self.result is self.pinned or not idle
            self._unpin.disabled = self.pinned is None

    def _still(self) -> tuple[str, list[Figure]]:
        card, figures = self._view._still()
        return _STILL.format(". It opened with this result" if card else "") + card, figures

    def __repr__(self) -> str:
        return f"<Workbench: {'running' if self.running else self.result or 'nothing has run yet'}>"


def _form_for(
    fn: Any, args: Any, kwargs: Any, over: Any, restore: Restoring, reference: Any, params: dict[str, Any]
) -> Form:
    if fn is not None and not isinstance(fn, str):
        if params:
            raise WorkbenchError(
                f"Workbench has no option {brief(min(params))}. Pass your function's keywords in kwargs= or over=."
            )
        target = as_target(fn, args, kwargs)
        if isinstance(target, Command) and over is None and not restore:
            return CommandForm(target, reference)
        return FunctionForm(as_function(target, "over= or restore="), over, restore, reference)
    if not (isinstance(args, tuple | list) and not args) or kwargs or restore or not isinstance(reference, bool | None):
        raise WorkbenchError(
            "args, kwargs, restore and a reference other than True are for your own function. "
            "Give an algorithm's parameters as keywords, as in Workbench('atomic_sum', block=64)."
        )
    return CatalogueForm(fn, over, bool(reference), params)
