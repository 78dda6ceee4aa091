"""Gives each call its own copy of the arguments."""

from __future__ import annotations

from workbench.diagnosis.causes import Cause
from workbench.fixes.remedy import Change, Lines, Remedy, Situation


def change(situation: Situation) -> Change | None:
    """A function that returns None has its result in its arguments, and a copy would take that away."""
    function = situation.function
    if function is None or situation.returns_none or not (function.args or function.kwargs):
        return None
    return Change((Lines("", ("import copy",), each_call=("args, kwargs = copy.deepcopy((args, kwargs))",)),))


REMEDY = Remedy(
    "copy-arguments",
    "The caller no longer sees what a call does to its arguments.",
    change,
    frozenset({Cause.INPUT_MUTATION}),
)
