"""Normalizes activations of several widths with an autotuned Triton kernel."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"BLOCK": block}, num_warps=4) for block in (256, 512, 1024)]


@triton.autotune(CONFIGS, key=["width"])
@triton.jit
def row_norms(rows, norms, width, BLOCK: tl.constexpr):
    row, squares = tl.program_id(0), tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(rows + row * width + columns, columns < width, 0.0)
        squares += values * values
    tl.store(norms + row, tl.sqrt(tl.sum(squares)))


torch.manual_seed(0)
results = []
for width in (272, 320, 400, 512):
    activations = torch.randn(64, width).cuda()
    norms = torch.empty(64, device="cuda")
    row_norms[(64,)](activations, norms, width)
    results.append((activations / norms[:, None]).cpu())
torch.save(results, "normalized.pt")
