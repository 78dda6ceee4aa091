"""An exception as one message, with the place in the user's code instead of a traceback."""

from __future__ import annotations

from pathlib import Path

from workbench.cli.answer import Answer, ExitCode
from workbench.core.credentials import without_secrets
from workbench.core.errors import WorkbenchError, error_text


def answer_for(error: BaseException) -> Answer:
    if isinstance(error, KeyboardInterrupt):
        return Answer(ExitCode.INCONCLUSIVE, "Interrupted before there was a result.")
    message = str(error) if isinstance(error, WorkbenchError) else _with_place(error)
    if (partial := vars(error).get("partial_result")) is None:
        return Answer(ExitCode.ERROR, message)
    text = f"{message}\nUntil then: {partial.summary}"
    return Answer(ExitCode.ERROR, message, text, {"until_then": partial.summary}, partial)


def _with_place(error: BaseException) -> str:
    from workbench.core.usercode import UserCode

    what = without_secrets(error_text(error))
    if own := UserCode().frames_of(error):
        what = f"{Path(own[-1].filename).name}, line {own[-1].lineno}, in {own[-1].name}: {what}"
    return f"{what} (--traceback shows more)"
