"""What can be done with a finished result: take it into Python, save it, export it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path

import ipywidgets as w
from IPython import get_ipython

from workbench.core.errors import WorkbenchError
from workbench.core.files import as_path
from workbench.core.result import Result
from workbench.execution.targets.expressions import unused_name
from workbench.views.investigation import write_investigation
from workbench.views.page import Page
from workbench.widgets.base import Composite, button, row
from workbench.widgets.messages import Message


class Toolbar(Composite):
    def __init__(self, *first: w.Widget, pages: Callable[[Result], list[Page]]) -> None:
        """`pages` gives the report on a result."""
        self._pages = pages
        self._result: Result | None = None
        self.file_name = w.Text("result", placeholder="file name", tooltip="File name").add_class("wb-medium")
        self.message = Message()
        self.file_name.observe(lambda _: self.message.clear(), "value")
        self.buttons = {
            "take": button("To Python", "Put this result in a new variable", lambda: self._do(self._take)),
            "save": button("Save", "Write a .wb file for wb.load", lambda: self._do(self._save)),
            "export": button(
                "Export",
                "Write an HTML report of all that was found at this setting, and of the pin",
                lambda: self._do(self._export),
            ),
        }
        take, save, export = self.buttons.values()
        files = row(self.file_name, save, export).add_class("wb-right")
        super().__init__(row(*first, take, files), self.message, css="wb-toolbar")
        self.offer(None)

    def offer(self, result: Result | None) -> None:
        self._result = result
        self.message.clear()
        for control in self.buttons.values():
            control.disabled = result is None

    def _do(self, action: Callable[[Result], str]) -> None:
        if self._result is not None:
            self.message.say("Working…")
            try:
                self.message.say(action(self._result))
            except Exception as error:
                self.message.fail(error)

    def _take(self, result: Result) -> str:
        if (shell := get_ipython()) is None:
            raise WorkbenchError("There is no notebook to put a variable in. Read the widget's `.result`.")
        name = unused_name(result.kind)
        shell.push({name: result})
        return f"The variable `{name}` now holds this result."

    def _save(self, result: Result) -> str:
        path = str(result.save(self._unused_path(".wb")))
        return f"Saved. Open it with `wb.load({path!r})`."

    def _export(self, result: Result) -> str:
        pages = self._pages(result)
        path = write_investigation(pages, self._unused_path(".html"))
        return f"Wrote the report `{path}`" + (f", with {len(pages)} parts." if len(pages) > 1 else ".")

    def _unused_path(self, suffix: str) -> Path:
        """A click never replaces a file: a name that is taken gets a number."""
        stem = self.file_name.value.strip().removesuffix(".wb").removesuffix(".html")
        if not stem or stem.endswith("/"):
            raise WorkbenchError(f"{self.file_name.value!r} is not a file name. Type one, such as result.")
        endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        return next(path for ending in endings if not (path := as_path(f"{stem}{ending}{suffix}")).exists())
