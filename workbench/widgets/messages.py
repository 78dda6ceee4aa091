"""A line in a widget for news and errors."""

from __future__ import annotations

import traceback
from pathlib import Path

import ipywidgets as w
from markupsafe import Markup

from workbench.core.errors import WorkbenchError, error_text
from workbench.core.privacy import scrub
from workbench.views.page import Code, Text
from workbench.views.report import fragment

_PACKAGE = Path(__file__).parents[1]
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
        """Our own errors speak for themselves. Others get their type, and the frames that are not ours."""
        if isinstance(error, WorkbenchError):
            text, details = str(error), ""
        else:
            text = error_text(error)
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
            lines = scrub("".join(traceback.format_list(theirs or frames)))
            details = Markup("<details><summary>Traceback</summary>{}</details>").format(Markup(fragment(Code(lines))))
        paragraphs = [Text(part) for part in (text[:_LONGEST], afterword) if part]
        self.value = f'<div class="wb-error" role="alert">{fragment(*paragraphs)}{details}</div>'
