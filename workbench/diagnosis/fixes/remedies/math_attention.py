"""PyTorch's plain attention, in place of the fused kernels whose gradients are summed with atomics."""

from __future__ import annotations

from workbench.diagnosis.fixes.remedy import KERNEL_ORDER, Change, Lines, Remedy, Situation

_FLAGS = tuple(f"torch.backends.cuda.enable_{kernel}_sdp(False)" for kernel in ("flash", "mem_efficient", "cudnn"))


def change(situation: Situation) -> Change | None:
    return Change((Lines("torch", ("import torch",), _FLAGS),)) if situation.uses_on_gpu("torch") else None


REMEDY = Remedy(
    "math-attention", "Attention is not fused, so its memory grows with the square of the length.", change, KERNEL_ORDER
)
