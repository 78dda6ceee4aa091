"""One look for every figure, with its source on it."""

from __future__ import annotations

import html
from typing import Any

import plotly.graph_objects as go

from workbench.core.privacy import scrub
from workbench.core.provenance import Provenance
from workbench.views import palette

# The first uploads the figure's data.
_UNWANTED_BUTTONS = ["sendChartToCloud", "select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]
CONFIG = {"displaylogo": False, "modeBarButtonsToRemove": _UNWANTED_BUTTONS}

_OUR_FIGURES = f'.js-plotly-plot:has(.main-svg[style*="{palette.PAPER}"])'
DARK_FIGURES_CSS = f"{_OUR_FIGURES} {{ filter: {palette.DARKEN}; }}"
DARK_THEME_CSS = f'@media screen {{ [data-jp-theme-light="false"] {DARK_FIGURES_CSS} }}'
"""Only the browser knows JupyterLab's theme, and it may change after a figure is drawn."""
DARK_THEME_OUTPUT = {"text/html": f"<style>{DARK_THEME_CSS}</style>"}

_AXIS = {
    "automargin": True,
    "gridcolor": palette.GRID,
    "linecolor": "#c3c9d1",
    "zeroline": False,
    "exponentformat": "power",
    "title": {"standoff": 8, "font": {"size": 12}},
}
_TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": palette.FONT, "size": 12, "color": palette.INK},
        "title": {"x": 0, "xref": "container", "pad": {"l": 10}, "font": {"size": 14}},
        "paper_bgcolor": palette.PAPER,
        "plot_bgcolor": palette.PAPER,
        "colorway": palette.SERIES,
        "colorscale": {"sequential": palette.HEAT},
        "margin": {"l": 56, "r": 32, "t": 66, "b": 48},
        "modebar": {"orientation": "v"},  # in the right margin, clear of the title
        "xaxis": _AXIS | {"showgrid": False, "showline": True, "ticks": "outside", "tickcolor": "#c3c9d1"},
        "yaxis": _AXIS,
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "hoverlabel": {"align": "left", "namelength": -1},
        "bargap": 0.15,
    }
)


class ThemedFigure(go.Figure):
    """Brings to a notebook the style that darkens it with JupyterLab's theme."""

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(DARK_THEME_OUTPUT, raw=True)
        super()._ipython_display_()


def figure(title: str, provenance: Provenance, *, height: int = 340, **layout: Any) -> go.Figure:
    """An empty figure in our look. `title` is plain text; `layout` goes to plotly."""
    return stamp(ThemedFigure(), title, provenance).update_layout(height=height, **layout)


def stamp(fig: go.Figure, title: str, provenance: Provenance) -> go.Figure:
    """Give a figure made elsewhere, by `make_subplots` for one, our look, a title and its source."""
    source = {
        "text": escape(provenance.describe()),
        "font": {"size": 11, "color": palette.SOURCES[provenance.source]},
    }
    fig.layout.template = _TEMPLATE
    # In the layout, since JupyterLab and `write_html` draw a figure without our CONFIG.
    return fig.update_layout(title={"text": escape(title), "subtitle": source}, modebar_remove=_UNWANTED_BUTTONS)


def escape(text: object, limit: int | None = None) -> str:
    """Text for plotly's labels and hovers, without folders. Beyond `limit` characters, the middle is cut.

    Plotly would read `<…>` as tags, `$…$` as TeX and `%{…}` as a field of a template.
    """
    plain = scrub(str(text))
    if limit is not None and len(plain) > limit:
        tail = (limit - 1) // 3
        plain = f"{plain[: limit - 1 - tail]}…{plain[len(plain) - tail :]}"
    return html.escape(plain, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")
