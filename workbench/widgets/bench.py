"""The live widget."""

from __future__ import annotations

import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ipywidgets as w
import traitlets
from plotly.graph_objects import Figure

from workbench.core.errors import WorkbenchError, require_choice, require_integer
from workbench.core.phrases import listed
from workbench.core.result import Result
from workbench.execution.targets.function import Restoring
from workbench.measure.loop import MAX_RUNS
from workbench.views import report
from workbench.views.page import Page, page_of
from workbench.widgets.base import Composite, button, result_trait, row, set_visible
from workbench.widgets.cells import ShowingCells, noticing_cells
from workbench.widgets.comparison import Compared, comparison
from workbench.widgets.form import Action, Task, Watch
from workbench.widgets.forms import form_for
from workbench.widgets.history import History, Making
from workbench.widgets.interference import after_a_cell_ran
from workbench.widgets.messages import Notice
from workbench.widgets.pacing import Pacer
from workbench.widgets.printed import Printed
from workbench.widgets.redefinition import GivenValues
from workbench.widgets.result_view import ResultView
from workbench.widgets.run_bar import RunBar
from workbench.widgets.set_aside import SetAside
from workbench.widgets.task_thread import AnotherIsRunning, TaskThread
from workbench.widgets.toolbar import Toolbar

_CLOSE_SECONDS = 1.0
_COMPANY = "Another widget ran at the same time, which affects times and may affect orders."
_EDITED = "Edited since this result"
_REDEFINED = "The function was redefined, and the widget now runs the new definition."
_REASSIGNED = "The notebook has reassigned {}, and this widget still has the old value. Run the widget's cell again."
_NOTHING_TO_COMPARE = '<p class="wb-waiting">The pinned result is compared with the next one, once that has ended.</p>'


class Workbench(Composite):
    """Investigate your own function or program, or repeat it or a catalogue algorithm and watch what changes.

    Parameters
    ----------
    fn
        Your function, a `Kernel`, a `Command`, or the name of an algorithm. By default, the first of the catalogue.
    args, kwargs, restore, reference
        As for `repeat`. For an algorithm, `reference=True` adds the error against a precise answer.
    over
        Keywords and their values. Each gets a dropdown, and Sweep runs all their combinations.
    **params
        An algorithm's first parameters, and `device`. For your function, the `batch_axis` of `invariance`.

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
        self._form = form_for(fn, args, kwargs, over, restore, reference, params)
        self.error: BaseException | None = None
        self._worker = TaskThread()
        self._history, self._cells = History(), ShowingCells(self.stop)
        self._given = GivenValues(fn, [args, *args, kwargs, *(kwargs or {}).values(), reference])
        self._snapshots = Pacer()
        self._controls_of_result: Mapping[str, Any] = {}
        self._lock = threading.RLock()  # a task draws and sets the controls, as do the next click and `close`
        self._bar = RunBar(runs, self._form.actions, self.run, self.stop)
        self._notice, self._set_aside, self._printed = Notice(), SetAside(self._bring_back), Printed()
        self._comparison = w.HTML().add_class("wb-comparison")
        self._view = self._new_view()
        self._pinned_view: ResultView | None = None
        self._columns = row(self._view, css="wb-columns")
        self._pin = button("Pin", "Keep this result in sight, and compare the next with it", self.pin, disabled=True)
        self._unpin = button("Unpin", "Drop the pinned result", self.unpin, disabled=True)
        self._toolbar = Toolbar(self._pin, self._unpin, pages=self._report_on)
        news = self._set_aside, self._notice, self._printed
        super().__init__(self._form, self._bar, *news, self._comparison, self._columns, self._toolbar, css="wb-bench")
        self._view_count = 0  # asks the browser to count this widget's views
        self._form.observe(self._show_recording, ["recording", "subject"])
        self._form.observe(self._show_edits, "edits")
        self._form.observe(self._drop_the_error, "edits")
        for field in self._bar.fields.values():
            field.observe(self._drop_the_error, "value")
        self._show_recording()
        self._show_result()

    @property
    def controls(self) -> dict[str, w.ValueWidget]:
        """The input widgets by name. Setting one's `.value` is the same as editing it."""
        own = self._form.controls  # a keyword of the user's may be named `steps` too
        return own | {name: field for name, field in self._bar.fields.items() if name == "runs" or name not in own}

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
                self._catch_up_with_the_notebook()
                task = chosen.prepare(**self._given_to(chosen))
                self._worker.reserve(alone=chosen.alone or self._form.runs_user_code)
            except WorkbenchError as error:
                self.error = error
                self._notice.clear()
                self._notice.message.fail(error)
                if isinstance(error, AnotherIsRunning):
                    self._notice.offer("Stop the other widget", self._stop_the_others)
                return
            self.error = None
            self._form.starting()
            self._bar.begin()
            self._update_controls()
            form = self._form
            making = Making(action, task.code, form.values(), task.parameters, form.options(), form.definition)
            self._worker.start(functools.partial(self._work, task, making), then=self._update_controls)

    def stop(self) -> None:
        """End the task after the run that is under way. The finished runs are kept."""
        if self.running:
            self._bar.stopping()
            self._worker.request_stop()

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
        """Keep the finished result in sight, and compare the next with it."""
        self.pinned = self.result

    def unpin(self) -> None:
        self.pinned = None

    def close(self) -> None:
        """Stop the task and remove the widget. `result` stays."""
        if self.comm is not None:
            self.stop()
            self._worker.wait(_CLOSE_SECONDS)
            self._cells.forget()
            self._history.clear()
            with self._lock:  # a task that is still drawing would go on to make widgets that nothing closes
                super().close()

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> dict[str, Any]:
        """A reloaded page asks for the whole state. It has no view yet, and the old page's were never counted off."""
        state: dict[str, Any] = super().get_state(key, drop_defaults)
        return state | {"_view_count": 0} if key is None else state

    def _ipython_display_(self) -> None:
        self._cells.add_the_running_cell()
        super()._ipython_display_()

    def _catch_up_with_the_notebook(self) -> None:
        remarks = []
        if (replaced := self._form.follow_redefinition()) is not None:
            self._given.forget(replaced)
            remarks.append(_REDEFINED)
        if names := self._given.reassigned():
            remarks.append(_REASSIGNED.format(listed([f"`{name}`" for name in names])))
        self._notice.clear()
        if remarks:
            self._notice.message.say(" ".join(remarks))

    def _given_to(self, action: Action) -> dict[str, Any]:
        given = self._bar.checked(action.takes)
        if "diagnosis" in action.takes:
            given["diagnosis"] = self._history.diagnosis_at((self._form.values(), self._form.definition))
        return given

    def _work(self, task: Task, making: Making) -> None:
        started, earlier = time.perf_counter(), self.result
        try:
            with noticing_cells() as cell_started:
                result = self._perform(task)
            if cell_started.is_set() and self._form.runs_user_code:
                result = after_a_cell_ran(result)
            self._history.add(result, making)
            self.result = result
        except BaseException as error:  # on this thread, even SystemExit would vanish unseen
            if isinstance(error, KeyboardInterrupt) and self._worker.stop.is_set():
                self.error = WorkbenchError("The task was stopped before it had a result. Run it again.")
                self._bar.given_up()
                self._show_result()
            else:
                self._fail(error, earlier)
            return
        self._bar.end(time.perf_counter() - started, stopped=self._worker.stop.is_set())
        if self._worker.had_company:
            self._notice.message.say(_COMPANY)

    def _perform(self, task: Task) -> Result:
        def advance(share: float, text: str) -> None:
            self._worker.allow_interrupt(False)
            self._bar.advance(share, text)
            self._snapshots.flush()

        def show(snapshot: Result) -> None:
            self._snapshots.offer(functools.partial(self._show_snapshot, snapshot))

        with self._printed.from_this_thread():
            try:
                self._worker.allow_interrupt(task.interruptible)
                return task.work(Watch(self._worker.stop, show, advance))
            finally:
                self._worker.allow_interrupt(False)
                self._snapshots.reset()

    def _stop_the_others(self) -> None:
        TaskThread.stop_all()
        self._notice.clear()
        self._notice.message.say("The other widget stops after its current run. Then press the button again.")

    def _fail(self, error: BaseException, earlier: Result | None) -> None:
        self.error, partial = error, getattr(error, "partial_result", None)
        partial = partial if isinstance(partial, Result) else None
        afterword = "The last result stays below." if earlier is not None else ""
        if partial is not None:
            afterword += " The runs that finished are in `wb.last_partial()`."
            afterword += f" {partial.summary}" if earlier is not None else ""
        self._notice.message.fail(error, afterword.strip())
        self._bar.fail()
        self.result = earlier if earlier is not None else partial
        self._show_result()

    def _show_snapshot(self, snapshot: Result) -> None:
        """Runs on the worker between two runs, so that drawing is never part of a run's time."""
        with self._lock:
            if not self._worker.stop.is_set():
                self._comparison.value = _NOTHING_TO_COMPARE
                self._view.show(snapshot, live=True)

    def _show_recording(self, _change: object = None) -> None:
        if self.running:
            return
        self.result = self._form.recording
        self._controls_of_result = self._form.values()
        self._notice.clear()
        self._show_edits()

    def _show_edits(self, _change: object = None) -> None:
        if not self.running:
            self._bar.idle(_EDITED if self._is_outdated else "")
            self._view.fade(self._is_outdated)

    def _drop_the_error(self, _change: object) -> None:
        """It was about the values before the edit."""
        if self.error is not None and not self.running:
            self._notice.clear()
            self._show_edits()

    @property
    def _is_outdated(self) -> bool:
        if self.result is None or self.running:
            return False
        if self.result in self._history and self._history.making(self.result).definition != self._form.definition:
            return True
        return self._controls_of_result != self._form.values()

    def _bring_back(self, result: Result) -> None:
        if not self.running:
            self._form.set_values(self._history.making(result).controls)
            self._form.starting()
            self._notice.clear()
            self.result = result
            self._show_edits()

    def _new_view(self) -> ResultView:
        def code_of(result: Result) -> str:
            return self._form.variables.explained(self._history.making(result).code or getattr(result, "code", ""))

        first = next(iter(self._form.actions.values()))
        return ResultView(code_of, order_advice=self._form.order_advice, first_button=first.label)

    def _compared_with_the_pin(self, result: Result | None) -> Page | None:
        if self.pinned is None or result is None or result is self.pinned:
            return None
        sides = ((each, self._history.making(each)) for each in (self.pinned, result))
        return comparison(*(Compared(each, making, self._form.defaults(each)) for each, making in sides))

    def _show_comparison(self) -> None:
        page = self._compared_with_the_pin(self.result)
        self._comparison.value = _NOTHING_TO_COMPARE if page is None else report.card(page)
        set_visible(self._comparison, self.pinned is not None)

    def _report_on(self, result: Result) -> list[Page]:
        pages = [
            page_of(each) for each in self._history.about_the_same(result) if each is result or each is not self.pinned
        ]
        if (compared := self._compared_with_the_pin(result)) is None:
            return pages
        pinned = page_of(self.pinned)
        return [compared, *pages, dataclasses.replace(pinned, title=f"Pinned: {pinned.title}", explains=False)]

    @traitlets.observe("result")
    def _take_result(self, _change: object) -> None:
        self._controls_of_result = self._form.values()
        self._show_result()

    def _show_result(self) -> None:
        with self._lock:
            if self.comm is not None:
                self._view.show(self.result)
                self._show_comparison()
                self._update_controls()

    @traitlets.observe("pinned")
    def _show_pinned(self, change: Any) -> None:
        self._history.keep_unpinned(change.old)
        old, self._pinned_view = self._pinned_view, None
        if old is not None:
            self._columns.children = [self._view]
            old.close()
        if self.pinned is not None:
            self._pinned_view = view = self._new_view().add_class("wb-pinned")
            view.follow(self._view)
            view.show(self.pinned)
            self._columns.children = [view, self._view]
        self._show_comparison()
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
            self._view.fade(self._is_outdated)
            aside = [each for each in self._history.kept if idle and each not in (self.result, self.pinned)]
            self._set_aside.offer({each: self._form.actions[self._history.making(each).action].label for each in aside})
            self._toolbar.offer(self.result if idle else None)
            self._pin.disabled = self.result is None or self.result is self.pinned or not idle
            self._unpin.disabled = self.pinned is None

    def _still(self) -> tuple[str, list[Figure]]:
        return self._view._still()

    def __repr__(self) -> str:
        return f"<Workbench: {'running' if self.running else self.result or 'nothing has run yet'}>"
