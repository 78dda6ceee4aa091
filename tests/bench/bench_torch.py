"""`wb.deterministic(torch=True)` beside PyTorch's default and its own flag: common calls, and two models in training.

python -m tests.bench.bench_torch [calls] [training]
"""

import statistics
import sys
import warnings
from contextlib import contextmanager, nullcontext
from functools import partial

import workbench as wb
from tests.bench.timing import gpu_ms, gpu_or_exit, optional_torch

ROUNDS, RUNS, STEPS = 7, 10, 10


@contextmanager
def flag(torch, warn_only=False):
    torch.use_deterministic_algorithms(True, warn_only=warn_only)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch.use_deterministic_algorithms(False)


def distinct(torch, call):
    seen = []
    for _ in range(RUNS):
        result = call()
        if not any(torch.equal(result, each) for each in seen):
            seen.append(result)
    return len(seen)


def calls(torch, workloads):
    """The modes take turns, since the short calls follow the CPU's speed, which drifts."""
    print(f"\nMedian ms of {ROUNDS} rounds of 15 calls, and the distinct results of {RUNS}")
    print(f"{'':52}{'default':>14}{'flag':>14}{'switch':>14}")
    modes = (nullcontext, partial(flag, torch), partial(wb.deterministic, torch=True))
    for name, call in (workloads.common_calls() | workloads.other_shapes()).items():
        times, results = {mode: [] for mode in modes}, {}
        for mode in modes * ROUNDS:
            with mode():
                try:
                    times[mode].append(gpu_ms(call, 15))
                    results[mode] = results.get(mode) or distinct(torch, call)
                except RuntimeError as error:
                    if "does not have a deterministic implementation" not in str(error):
                        raise
        cells = [f"{statistics.median(ms):.3f} ({results[mode]:2})" if ms else "refused" for mode, ms in times.items()]
        print(f"{name:52}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


def training(torch, workloads):
    print(f"\nMedian ms of a step, and the checkpoints of two trainings of {STEPS} steps")
    modes = {
        "default": nullcontext,
        "flag, warn_only": partial(flag, torch, warn_only=True),  # without which it refuses the segmentation
        "switch": partial(wb.deterministic, torch=True),
    }
    for build in (workloads.segmentation, workloads.graph_network):
        try:
            untrained = build()
        except ModuleNotFoundError as error:
            print(f"{build.__name__}: not run, because {error.name} is not installed")
            continue
        for name, mode in modes.items():
            checkpoints = []
            for _ in range(2):
                model, step = workloads.training(*untrained)
                with mode():
                    ms = gpu_ms(step, STEPS - 2, warm_up=2)
                checkpoints.append(model.state_dict().values())
            verdict = "equal" if all(map(torch.equal, *checkpoints)) else "differ"
            print(f"{build.__name__:16}{name:18}{ms:8.1f}  {verdict}", flush=True)


def main():
    gpu_or_exit("bench_torch")
    if (torch := optional_torch()) is None:
        print("bench_torch: not run, because it needs a CUDA build of PyTorch")
        return
    from tests.ops.torch_switch import workloads

    print(f"PyTorch {torch.__version__}")
    for part in (calls, training):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part(torch, workloads)


if __name__ == "__main__":
    main()
