"""Our switch, for CuPy's calls."""

from __future__ import annotations

from workbench.diagnosis.fixes.remedy import KERNEL_ORDER, Change, Lines, Remedy, Situation


def change(situation: Situation) -> Change | None:
    lines = Lines("cupy", ("import workbench as wb",), around_the_call=("wb.deterministic()",))
    return Change((lines,)) if situation.uses_on_gpu("cupy") else None


REMEDY = Remedy("wb-deterministic", "CuPy's order-dependent calls use a fixed order.", change, KERNEL_ORDER)
