"""The colours of figures, cards and widgets. The series stay apart for colour-blind readers."""

from workbench.core.provenance import Source
from workbench.views.page import Tone

BLUE = "#2f6db5"
ORANGE = "#d9661f"
GREEN = "#1b8a6b"
PURPLE = "#8458b3"
AMBER = "#b58100"
RED = "#c2382e"
GREY = "#6b7480"

PAPER = "rgb(255, 255, 254)"
"""All but white, so that a style sheet can tell our figures from the user's."""
DARKEN = "invert(0.933) hue-rotate(180deg)"
"""A CSS filter that keeps each hue, and turns the paper into the background of JupyterLab's dark theme."""

INK = "#1f2933"
GRID = "#e6e9ed"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"

SERIES = (BLUE, ORANGE, GREEN, PURPLE, AMBER, "#4aa8d8", "#c4609b", GREY)
HEAT = ("#f4f7fb", "#a9c8e8", BLUE, "#12294d")

TONES: dict[Tone, str] = {"same": GREEN, "differs": RED, "caution": AMBER, "neutral": GREY}
SOURCES: dict[Source, str] = {"measured": GREEN, "recorded": BLUE, "simulated": PURPLE}
