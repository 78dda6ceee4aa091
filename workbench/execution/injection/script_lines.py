"""Finds the line of a script's own code that a call comes from. `UserCode` would import NumPy too soon."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

OUR_FOLDER = f"{Path(__file__).parents[2]}{os.sep}"
_INSTALLED = (sysconfig.get_path("stdlib"), OUR_FOLDER, "<frozen")


def is_of_the_script(file: str) -> bool:
    return not ("-packages" in file or file.startswith(_INSTALLED))


def scripts_line() -> list[Any] | None:
    """Give the innermost file and line that is not installed, unless that line only imports a library."""
    frame: Any = sys._getframe(1)
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        file = frame.f_code.co_filename
        if is_of_the_script(file):
            return [file, frame.f_lineno]
        frame = frame.f_back
    return None
