"""Names the kinds of GPU work that a program can forget to wait for."""

from __future__ import annotations

import enum


class Hazard(enum.StrEnum):
    UPLOAD = enum.auto()
    """A non-blocking copy from pinned memory, which the host may refill too soon."""
    DOWNLOAD = enum.auto()
    """A non-blocking copy to the host, which may read it too soon."""
    SIDE_STREAM = enum.auto()
    EARLY_COPY = enum.auto()
    """In a native program, a plain copy or fill while a non-blocking stream is at work."""
    LATE_COPY = enum.auto()
    """A launch on such a stream while a plain copy or fill is under way."""


class Late(enum.StrEnum):
    """What an experiment holds back."""

    SIDE_WORK = enum.auto()
    """Side streams and non-blocking copies."""
    DEFAULT_STREAM = enum.auto()
