"""The host thread, the stream queue and the simulator's loop.

Each thread is a generator that yields wherever the other may get ahead, so that the same code runs on real
threads and under a seeded schedule.
"""

from __future__ import annotations

import random
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from workbench.cases.gpgpusim.gpu import THREADS_PER_BLOCK, Gpu, SimulatedKernel
from workbench.core.errors import require_choice

Thread = Iterator[None]


class Call(NamedTuple):
    """The host works for some steps, and then queues kernels in one go."""

    host_steps: int
    kernels: Sequence[SimulatedKernel]


VERSIONS: dict[str, Callable[[Gpu], bool]] = {
    "original": lambda gpu: False,
    "patch": lambda gpu: True,
    "today": lambda gpu: not gpu.running,
}
"""When a kernel has just finished, does the simulator leave its inner loop? Nothing else differs."""


class Simulation:
    def __init__(self, program: Sequence[Call], version: str) -> None:
        self.program = program
        self.leaves_loop = VERSIONS[require_choice("version", version, VERSIONS)]
        self.log = ["*** GPGPU-Sim Simulator Version 0  [build: the determinism workbench's model] ***"]
        self.gpu = Gpu(self.log)
        self.queue: deque[SimulatedKernel] = deque()
        self.host_is_done = False

    def host(self) -> Thread:
        for call in self.program:
            for _ in range(call.host_steps):
                yield
            self.log += [_announcement(kernel) for kernel in call.kernels]
            self.queue.extend(call.kernels)
        self.host_is_done = True

    def simulator(self) -> Thread:
        while not self.host_is_done or self.has_work():
            if self.has_work():
                self.gpu.init()  # the only reset
                yield from self.inner_loop()
            yield
        self.log.append("GPGPU-Sim: *** exit detected ***")

    def inner_loop(self) -> Thread:
        while self.has_work():  # the race: has the host queued its next kernel yet?
            if self.gpu.retire() and self.leaves_loop(self.gpu):
                return
            while self.queue and self.gpu.can_start(self.queue[0]):
                self.gpu.start(self.queue.popleft())
            if self.gpu.running:
                self.gpu.cycle()
            yield

    def has_work(self) -> bool:
        return bool(self.gpu.running or self.queue)


def _announcement(kernel: SimulatedKernel) -> str:
    shape = f"gridDim= ({kernel.blocks},1,1) blockDim = ({THREADS_PER_BLOCK},1,1) "
    return f"GPGPU-Sim PTX: pushing kernel '{kernel.name}' to stream {kernel.stream}, {shape}"


def on_real_threads(*threads: Thread) -> None:
    """The operating system decides who runs when."""

    def drive(thread: Thread) -> None:
        for _ in thread:
            time.sleep(0)

    with ThreadPoolExecutor(len(threads)) as pool:
        list(pool.map(drive, threads))


def by_seeded_schedule(seed: int, *threads: Thread) -> None:
    """A seeded coin decides, so that any interleaving can be had again."""
    coin, unfinished = random.Random(seed), list(threads)
    while unfinished:
        thread = unfinished[int(coin.random() * len(unfinished))]  # only random() keeps its sequence for ever
        try:
            next(thread)
        except StopIteration:
            unfinished.remove(thread)
