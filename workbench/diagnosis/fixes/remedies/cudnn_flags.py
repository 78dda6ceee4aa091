"""cuDNN's deterministic convolutions, chosen without timing them."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import KERNEL_ORDER, Change, Lines, Remedy, Situation

_FLAGS = ("torch.backends.cudnn.deterministic = True", "torch.backends.cudnn.benchmark = False")


def change(situation: Situation) -> Change | None:
    return Change((Lines("torch", ("import torch",), _FLAGS),)) if situation.uses_on_gpu("torch") else None


REMEDY = Remedy(
    "cudnn-deterministic",
    "cuDNN uses deterministic convolutions, and does not choose them by timing.",
    change,
    KERNEL_ORDER | {Cause.PROCESS_DEPENDENT},
)
