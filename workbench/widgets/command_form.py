"""The controls for a program."""

from __future__ import annotations

import functools
from typing import Any

import ipywidgets as w
from markupsafe import Markup

from workbench.diagnosis.causes.result import Diagnosis
from workbench.execution.programs.command import Command
from workbench.measure.repeat import repeat
from workbench.measure.study import Study
from workbench.widgets import tasks
from workbench.widgets.base import row
from workbench.widgets.form import Action, Form, Task, Watch


class CommandForm(Form):
    order_advice = "wb.capture records the order of a program's kernels."

    def __init__(self, command: Command, reference: Any) -> None:
        name = w.HTML(Markup("<code>{}</code>").format(command.name)).add_class("wb-name")
        whole = w.HTML(Markup("<code>{}</code>").format(repr(command))).add_class("wb-command")
        super().__init__(row(name, whole))
        self._command, self._reference = command, reference
        self.controls = {}
        self.actions = {
            "investigate": Action("Investigate", tasks.INVESTIGATE, self._investigate, ("budget", "steps"), alone=True),
            "run": Action("Run", f"Repeat {command.name}", self._run),
            "diagnose": Action("Diagnose", tasks.DIAGNOSE, self._diagnose, ("budget",), alone=True),
            "fix": Action("Try fixes", tasks.TRY_FIXES, self._try_fixes, ("budget", "diagnosis"), alone=True),
            "audit": Action("Audit", tasks.AUDIT, self._audit, (), alone=True),
        }

    def _run(self, runs: int) -> Task:
        def work(watch: Watch) -> Study:
            watch.before_first_run(runs)
            return repeat(self._command, runs=runs, reference=self._reference, **watch.options)

        options = tasks.keywords(runs=runs)
        if self._reference is not None:
            options["reference"] = self.variables.name(self._reference, "reference")
        return Task(work, self._code("repeat", **options))

    def _investigate(self, budget: int | None, steps: int | None) -> Task:
        code = self._code("investigate", **tasks.keywords(steps=steps, budget=budget))
        return Task(functools.partial(tasks.find_all, self._command, budget, steps), code)

    def _diagnose(self, budget: int | None) -> Task:
        code = self._code("diagnose", **tasks.keywords(budget=budget))
        return Task(functools.partial(tasks.find_causes, self._command, budget), code)

    def _audit(self) -> Task:
        return Task(functools.partial(tasks.find_culprits, self._command), self._code("audit"))

    def _try_fixes(self, budget: int | None, diagnosis: Diagnosis | None) -> Task:
        code = self._code("try_fixes", **tasks.keywords(budget=budget))
        return Task(functools.partial(tasks.find_fixes, self._command, False, budget, diagnosis), code)

    def _code(self, verb: str, **options: str) -> str:
        """By name, since a command's repr leaves out its folders and its environment."""
        words = [self.variables.name(self._command, "program"), *(f"{name}={text}" for name, text in options.items())]
        return f"wb.{verb}({', '.join(words)})"
