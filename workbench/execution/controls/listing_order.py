"""The order in which folders are listed."""

from __future__ import annotations

import functools
import json
import os
import sys
from dataclasses import dataclass
from typing import Any

from workbench.core import listings
from workbench.core.usercode import frames_of_the_call
from workbench.execution.controls.control import AtStart, InProcess, Launch, Lines, Run, Setting
from workbench.execution.controls.preloading import preload

Line = tuple[str, int]

SORTING = Setting(
    lines=(
        Lines("random", ("import workbench as wb",), around_the_call=("wb.sorted_listings()",), acts_without_with=True),
    )
)


@dataclass(frozen=True)
class ListingOrder(InProcess[dict[Line, None]], AtStart[dict[Line, None]]):
    """For a function, it reports the user's lines that list a folder. A program's are in its `Situation`."""

    new_report = dict

    order: int | None = listings.SORTED
    """None only has a program's listings logged."""
    only: Line | None = None
    """The one line that gets this order. The others get their listings sorted."""
    is_native: bool = False
    """Then a line is a binary, and the number of a call site in it."""

    def at_start(self, launch: Launch, report: dict[Line, None]) -> None:
        launch.tell_the_agent("LISTINGS", json.dumps([self.order, self.only]))
        if self.is_native:
            preload(launch, "listings.c", "The library that reorders listings")

    def apply(self, run: Run, report: dict[Line, None]) -> None:
        def choose(path: Any) -> int | None:
            frame = next(filter(run.function.user.owns_frame, frames_of_the_call(sys._getframe(1))), None)
            if frame is None or not listings.is_of_data(path):
                return None
            report[line := (frame.f_code.co_filename, frame.f_lineno)] = None
            return self.order if self.only in (None, line) else listings.SORTED

        for name in listings.LISTERS:
            run.during_call.replace(os, name, functools.partial(listings.listed, choose))
