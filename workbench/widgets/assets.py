"""The script and style that all our widgets share, sent to the browser once."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, ClassVar, Protocol
from weakref import WeakValueDictionary

import ipywidgets as w
import traitlets
from anywidget import AnyWidget
from plotly.offline import get_plotlyjs

from workbench.views import theme

_STATIC = Path(__file__).parent / "static"
_TEMPLATES = Path(theme.__file__).parent / "templates"
_SCRIPTS = (_TEMPLATES / "figure.js", _STATIC / "plot.js")
_STYLES = (_TEMPLATES / "figures_on_paper.css", _TEMPLATES / "tables.css", _STATIC / "widgets.css")


class Sender(Protocol):
    def receive(self, number: int) -> None: ...


class Assets(AnyWidget):
    """Never displayed: the browser loads a widget's script and style as soon as the widget exists."""

    _esm = "\n".join(path.read_text(encoding="utf-8") for path in _SCRIPTS)
    _css = "\n".join(path.read_text(encoding="utf-8") for path in _STYLES) + theme.DARK_THEME_CSS
    _shared: ClassVar[Assets | None] = None
    _senders: ClassVar[WeakValueDictionary[str, Sender]] = WeakValueDictionary()

    plotly_js = traitlets.Unicode().tag(sync=True)
    plotly_config = traitlets.Dict(theme.CONFIG).tag(sync=True)
    receipt_channel_id = traitlets.Unicode().tag(sync=True)

    def __init__(self) -> None:
        # A plain widget, as an anywidget gets no message at all if the page was busy for two seconds as it started.
        self.receipt_channel = w.Label()
        self.receipt_channel.on_msg(self._take_receipt)
        super().__init__(plotly_js=get_plotlyjs(), receipt_channel_id=self.receipt_channel.model_id)

    @classmethod
    def ensure_sent(cls) -> None:
        if cls._shared is None or cls._shared.comm is None:
            cls._shared = cls()

    @classmethod
    def ask_for_receipt(cls, sender: Sender, number: int) -> None:
        """The browser returns this message, and so tells that it has had all those before it."""
        if cls._shared is not None:
            cls._senders[str(id(sender))] = sender
            cls._shared.receipt_channel.send({"sender": str(id(sender)), "number": number})

    @classmethod
    def _take_receipt(cls, _widget: object, receipt: dict[str, Any], _buffers: object) -> None:
        if not receipt:  # from a page that has just loaded
            for waiting in list(cls._senders.values()):
                waiting.receive(sys.maxsize)
        elif (sender := cls._senders.get(receipt["sender"])) is not None:
            sender.receive(receipt["number"])
