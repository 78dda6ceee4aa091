"""One thread for OpenMP, and for the libraries with pools of their own."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import Change, Lines, Remedy, Situation
from workbench.execution.outside import ONE_THREAD


def change(situation: Situation) -> Change | None:
    is_function = situation.function is not None
    if is_function and situation.gpu:
        return None
    variables = ONE_THREAD.variables(ONE_THREAD.held)
    if is_function and "torch" in situation.libraries:  # a notebook may have chosen the number since it started
        return Change((Lines("torch", ("import torch",), ("torch.set_num_threads(1)",)),), variables)
    return Change(environment=variables)


REMEDY = Remedy(
    "one-thread",
    "OpenMP and BLAS use one thread, unless the code asks for more.",
    change,
    cures=frozenset({Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER}),
    hides=frozenset({Cause.RACE}),
)
