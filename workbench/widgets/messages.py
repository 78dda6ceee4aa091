"""A line in a widget for news and errors."""

from __future__ import annotations

import traceback
from collections.abc import Callable

import ipywidgets as w
from markupsafe import Markup

from workbench.core.cuda.cuda_source import CompileError
from workbench.core.errors import WorkbenchError, error_text
from workbench.core.privacy import scrub
from workbench.core.usercode import UserCode
from workbench.views.page import Code, Text
from workbench.views.report import fragment
from workbench.widgets.base import Composite, button, row, set_visible

_LONGEST = 2000


class Message(w.HTML):
    def __init__(self) -> None:
        super().__init__()
        self.add_class("wb-message")

    def clear(self) -> None:
        self.value = ""

    def say(self, text: str) -> None:
        self.value = f'<div class="wb-news" role="status">{fragment(Text(text))}</div>'

    def fail(self, error: BaseException, afterword: str = "") -> None:
        """Our own errors speak for themselves. Others get their type, and the frames of the user's code."""
        if isinstance(error, CompileError):
            text, _, log = str(error).partition("\n")
            details = fragment(Code(scrub(log[:_LONGEST])))
        elif isinstance(error, WorkbenchError):
            text, details = str(error), ""
        else:
            text = error_text(error)
            frames = UserCode().frames_of(error) or traceback.extract_tb(error.__traceback__)
            lines = scrub("".join(frames.format()))
            details = Markup("<details><summary>Traceback</summary>{}</details>").format(Markup(fragment(Code(lines))))
        paragraphs = [Text(part) for part in (text[:_LONGEST], afterword) if part]
        self.value = f'<div class="wb-error" role="alert">{fragment(*paragraphs)}{details}</div>'


class Notice(Composite):
    """A message, and beside it a button where there is something to do about it."""

    def __init__(self) -> None:
        self.message = Message()
        self._action: Callable[[], object] = lambda: None
        self._button = button("", "", lambda: self._action())
        self._row = row(self._button)
        super().__init__(self.message, self._row, css="wb-notice")
        self.clear()

    def clear(self) -> None:
        self.message.clear()
        set_visible(self._row, False)

    def offer(self, label: str, action: Callable[[], object]) -> None:
        self._button.description, self._action = label, action
        set_visible(self._row, True)
