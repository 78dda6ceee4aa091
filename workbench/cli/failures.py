"""An exception as one message, with the place in the user's code instead of a traceback."""

from __future__ import annotations

import sysconfig
import traceback
from pathlib import Path

from workbench.cli.outcome import Outcome, Status
from workbench.core.errors import WorkbenchError, error_text

_NOT_THE_USERS = (
    "<",
    str(Path(__file__).parents[1]) + "/",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, KeyboardInterrupt):
        return Outcome(Status.INCONCLUSIVE, "Interrupted before there was a result.")
    message = str(error) if isinstance(error, WorkbenchError) else _with_place(error)
    if (partial := vars(error).get("partial_result")) is None:
        return Outcome(Status.ERROR, message)
    text = f"{message}\nUntil then: {partial.summary}"
    return Outcome(Status.ERROR, message, text, {"until_then": partial.summary}, partial)


def _with_place(error: BaseException) -> str:
    what = error_text(error)
    frames = traceback.extract_tb(error.__traceback__)
    if own := [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)]:
        what = f"{Path(own[-1].filename).name}, line {own[-1].lineno}, in {own[-1].name}: {what}"
    return f"{what} (--traceback shows more)"
