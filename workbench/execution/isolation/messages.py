"""What the workspace and the supervisor tell each other."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import NamedTuple


class Method(enum.Enum):
    OVERLAY = enum.auto()
    MIRROR = enum.auto()
    IN_PLACE = enum.auto()


class Folders(NamedTuple):
    """All are absolute, and free of symbolic links."""

    working: Path
    named: list[Path]
    """What the command names besides. It need not exist."""
    left_alone: list[Path]
    """Caches, and the workbench's own folders."""

    def is_left_alone(self, path: Path) -> bool:
        """The closest folder decides, so an output folder within a cache is protected."""
        for folder in (path, *path.parents):
            if folder in self.left_alone or folder.name == "__pycache__":
                return True
            if folder == self.working or folder in self.named:
                return False
        return False


class EarlyEnd(NamedTuple):
    """When to end a job that may take hours. All that is given must hold."""

    seconds: float = 0.0
    lines: int = 0
    streams: tuple[str, ...] = ("stdout", "stderr")
    """One of these must have that many lines."""
    bursts: int = 0
    """It must have printed in so many seconds of its latter half, as a job does that is in its main loop."""
    unless: Path | None = None
    """A file that the job makes if it can be ended in a better way."""


class RunRequest(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    timeout: float | None
    early_end: EarlyEnd | None
    method: Method
    folders: Folders
    scratch: Path
    """For this run alone. It gets what the program prints."""
    changes: Path
    """Gets what the program writes."""


class RunReport(NamedTuple):
    status: int
    """The exit code, or minus the signal."""
    seconds: float
    written: dict[Path, Path]
    """By the path that the program meant, where each file that it wrote is."""
    cut_off: list[str]
    """The processes that it left waiting, and that might yet have given a result."""
    was_ended_early: bool = False
    """Then its status is 0, its streams end with a whole line, and none of its files is listed."""


class RunFailed(Exception):
    """The message is for the user."""


class MethodUnsuitable(Exception):
    """This method cannot isolate this program here, and no file was changed. The message is a clause."""
