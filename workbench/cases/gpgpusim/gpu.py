"""The simulated GPU: two clocks, the kernels that run, and the counters that it prints."""

from __future__ import annotations

import time
from dataclasses import dataclass

THREADS_PER_BLOCK = 32

# The memory clock has three edges in every seven cycles of the cores.
_MEMORY_EDGES, _CORE_CYCLES = 3, 7


@dataclass(frozen=True)
class SimulatedKernel:
    """Each thread makes `loads` loads, and each load waits for an edge of the memory clock."""

    name: str
    blocks: int
    loads: int
    stream: int = 0

    @property
    def instructions(self) -> int:
        return self.blocks * THREADS_PER_BLOCK * self.loads


@dataclass
class _Running:
    kernel: SimulatedKernel
    loads_done: int = 0


class Gpu:
    def __init__(self, log: list[str]) -> None:
        self.log = log
        self.running: list[_Running] = []
        self.resets = 0
        self._cycles = self._instructions = self._phase = 0
        self._earlier_cycles = self._earlier_instructions = 0
        self._launched: list[SimulatedKernel] = []
        self._printed = 0
        self._began = time.perf_counter()

    def init(self) -> None:
        """Reset the per-kernel counters, the clocks' phase and the cores. A kernel on the cores starts again."""
        self._earlier_cycles += self._cycles
        self._earlier_instructions += self._instructions
        self._cycles = self._instructions = self._phase = 0
        for running in self.running:
            running.loads_done = 0
        self.resets += 1

    def can_start(self, kernel: SimulatedKernel) -> bool:
        """A stream runs one kernel at a time, and stream 0 runs beside no other."""
        streams = {running.kernel.stream for running in self.running}
        return not streams or (kernel.stream != 0 and not streams & {0, kernel.stream})

    def start(self, kernel: SimulatedKernel) -> None:
        self.running.append(_Running(kernel))
        self._launched.append(kernel)

    def cycle(self) -> None:
        self._cycles += 1
        edges, self._phase = divmod(self._phase + _MEMORY_EDGES, _CORE_CYCLES)
        for running in self.running:
            running.loads_done += edges
            self._instructions += edges * running.kernel.blocks * THREADS_PER_BLOCK

    def retire(self) -> bool:
        """Whether a kernel has finished. If so, take it off the cores and print the statistics."""
        unfinished = [running for running in self.running if running.loads_done < running.kernel.loads]
        if len(unfinished) == len(self.running):
            return False
        self.running = unfinished
        self.log.append(self._statistics())
        self._printed = len(self._launched)
        return True

    def _statistics(self) -> str:
        """Like the simulator, name the kernels that were launched since the last block."""
        uids = range(self._printed + 1, len(self._launched) + 1)
        total, seconds = self._earlier_instructions + self._instructions, time.perf_counter() - self._began
        return "\n".join(
            [
                "kernel_name = " + "".join(f"{self._launched[uid - 1].name} " for uid in uids),
                "kernel_launch_uid = " + "".join(f"{uid} " for uid in uids),
                f"gpu_sim_cycle = {self._cycles}",
                f"gpu_sim_insn = {self._instructions}",
                f"gpu_tot_sim_cycle = {self._earlier_cycles + self._cycles}",
                f"gpu_tot_sim_insn = {total}",
                f"gpu_total_sim_rate={total / max(seconds, 1e-9):.0f}",
                f"gpgpu_simulation_time = 0 days, 0 hrs, 0 min, {seconds:.0f} sec ({seconds:.0f} sec)",
            ]
        )
