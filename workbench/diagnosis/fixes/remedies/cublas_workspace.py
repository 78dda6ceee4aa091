"""A fixed workspace for cuBLAS, without which its results can vary when several streams are active."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import Change, Remedy, Situation

VARIABLE, FIXED_SIZE = "CUBLAS_WORKSPACE_CONFIG", ":4096:8"


def change(situation: Situation) -> Change | None:
    applies = situation.gpu and VARIABLE not in situation.environment
    return Change(environment={VARIABLE: FIXED_SIZE}) if applies else None


REMEDY = Remedy(
    "cublas-workspace", "cuBLAS keeps a fixed workspace for each stream.", change, frozenset({Cause.ROUNDING_ORDER})
)
