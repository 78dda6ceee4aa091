"""Our switch, for PyTorch's operations too."""

from __future__ import annotations

from workbench.diagnosis.fixes.remedy import KERNEL_ORDER, Change, Lines, Remedy, Situation


def change(situation: Situation) -> Change | None:
    lines = Lines("torch", ("import workbench as wb",), around_the_call=("wb.deterministic(torch=True)",))
    return Change((lines,)) if situation.uses_on_gpu("torch") else None


REMEDY = Remedy(
    "wb-deterministic-torch",
    "PyTorch's deterministic algorithms, with our kernels where it has none or a slow one.",
    change,
    KERNEL_ORDER,
)
