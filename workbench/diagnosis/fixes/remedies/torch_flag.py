"""PyTorch's own deterministic algorithms."""

from __future__ import annotations

from workbench.diagnosis.fixes.remedies.cublas_workspace import FIXED_SIZE, VARIABLE
from workbench.diagnosis.fixes.remedy import KERNEL_ORDER, Change, Lines, Remedy, Situation

_FLAGS = (
    "torch.use_deterministic_algorithms(True)",
    # By default the flag also fills fresh memory, which costs time and would hide a read of it.
    "torch.utils.deterministic.fill_uninitialized_memory = False",
)
_WORKSPACE = f'os.environ.setdefault("{VARIABLE}", "{FIXED_SIZE}")'  # some releases refuse a matmul without it


def change(situation: Situation) -> Change | None:
    if "torch" not in situation.libraries:
        return None
    workspace = [Lines("torch", ("import os",), (_WORKSPACE,))] * situation.gpu
    return Change((*workspace, Lines("torch", ("import torch",), _FLAGS)))


REMEDY = Remedy(
    "torch-deterministic", "PyTorch's deterministic algorithms; an operation without one raises.", change, KERNEL_ORDER
)
