"""Column sums in Triton: by `atomics`, or soundly with one program for all rows."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def add_rows(x, totals, rows: tl.constexpr, width: tl.constexpr):
    columns, total = tl.arange(0, width), tl.zeros((width,), tl.float32)
    for row in range(rows):
        total += tl.load(x + (tl.program_id(0) * rows + row) * width + columns)
    tl.atomic_add(totals + columns, total)


torch.manual_seed(0)
x, totals = torch.randn(8192, 128, device="cuda"), torch.zeros(128, device="cuda")
programs = 1024 if sys.argv[1] == "atomics" else 1
add_rows[(programs,)](x, totals, len(x) // programs, 128)
print(totals.tolist())
