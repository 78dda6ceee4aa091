"""Where do runs first differ? A tracer records each run as a sequence of steps, and one search compares them."""

from workbench.locating.locate import locate
from workbench.locating.location import Location

__all__ = ["Location", "locate"]
