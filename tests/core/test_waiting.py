"""What a wait makes of CUDA's statuses, on a stand-in for the driver so that it needs no GPU."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench.core import devices
from workbench.ops import mailbox

NOT_READY, ILLEGAL_ADDRESS, CAPTURE_UNSUPPORTED = 600, 700, 900


@pytest.fixture
def collect(monkeypatch):
    """Waits for a mailbox that holds 7 but is never flagged, while the stream gives these statuses and no more."""

    def collect(*statuses):
        memory, answers = (ctypes.c_uint64 * 8)(0, 7), iter(statuses)
        runtime = SimpleNamespace(hostAlloc=lambda *_: ctypes.addressof(memory), streamQuery=lambda _: next(answers))
        cuda = SimpleNamespace(runtime=runtime, get_current_stream=lambda: SimpleNamespace(ptr=0))
        driver = SimpleNamespace(cuCtxSynchronize=lambda: statuses[-1], cuGetErrorName=lambda *_: 0)
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
        monkeypatch.setattr(devices, "_driver", lambda: driver)
        monkeypatch.setattr(mailbox, "_idle", [])
        return mailbox.Mailbox().collect(1)

    return collect


def test_the_wait_lasts_until_the_stream_is_idle(collect):
    assert collect(NOT_READY, NOT_READY, 0) == [7]


@pytest.mark.parametrize(
    ("status", "message"), [(ILLEGAL_ADDRESS, "kernel failed with 700"), (CAPTURE_UNSUPPORTED, "captures a CUDA graph")]
)
def test_a_stream_that_will_never_be_idle_ends_the_wait(collect, status, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        collect(NOT_READY, status)
