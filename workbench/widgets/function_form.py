"""The controls for the user's own function."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import ipywidgets as w
from markupsafe import Markup

from workbench.core.errors import require_integer
from workbench.core.privacy import plain
from workbench.measure import Study, sweep
from workbench.measure.loop import Plan, measure
from workbench.measure.repeat import job_for, shown_options
from workbench.measure.sweep import shown_values, swept_values
from workbench.targets.function import Function, Restoring, with_restoring
from workbench.traces import limits
from workbench.widgets import tasks
from workbench.widgets.base import row
from workbench.widgets.form import Action, Form, Task, Watch


class FunctionForm(Form):
    def __init__(
        self, call: Function, over: Mapping[str, Iterable[Any]] | None, restore: Restoring, reference: Any
    ) -> None:
        self._call, self._reference = call, reference
        self._over = {} if over is None else swept_values(over, call.kwargs)
        # A dropdown compares its values, which arrays and other objects of the user's may not allow.
        self._choices = {
            name: w.Dropdown(description=name, options=[(str(plain(value)), at) for at, value in enumerate(values)])
            for name, values in self._over.items()
        }
        with_restoring(call, restore)  # refuses a bad value now
        self._when_checked = restore or True
        label = "restore all state" if restore == "all" else "fresh copies of the arguments"
        self._restore = w.Checkbox(bool(restore), description=label, indent=False)
        self.controls = {"restore": self._restore} | self._choices
        name = w.HTML(Markup("<code>{}</code>").format(call.name)).add_class("wb-name")
        super().__init__(row(name, *self._choices.values(), self._restore))
        self.actions = {"run": Action("Run", f"Repeat {call.name} with these values", self._run)}
        if self._over:
            self.actions["sweep"] = Action("Sweep", f"Run every combination of {', '.join(self._over)}", self._sweep)
        self.actions["capture"] = Action(
            "Capture order", "Record which kernels each run launches, with CUPTI", self._capture, alone=True
        )
        self.actions["diagnose"] = Action(
            "Diagnose", "Name the cause by experiments, which choose their own runs", self._diagnose, alone=True
        )

    @property
    def _restoring(self) -> Restoring:
        return self._restore.value and self._when_checked

    def _setting(self) -> dict[str, Any]:
        return {name: self._over[name][dropdown.value] for name, dropdown in self._choices.items()}

    def _chosen_call(self) -> Function:
        return self._call.with_keywords(self._setting())

    def _run(self, runs: int) -> Task:
        call, restore = self._chosen_call(), self._restoring
        options = shown_options(Plan(runs=runs), restore, self._reference)
        if self._over and callable(self._reference):
            arguments = ["*args"] * bool(self._call.args) + ["**kwargs"] * bool(self._call.kwargs)
            options["reference"] = f"reference({', '.join(arguments)})"
        code = self._code("repeat", **options)

        def work(watch: Watch) -> Study:
            plan = Plan(runs=runs, **watch.options)
            # As in a sweep, a reference function does not get the keywords of `over`.
            right = job_for(self._call, plan, restore, self._reference).reference
            return measure(dataclasses.replace(job_for(call, plan, restore, None), code=code, reference=right), plan)

        return Task(work)

    def _sweep(self, runs: int) -> Task:
        call = self._call
        options = {"kwargs": call.kwargs, "runs": runs, "restore": self._restoring, "reference": self._reference}
        return Task(lambda watch: sweep(call.fn, call.args, over=self._over, **options, **watch.options))

    def _capture(self, runs: int) -> Task:
        runs = require_integer("runs", runs, 2, limits.MAX_RUNS)
        work = functools.partial(tasks.capture_order, self._chosen_call(), runs, self._restoring)
        return Task(work, f"wb.compare_traces({self._code('capture', runs=str(runs))})")

    def _diagnose(self, _runs: int) -> Task:
        return Task(functools.partial(tasks.find_causes, self._chosen_call()), self._code("diagnose"))

    def _code(self, verb: str, **options: str) -> str:
        """The chosen values are written out, or looked up in `over` where they have no literal."""
        if not self._over:
            return self._call.code(verb, **options)
        keywords = ["**kwargs"] * bool(self._call.kwargs)
        for name, value in self._setting().items():
            has_literal = shown_values({name: [value]}) != "over"
            text = repr(value) if has_literal else f"over[{name!r}][{self._choices[name].value}]"
            keywords.append(f"{name!r}: {text}")
        return Function(self._call.fn, self._call.args, {}).code(verb, kwargs=f"{{{', '.join(keywords)}}}", **options)
