"""The controls for a program."""

from __future__ import annotations

from typing import Any

import ipywidgets as w
from markupsafe import Markup

from workbench.measure import repeat
from workbench.targets import Command
from workbench.widgets.base import row
from workbench.widgets.form import Action, Form, Task


class CommandForm(Form):
    def __init__(self, command: Command, reference: Any) -> None:
        name = w.HTML(Markup("<code>{}</code>").format(command.name)).add_class("wb-name")
        whole = w.HTML(Markup("<code>{}</code>").format(repr(command))).add_class("wb-command")
        super().__init__(row(name, whole))

        def run(runs: int) -> Task:
            return Task(lambda watch: repeat(command, runs=runs, reference=reference, **watch.options))

        self.controls, self.actions = {}, {"run": Action("Run", f"Repeat {command.name}", run)}
