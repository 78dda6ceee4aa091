"""`wb.ops` through its public functions, beside CUB, CuPy and PyTorch: `python -m tests.bench.bench_ops [PART ...]`.

Our times include Python, the allocation of outputs and scratch, and any wait; CUB's buffers are allocated before.
The share of bandwidth is the bytes that must move, over the time, against a device copy in the same run.
"""

import functools
import operator
import sys

import numpy as np

import workbench as wb
from tests.bench import cub_peers
from tests.bench.timing import gpu_ms, gpu_or_exit, optional_torch, wall_ms
from workbench.cases.cub import composing, operator_calls, permutations_on_gpu

SIZE = 1 << 28


class Bench:
    def __init__(self):
        self.cupy, self.torch = gpu_or_exit("Ops"), optional_torch()
        library = cub_peers.build(self.cupy.cuda.Device().compute_capability)
        self.cub = library and cub_peers.Cub(library)
        values = wb.random.normal(0, SIZE)
        target = self.cupy.empty_like(values)
        copy_ms = gpu_ms(lambda: target.data.copy_from_device_async(values.data, values.nbytes), warm_up=200)
        self.bytes_per_ms = 2 * values.nbytes / copy_ms
        cub = f"CCCL {self.cub.version}" if self.cub else "CUB not run: it needs nvcc and the package cuda-cccl"
        print(f"A copy of 2^28 float32 takes {copy_ms:.3f} ms, {self.bytes_per_ms / 1e9:.2f} TB/s; {cub}")

    def row(self, title, moved_bytes, op, peers=None, racing=True):
        ms = gpu_ms(op)
        print(
            f"{title}: {ms:.3f} ms, {moved_bytes / ms / self.bytes_per_ms:.0%} of copy bandwidth, "
            f"scratch {self.scratch_bytes(op) / 1024:,.1f} KiB"
        )
        others = {"our not_guaranteed": lambda: op(determinism="not_guaranteed")} if racing else {}
        times = {name: peer_ms(call) for name, call in (others | (peers or {})).items()}
        if times:
            print("    " + "; ".join(f"{name} {theirs:.3f}" for name, theirs in times.items()))

    def scratch_bytes(self, op):
        """What a call takes from a fresh pool, beyond the bytes of its result."""
        pool = self.cupy.cuda.MemoryPool()
        with self.cupy.cuda.using_allocator(pool.malloc):
            result = op()
        return pool.total_bytes() - sum(part.nbytes for part in (result if isinstance(result, tuple) else [result]))

    def cub_calls(self, prefix, values, keys=None):
        names = [name for name in cub_peers.ALGORITHMS if self.cub and name.startswith(prefix)]
        return {f"CUB {name}": self.cub.caller(name, values, keys) for name in names}

    def torch_call(self, name, function, *arrays, deterministic=False):
        if not self.torch:
            return {}
        tensors = [self.torch.from_dlpack(array) for array in arrays]

        def call():
            self.torch.use_deterministic_algorithms(deterministic)
            function(*tensors)
            self.torch.use_deterministic_algorithms(False)

        return {f"PyTorch {name}": call}


def peer_ms(call):
    """Some peers take hundreds of times as long on some data, and get fewer calls."""
    return gpu_ms(call, 30 if gpu_ms(call, 1, warm_up=1) < 4 else 3, warm_up=0)


def wide(dtype, size):
    """Magnitudes spread evenly over nearly all of the type's exponents."""
    limit = np.finfo(dtype).maxexp - 32
    return np.ldexp(wb.random.normal(0, size, dtype=dtype), wb.random.integers(0, size, -limit, limit, dtype="int32"))


def sums(bench):
    for dtype in ("float32", "float64"):
        x = wb.random.normal(0, SIZE, dtype=dtype)
        peers = bench.cub_calls("sum", x) | {"cupy.sum": x.sum} | bench.torch_call("sum", lambda t: t.sum(), x)
        bench.row(f"sum, 2^28 {dtype}", x.nbytes, functools.partial(wb.ops.sum, x), peers)
        bench.row("  the whole range", x.nbytes, functools.partial(wb.ops.sum, wide(dtype, SIZE)), racing=False)


def axes(bench):
    x = wb.random.normal(0, SIZE).reshape(1 << 14, -1)
    for axis in (0, 1):
        for name, moved in (("sum", x.nbytes), ("max", x.nbytes), ("cumsum", 2 * x.nbytes)):
            in_torch = operator.methodcaller({"max": "amax"}.get(name, name), axis)
            peers = {"CuPy": functools.partial(getattr(x, name), axis)} | bench.torch_call(name, in_torch, x)
            op = functools.partial(getattr(wb.ops, name), x, axis)
            bench.row(f"{name}, 2^14 x 2^14 float32, axis={axis}", moved, op, peers, racing=False)


def scans(bench):
    for dtype in ("float32", "float64"):
        x = wb.random.normal(0, SIZE, dtype=dtype)
        peers = bench.cub_calls("scan", x) | {"cupy.cumsum": x.cumsum}
        peers |= bench.torch_call("cumsum", lambda t: t.cumsum(0), x)
        bench.row(f"cumsum, 2^28 {dtype}", 2 * x.nbytes, functools.partial(wb.ops.cumsum, x), peers)


def by_key(bench):
    x = wb.random.normal(0, SIZE)
    for length in (16, 100_000, 1):
        keys = bench.cupy.arange(SIZE, dtype=np.int32) // length
        op, moved = functools.partial(wb.ops.reduce_by_key, keys, x), 8 * (SIZE + SIZE // length)
        bench.row(f"reduce_by_key, 2^28 float32, runs of {length:,}", moved, op, bench.cub_calls("by key", x, keys))
    for length in (16, 100_000):
        offsets = bench.cupy.arange(0, SIZE + 1, length)
        op, moved = functools.partial(wb.ops.segmented_sum, x, offsets), x.nbytes + 12 * offsets.size
        bench.row(f"segmented_sum, 2^28 float32, segments of {length:,}", moved, op, racing=False)


def scatters(bench):
    size = 1 << 26
    x = wb.random.normal(0, size)
    for bins in (1000, 1 << 20):
        index = wb.random.integers(0, size, 0, bins)

        def index_add(index, values, bins=bins):
            return values.new_zeros(bins).index_add_(0, index, values)

        peers = {"cupy.add.at": functools.partial(bench.cupy.add.at, bench.cupy.zeros(bins, x.dtype), index, x)}
        peers |= bench.torch_call("index_add", index_add, index, x)
        peers |= bench.torch_call("deterministic", index_add, index, x, deterministic=True)
        for title, its_index, values, others in (
            (f"scatter_add, 2^26 float32 by int64 into {bins:,} bins", index, x, peers),
            ("  by int32", index.astype(np.int32), x, None),
            ("  float64", index, wb.random.normal(0, size, dtype="float64"), None),
            ("  float32, the whole range", index, wide("float32", size), None),
            ("  float64, the whole range", index, wide("float64", size), None),
        ):
            op = functools.partial(wb.ops.scatter_add, its_index, values, bins)
            bench.row(title, its_index.nbytes + values.nbytes, op, others, racing=others is not None)


def rows(bench):
    count, bins = 4_000_000, 100_000
    x, even = wb.random.normal(0, count * 64).reshape(count, 64), wb.random.integers(0, count, 0, bins)
    popular = bench.cupy.where(wb.random.uniform(1, count) < 0.9, even % 4, even)
    zipf = bench.cupy.asarray((np.random.default_rng(0).zipf(1.1, count) - 1) % bins)
    for title, index in (("evenly", even), ("nine in ten into four", popular), ("by Zipf's law", zipf)):

        def scatter_add(index, values):
            return values.new_zeros(bins, 64).scatter_add_(0, index[:, None].expand_as(values), values)

        add_at = functools.partial(bench.cupy.add.at, bench.cupy.zeros((bins, 64), x.dtype), index, x)
        peers = {"cupy.add.at": add_at} | bench.torch_call("atomics", scatter_add, index, x)
        peers |= bench.torch_call("deterministic", scatter_add, index, x, deterministic=True)
        op = functools.partial(wb.ops.scatter_add, index, x, bins)
        bench.row(
            f"scatter_add, 4 million rows of 64 float32 into 100,000, {title}",
            x.nbytes + index.nbytes,
            op,
            peers,
            False,
        )
        with wb.deterministic():
            print(f"    cupy.add.at under the switch {gpu_ms(add_at):.3f}")


def operators(bench):
    items = permutations_on_gpu()
    for optimize in ("memory", "compute"):
        calls = operator_calls(items, optimize)
        title = f"scan of 2^24 permutations of five, optimize={optimize}, {int(calls) / len(items):.3f} n calls"
        op = functools.partial(wb.ops.scan, items, composing(5), optimize=optimize)
        bench.row(title, 2 * items.nbytes, op, racing=False)


def small(bench):
    x, index = wb.random.normal(0, 1024), wb.random.integers(0, 1024, 0, 10)
    calls = {
        "sum": lambda: wb.ops.sum(x),
        "cupy.sum": x.sum,
        "cumsum": lambda: wb.ops.cumsum(x),
        "cupy.cumsum": x.cumsum,
        "reduce_by_key": lambda: wb.ops.reduce_by_key(index, x),
        "scatter_add": lambda: wb.ops.scatter_add(index, x, 10),
    }
    print("1,024 float32, ms: " + "; ".join(f"{name} {gpu_ms(call, 200):.3f}" for name, call in calls.items()))


def twins():
    size = 1 << 24
    x, index = wb.random.normal(0, size, device="cpu"), wb.random.integers(0, size, 0, 1 << 20, device="cpu")
    calls = {
        "sum": lambda: wb.ops.sum(x),
        "cumsum": lambda: wb.ops.cumsum(x),
        "reduce_by_key": lambda: wb.ops.reduce_by_key(np.arange(size) // 16, x),
        "scatter_add": lambda: wb.ops.scatter_add(index, x, 1 << 20),
    }
    print(
        "Twins, 2^24 float32, s: "
        + "; ".join(f"{name} {wall_ms(call, 1, 0) / 1e3:.2f}" for name, call in calls.items())
    )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        twins()
    shared = Bench()
    for part in (sums, axes, scans, by_key, scatters, rows, operators, small):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part(shared)
