"""Tells the user's code from the libraries that it calls."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from workbench.core.frameworks import PACKAGES

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = {"site-packages", "dist-packages"}
_INDUCTORS = r"/torchinductor_|/c[a-z2-7]{51}\.py$"  # it names its files by a hash, wherever its cache is
_GENERATED = re.compile(rf"^<frozen|^<eval_with_key>|{_INDUCTORS}|/torch_geometric\.nn\.|\.pyx$")
_LIBRARIES = (*PACKAGES, __name__.partition(".")[0])  # in a watched program, this package has another name

parents_names: dict[str, str] = {}
"""In a child process: what its parent calls each source file, since only that knows a notebook's cells."""


class UserCode:
    """Whatever is not installed, and the installed package that the function itself comes from."""

    def __init__(self, fn: Any = None) -> None:
        while isinstance(fn, functools.partial):
            fn = fn.func
        package = (getattr(inspect.unwrap(fn), "__module__", None) or "").partition(".")[0]
        self._own = [_PACKAGE / "cases"]
        if package not in _LIBRARIES and package not in sys.stdlib_module_names:
            self._own += _folders(package)
        self._libraries = [Path(sysconfig.get_path("stdlib")), *(f for n in _LIBRARIES for f in _folders(n))]
        self._libraries += [folder.parent for folder in _folders("cloudpickle")]  # wherever our dependencies are
        self._known: dict[str, bool] = {}
        self.shown_path = functools.cache(shown_path)

    def owns_file(self, filename: str) -> bool:
        known = self._known.get(filename)
        if known is None:
            path = Path(filename)
            is_library = _GENERATED.search(filename) or _INSTALLED & {*path.parts}
            libraries = list(filter(path.is_relative_to, self._libraries))
            # The folder of the user's package may hold their virtual environment.
            own = (folder for folder in self._own if not any(each.is_relative_to(folder) for each in libraries))
            known = self._known[filename] = any(map(path.is_relative_to, own)) or not (is_library or libraries)
        return known

    def owns_frame(self, frame: FrameType) -> bool:
        """Methods that `dataclass` and `namedtuple` generate have no file, like code from `exec`, but are no one's."""
        code = frame.f_code
        if code.co_filename == "<string>":
            return not (code.co_name.startswith("__") or frame.f_globals.get("__name__", "").startswith("namedtuple"))
        return self.owns_file(code.co_filename)

    def owns_module(self, name: str) -> bool:
        """A module that was never imported counts too: its code came from `exec`, or was sent here by value."""
        if name.partition(".")[0] in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(name), "__file__", None)
        return self.owns_file(file) if file else name.partition(".")[0] not in _LIBRARIES

    def calling_line(self) -> str | None:
        """The innermost line of the user's code that this thread is in, within the call under study."""
        frame = next(filter(self.owns_frame, frames_of_the_call(sys._getframe(1))), None)
        return frame and f"{self.shown_path(frame.f_code.co_filename)}:{frame.f_lineno}"

    def frames_of(self, error: BaseException) -> traceback.StackSummary:
        """The user's part of an error's traceback."""
        frames = traceback.walk_tb(error.__traceback__)
        return traceback.StackSummary.extract(pair for pair in frames if self.owns_frame(pair[0]))


def frames_of_the_call(frame: FrameType | None) -> Iterator[FrameType]:
    """From this one outwards, as far as the call under study reaches."""
    while frame is not None and frame.f_globals.get("__name__") != "workbench.execution.targets.function":
        yield frame
        frame = frame.f_back


def shown_path(filename: str) -> str:
    """A notebook cell's name, or a path that gives away no folder above the working one."""
    if filename in parents_names:
        return parents_names[filename]
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None and (cell := shell.compile.format_code_name(filename)):
        return " ".join(cell)
    path, here = Path(os.path.abspath(filename)), Path.cwd()
    is_below = path.is_relative_to(here) and not Path.home().is_relative_to(here)
    return path.relative_to(here).as_posix() if is_below else path.name


def _folders(package: str) -> list[Path]:
    module = sys.modules.get(package)
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return [Path(place) for place in places if place]
