import triton
import triton.language as tl


@triton.jit
def split_k(a, b, c, size, depth, between_splits, scale, TILE: tl.constexpr, STEP: tl.constexpr):
    """c += scale * a @ b. Each program along the third axis adds its part of the inner dimension."""
    rows, columns = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    part = tl.zeros((TILE, TILE), tl.float32)
    for start in range(tl.program_id(2) * STEP, depth, tl.num_programs(2) * STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * depth + inner[None, :])
        right = tl.load(b + inner[:, None] * size + columns[None, :])
        part = tl.dot(left, right, part, input_precision="ieee")
    tl.atomic_add(c + tl.program_id(2) * between_splits + rows[:, None] * size + columns[None, :], scale * part)


@triton.jit
def total(x, out, size, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.atomic_add(out, tl.sum(tl.load(x + at, at < size, 0.0)))


@triton.jit
def running_totals(x, out, before):
    tl.store(before + tl.program_id(0), tl.atomic_add(out, tl.load(x + tl.program_id(0))))


@triton.jit
def doubled(x):
    tl.store(x + tl.program_id(0), 2 * tl.load(x + tl.program_id(0)))
