"""What recording costs: a training step beside PyTorch's DebugMode, the kernel beside a copy, and two long runs.

python -m tests.bench.bench_record [steps] [kernel] [long]
"""

import gc
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import workbench as wb
from tests.bench.timing import gpu_ms, gpu_or_exit, optional_torch
from workbench.core.devices import gpu_available
from workbench.core.fingerprints.taking import fingerprints, memory_of

WIDTHS = (2048, 768)
REQUIRED = {"step": (1.05, 1.08), "module": (1.12, 1.30)}
LONG_STEPS = 100_000


def llama(width, layers=12):
    import transformers

    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": max(width // 64, 1)}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=layers, vocab_size=32000, use_cache=False)
    return transformers.LlamaForCausalLM(config)


def step_ms(torch, step, context, steps, pause=0.6):
    """The mean of steps in a row, so that the recorder's writing thread counts."""
    with ExitStack() as stack:
        context(stack)
        step(), step()
        torch.cuda.synchronize()
        gc.collect()
        time.sleep(pause)  # the names of all values are written once, after the first step
        step()
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter() - started) / steps * 1e3


def training_steps(torch, width):
    from torch.utils._debug_mode import DebugMode

    with torch.device("cuda"):
        model, tokens = llama(width), torch.randint(32000, (8, 1024))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()

    def recording(level):
        return lambda stack: stack.enter_context(wb.record(stack.enter_context(tempfile.TemporaryDirectory()), level))

    def debugging(stack):
        stack.enter_context(DebugMode()), stack.enter_context(DebugMode.log_tensor_hashes())

    steps = 10 if width > 1000 else 20
    contexts = {"plain": lambda _: None, "step": recording("step"), "module": recording("module")}
    rounds = [{name: step_ms(torch, step, context, steps) for name, context in contexts.items()} for _ in range(3)]
    times = {name: statistics.median(each[name] for each in rounds) for name in contexts}
    times |= {
        "operation": step_ms(torch, step, recording("operation"), 6),
        "DebugMode": step_ms(torch, step, debugging, 2, pause=0),
    }
    ratios = {name: ms / times["plain"] for name, ms in times.items()}
    limits = {level: limit[WIDTHS.index(width)] for level, limit in REQUIRED.items()}
    limits["operation"] = ratios["DebugMode"] / 2
    print(f"width {width}: {times['plain']:.1f} ms a step; DebugMode {ratios['DebugMode']:.1f} x")
    for level, limit in limits.items():
        print(f"  {level:10} {ratios[level]:.3f} x (at most {limit:.2f})")
    return all(ratios[level] <= limit for level, limit in limits.items())


def kernel(cupy):
    data = cupy.random.default_rng(0).standard_normal(1 << 28, np.float32)
    other = cupy.empty_like(data)
    copy_ms = gpu_ms(lambda: other.data.copy_from_device_async(data.data, data.nbytes))
    print(f"a copy moves {2 * data.nbytes / copy_ms / 1e9:.2f} TB/s")
    halves, square = data.astype(np.float16), data.reshape(1 << 14, -1)
    cases = {
        "float32": [data],
        "float16": [halves],
        "int64": [data.view(np.int64)],
        "128 arrays of float32": cupy.split(data, 128),
        "float32, transposed": [square.T],
        "float16, channels last": [halves.reshape(256, 64, 64, 256).transpose(0, 3, 1, 2)],
        "float16, heads swapped": [halves.reshape(128, 1024, 32, 64).transpose(0, 2, 1, 3)],
    }
    for name, arrays in cases.items():
        memories = [memory_of(array) for array in arrays]
        ms = gpu_ms(lambda memories=memories: [fingerprints(memories) for _ in range(4)], repeats=5) / 4
        print(f"  {name:24} {sum(array.nbytes for array in arrays) / ms / 1e9:.2f} TB/s")


def record_long_run(folder):
    """The rows of the 12-layer Llama's 111 parameters, on tensors so small that 100,000 steps take minutes."""
    import torch

    torch.manual_seed(0), torch.set_num_threads(1)
    model = torch.nn.ParameterList(torch.randn(8) for _ in range(111))
    optimizer, gradients = torch.optim.SGD(model.parameters(), 1e-3, foreach=True), torch.zeros(111, 8)
    for parameter, gradient in zip(model, gradients, strict=True):
        parameter.grad = gradient
    with wb.record(folder, "step"):
        for step in range(LONG_STEPS):
            gradients.normal_()
            gradients[40] *= 1.5 if folder.endswith("b") and step == LONG_STEPS - 1000 else 1
            optimizer.step()
            if step in (LONG_STEPS // 10, LONG_STEPS - 1):
                print(f"  memory at step {step:,}: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


def long_runs():
    with tempfile.TemporaryDirectory() as scratch:
        folders = [f"{scratch}/{name}" for name in "ab"]
        code = "import sys; from tests.bench.bench_record import record_long_run; record_long_run(sys.argv[1])"
        for job in [subprocess.Popen([sys.executable, "-c", code, folder]) for folder in folders]:
            job.wait()
        size = sum(path.stat().st_size for path in Path(folders[0]).iterdir()) / 1e9
        code = "import resource, sys, workbench as wb; print(wb.compare_runs(*sys.argv[1:]).first.step, "
        code += "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
        started = time.perf_counter()
        step, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", code, *folders]).split())
        seconds = time.perf_counter() - started
    print(f"{LONG_STEPS:,} steps: {size:.2f} GB; step {step:,} found in {seconds:.1f} s and {kilobytes / 1e6:.2f} GB")
    return size < 2 and seconds < 30 and kilobytes < 2e6 and step == LONG_STEPS - 1000


def main():
    parts, is_met = sys.argv[1:] or ["kernel", "steps"], []
    if "long" in parts:
        is_met.append(long_runs())
    if gpu_available() or parts != ["long"]:
        cupy = gpu_or_exit("bench_record")
        if "kernel" in parts:
            kernel(cupy)
        if "steps" in parts and (torch := optional_torch()):
            is_met += [training_steps(torch, width) for width in WIDTHS]
    return int(not all(is_met))


if __name__ == "__main__":
    sys.exit(main())
