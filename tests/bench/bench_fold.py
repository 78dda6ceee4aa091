"""The cost of one run in `wb.repeat`, beside what people write by hand.

The repeated function only hands out ready arrays, so the time is the harness's. It is the wall time of the whole
`wb.repeat` call, set-up and final summary included, divided by the runs.
"""

import hashlib
import itertools

import numpy as np

import workbench as wb
from tests.bench.timing import gpu_or_exit, optional_torch, wall_ms


def outputs(xp, size, varying):
    """Eight arrays. If `varying`, nearly every element of each is up to 16 ULP from the others'."""
    rng = xp.random.default_rng(0)
    first = rng.standard_normal(size, dtype=np.float32)
    if not varying:
        return [first.copy() for _ in range(8)]
    steps = (rng.integers(-8, 9, size).astype(np.int32) for _ in range(8))
    return [(first.view(np.int32) + step).view(np.float32) for step in steps]


def repeat_ms(arrays, runs):
    return wall_ms(lambda: wb.repeat(itertools.cycle(arrays).__next__, runs=runs, progress=False), 3) / runs


def by_hand_ms(xp, arrays, runs, fetch=lambda array: array, everything=False):
    """A loop that gathers the differing count, extremes and largest ULP distance with array operations.

    With `everything` it also gathers the rest: digest, first index, flips per bit and ULP histogram.
    """

    def ordered(values):
        bits = values.view(np.int32).astype(np.int64)
        return xp.where(bits < 0, -(bits & 0x7FFFFFFF), bits)

    first = fetch(arrays[0])
    low, high, keys = first.copy(), first.copy(), ordered(first)
    flips, histogram, rows = np.zeros(32, np.int64), np.zeros(65, np.int64), []

    def loop():
        for run in range(runs):
            now = fetch(arrays[1 + run % 7])
            flipped = now.view(np.uint32) ^ first.view(np.uint32)
            # cupy.count_nonzero runs in one block; sum goes through CUB.
            differing = np.count_nonzero(flipped) if xp is np else int(xp.minimum(flipped, 1).sum())
            row = [differing, hashlib.sha1(now).digest() if everything else None]
            if differing:
                xp.minimum(low, now, out=low)
                xp.maximum(high, now, out=high)
                ulps = abs(ordered(now) - keys)
                row.append(int(ulps.max()))
                if everything:
                    row.append((flipped != 0).argmax())
                    flips[:] += [np.count_nonzero(flipped & np.uint32(1 << bit)) for bit in range(32)]
                    histogram[:] += np.bincount(np.frexp(ulps)[1], minlength=65)
            rows.append(row)

    return wall_ms(loop, 1, warm_up=int(xp is not np)) / runs


def host():
    print("Host, ms a run")
    for size, varying, runs in ((1 << 22, True, 20), (1 << 22, False, 50), (1024, True, 2000), (1024, False, 2000)):
        arrays = outputs(np, size, varying)
        ours, theirs = repeat_ms(arrays, runs), by_hand_ms(np, arrays, runs, everything=True)
        print(
            f"  {size:>9,} float32, {'varying' if varying else 'identical':9}  wb.repeat {ours:.3f}  NumPy {theirs:.3f}"
        )


def device():
    cupy, torch = gpu_or_exit("Fold"), optional_torch()
    for size, varying, runs, required, goal in (
        (1 << 26, True, 1000, 0.55, 0.36),
        (1 << 26, False, 1000, 0.26, 0.19),
        (1024, True, 10_000, 0.05, 0.02),
        (1024, False, 10_000, 0.05, 0.02),
    ):
        arrays = outputs(cupy, size, varying)
        print(f"  {size:,} float32, {'varying' if varying else 'identical'}; required {required} ms, goal {goal} ms")
        print(f"    wb.repeat {repeat_ms(arrays, runs):.4f} over {runs:,} runs, {repeat_ms(arrays, 100):.4f} over 100")
        times = {
            "CuPy operations": by_hand_ms(cupy, arrays, 20),
            "copy + NumPy": by_hand_ms(np, arrays, 1 if size > 1024 else 100, cupy.asnumpy),
            "cupy.array_equal": wall_ms(lambda a=arrays: bool(cupy.array_equal(a[0], a[1])), 50),
        }
        if torch:
            pair = [torch.from_dlpack(array) for array in arrays[:2]]
            times["torch.equal"] = wall_ms(lambda pair=pair: torch.equal(*pair), 50)
        print("    " + "; ".join(f"{name} {ms:.4g}" for name, ms in times.items()))
    many_arrays(cupy, torch)


def many_arrays(cupy, torch):
    for varying in (False, True):
        runs = [[part.copy() for part in run.reshape(200, -1)] for run in outputs(cupy, 200 * 1024, varying)]
        kinds = {"CuPy": runs}
        print(f"  200 arrays of 1,024 float32, {'varying' if varying else 'identical'}; required 0.8 ms")
        if torch:
            tensors = kinds["PyTorch"] = [[torch.from_dlpack(part) for part in run] for run in runs]
            first = torch.cat(tensors[0])
            peer = wall_ms(lambda a=first, b=tensors[1]: torch.equal(a, torch.cat(b)), 50)
            print(f"    torch.cat and torch.equal {peer:.4g}")
        for name, each in kinds.items():
            long, short = repeat_ms(each, 1000), repeat_ms(each, 100)
            print(f"    {name}: wb.repeat {long:.3f} over 1,000 runs, {short:.3f} over 100")


if __name__ == "__main__":
    host()
    device()
