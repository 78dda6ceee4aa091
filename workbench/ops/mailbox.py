"""Reads a kernel's result from mapped host memory, without a stream sync. See kernels/ops/mailbox.cuh."""

from __future__ import annotations

import ctypes
import platform

from workbench.core.devices import wait_for_gpu

_WORDS = 8
_FOR_EVERY_GPU = 1 | 2  # cudaHostAllocPortable and cudaHostAllocMapped
_NOT_READY = 600  # cudaErrorNotReady
_READS_STAY_IN_ORDER = platform.machine() in ("x86_64", "AMD64")  # elsewhere the words could overtake the flag

_idle: list[Mailbox] = []


class Mailbox:
    """Take one, give its `address` to one kernel on the current stream, and `collect` it.

    Its memory is never freed, so after an interrupt a late kernel still writes to nothing else.
    """

    def __init__(self) -> None:
        import cupy

        self._current_stream, self._query = cupy.cuda.get_current_stream, cupy.cuda.runtime.streamQuery
        self.address: int = cupy.cuda.runtime.hostAlloc(8 * _WORDS, _FOR_EVERY_GPU)
        self._memory = (ctypes.c_uint64 * _WORDS).from_address(self.address)
        self._memory[0] = 0

    @staticmethod
    def take() -> Mailbox:
        try:
            return _idle.pop()
        except IndexError:
            return Mailbox()

    def collect(self, count: int) -> list[int]:
        """Wait for the first `count` words, and give the mailbox back."""
        memory, stream = self._memory, self._current_stream().ptr
        while not (_READS_STAY_IN_ORDER and memory[0]):
            # `Stream.done` would take a failed stream for a busy one.
            if (status := self._query(stream)) != _NOT_READY:
                if status:
                    wait_for_gpu()  # raises, and names the failure
                break
        words, memory[0] = memory[1 : count + 1], 0
        _idle.append(self)
        return words
