"""The script and style that all our widgets share, sent to the browser once."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

import traitlets
from anywidget import AnyWidget
from plotly.offline import get_plotlyjs

from workbench.views import theme

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = (Path(theme.__file__).parent / "templates" / "figure.js", _STATIC / "plot.js")


class Assets(AnyWidget):
    """Never displayed: the browser loads a widget's script and style as soon as the widget exists."""

    _esm = "\n".join(path.read_text(encoding="utf-8") for path in _SCRIPTS)
    _css = (_STATIC / "widgets.css").read_text(encoding="utf-8") + theme.DARK_THEME_CSS
    _shared: ClassVar[Assets | None] = None

    plotly_js = traitlets.Unicode().tag(sync=True)
    plotly_config = traitlets.Dict(theme.CONFIG).tag(sync=True)

    @classmethod
    def ensure_sent(cls) -> None:
        if cls._shared is None or cls._shared.comm is None:
            cls._shared = cls(plotly_js=get_plotlyjs())
