"""The controls for the user's own function."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as w
from markupsafe import Markup

from workbench.core.errors import require_integer
from workbench.core.privacy import plain
from workbench.core.result import Result
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.invariance.batch import BatchAxis
from workbench.execution.monitor import Monitor
from workbench.execution.targets.function import Function, Restoring, SelfRestoring, with_restoring
from workbench.execution.targets.kernel_call import KernelCall
from workbench.formats.traces import limits
from workbench.measure.loop import Plan, measure
from workbench.measure.repeat import job_for, shown_options
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep, combinations, sweep, swept_values
from workbench.widgets import tasks
from workbench.widgets.base import row
from workbench.widgets.form import Action, Form, Task, Watch
from workbench.widgets.redefinition import Definition


class FunctionForm(Form):
    runs_user_code = True

    def __init__(
        self,
        call: Function,
        over: Mapping[str, Iterable[Any]] | None,
        restore: Restoring,
        reference: Any,
        batch_axis: BatchAxis = 0,
    ) -> None:
        self._reference, self._batch_axis = reference, batch_axis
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
        self._name = w.HTML().add_class("wb-name")
        super().__init__(row(self._name, *self._choices.values(), self._restore))
        self._take(call)
        self.actions = {
            "investigate": Action("Investigate", tasks.INVESTIGATE, self._investigate, ("budget",), alone=True),
            "run": Action("Run", f"Repeat {call.name} with these values", self._run),
        }
        if self._over:
            self.actions["sweep"] = Action("Sweep", f"Run every combination of {', '.join(self._over)}", self._sweep)
        self.actions["diagnose"] = Action("Diagnose", tasks.DIAGNOSE, self._diagnose, ("budget",), alone=True)
        self.actions["fix"] = Action("Try fixes", tasks.TRY_FIXES, self._try_fixes, ("budget", "diagnosis"), alone=True)
        self.actions["audit"] = Action("Audit", tasks.AUDIT, self._audit, (), alone=True)
        if call.args and not isinstance(call, KernelCall):  # else there is no batch to resize
            self.actions["invariance"] = Action("Invariance", tasks.INVARIANCE, self._invariance, (), alone=True)
        self.actions["capture"] = Action(
            "Capture order", "Record which kernels each run launches, with CUPTI", self._capture, alone=True
        )

    def follow_redefinition(self) -> Any:
        if (newer := self._definition.newer()) is None:
            return None
        old = self._call
        self._take(Function(newer, old.args, old.kwargs))
        self.definition += 1
        return old.fn

    def _take(self, call: Function) -> None:
        self._call, self._definition = call, Definition(call)
        self._name.value = Markup("<code>{}</code>").format(call.name)

    def defaults(self, result: Result) -> dict[str, Any]:
        if getattr(result, "title", None) != self._call.name:
            return {}
        try:
            parameters = list(inspect.signature(self._call.fn).parameters.values())
        except (TypeError, ValueError):  # a compiled function may not tell
            return {}
        given = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][: len(self._call.args)]
        left = (each for each in parameters[len(given) :] if each.default is not each.empty)
        return {each.name: plain(each.default) for each in left}

    def options(self) -> dict[str, Any]:
        return {"restore": self._restoring, "definition": self.definition}

    @property
    def _restoring(self) -> Restoring:
        return self._restore.value and self._when_checked

    def _setting(self) -> dict[str, Any]:
        return {name: self._over[name][dropdown.value] for name, dropdown in self._choices.items()}

    def _chosen_call(self) -> Function:
        return self._call.with_keywords(self._setting())

    def _run(self, runs: int) -> Task:
        call, restore = self._named(self._chosen_call()), self._restoring
        reference = None if self._reference is None else self.variables.name(self._reference, "reference")
        options = shown_options(Plan(runs=runs), restore, self._reference)
        if self._over and callable(self._reference) and not call.restores_arguments:
            options["reference"] = f"lambda *a, {', '.join(self._over)}, **k: {reference}(*a, **k)"
        code = call.code("repeat", **options)

        def work(watch: Watch) -> Study:
            plan = Plan(runs=runs, monitor=Monitor(**watch.options))
            if callable(self._reference):
                watch.advance(0, "Computing the reference…")
            # As in a sweep, a reference function does not get the keywords of `over`.
            right = job_for(self._call, plan, restore, self._reference).reference
            if callable(self._reference) and watch.stop.is_set():
                raise KeyboardInterrupt
            watch.before_first_run(runs)
            return measure(dataclasses.replace(job_for(call, plan, restore, None), code=code, reference=right), plan)

        return Task(work)

    def _sweep(self, runs: int) -> Task:
        call = self._named(self._call)
        self.variables.name(self._over, "over")
        self.variables.name(self._reference, "reference")
        options = {"kwargs": call.kwargs, "runs": runs, "restore": self._restoring, "reference": self._reference}

        def work(watch: Watch) -> Sweep:
            watch.before_first_run(runs * len(combinations(self._over)))
            return sweep(call.fn, call.args, over=self._over, **options, **watch.options)

        return Task(work)

    def _capture(self, runs: int) -> Task:
        runs = require_integer("runs", runs, 2, limits.MAX_RUNS)
        call = self._chosen_call()
        work = functools.partial(tasks.capture_order, call, runs, self._restoring)
        if self._restoring:  # which `capture` has no option for
            return self._task(work, self.variables.name(lambda: work(Watch.nobody()), "capture_order") + "()")
        return self._task(work, f"wb.compare_traces({self._named(call).code('capture', runs=str(runs))})")

    def _investigate(self, budget: int | None) -> Task:
        """It never restores, since a fix must work on the function as it is called."""
        call = self._named(self._chosen_call())
        code = call.code("investigate", **tasks.keywords(budget=budget))
        return self._task(functools.partial(tasks.find_all, call, budget, None), code)

    def _diagnose(self, budget: int | None) -> Task:
        call = self._chosen_call()
        if self._restoring and not isinstance(call, KernelCall):  # whose runs always start afresh
            call = SelfRestoring(call.fn, call.args, call.kwargs, self._restoring)
            name = self.variables.name(call, f"{call.identifier}_restored")
            code = f"wb.diagnose({name})" if budget is None else f"wb.diagnose({name}, budget={budget})"
        else:
            code = self._named(call).code("diagnose", **tasks.keywords(budget=budget))
        return self._task(functools.partial(tasks.find_causes, call, budget), code)

    def _try_fixes(self, budget: int | None, diagnosis: Diagnosis | None) -> Task:
        call, restore = self._named(self._chosen_call()), self._restoring
        code = call.code("try_fixes", **({"restore": '"all"'} if restore else {}), **tasks.keywords(budget=budget))
        return self._task(functools.partial(tasks.find_fixes, call, restore, budget, diagnosis), code)

    def _audit(self) -> Task:
        call = self._named(self._chosen_call())
        return self._task(functools.partial(tasks.find_culprits, call), call.code("audit"))

    def _invariance(self) -> Task:
        call = self._named(self._chosen_call())
        options = {} if self._batch_axis == 0 else {"batch_axis": repr(self._batch_axis)}
        work = functools.partial(tasks.check_invariance, call, self._batch_axis)
        return self._task(work, call.code("invariance", **options))

    def _task(self, work: Callable[[Watch], Result], code: str) -> Task:
        return Task(work, code, {name: plain(value) for name, value in self._chosen_call().kwargs.items()})

    def _named(self, call: Function) -> Function:
        """`call`, once the notebook has a name for each part of its line of code."""
        self.variables.name(call.fn, call.identifier)
        self.variables.name(tuple(call.args), "args")
        self.variables.name(call.kwargs, "kwargs")
        return call
