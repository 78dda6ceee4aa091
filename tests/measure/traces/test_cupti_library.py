"""Our calls into CUPTI, against a stand-in that is compiled with CUPTI's own header."""

import ctypes
import re
import subprocess

import pytest

import workbench as wb
from workbench.core.installation import bundled
from workbench.execution.injection import build
from workbench.measure.traces import cupti, cupti_library

STAND_IN = """
#include <cupti_activity.h>
#include <ctime>

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static size_t dropped;
static bool is_on;

extern "C" {
int refusal;
void launch(int grid_x, const char* name) {
  uint8_t* buffer;
  size_t bytes, most;
  if (!is_on) return;
  request(&buffer, &bytes, &most);
  if (!buffer || bytes < 2 * sizeof(Kernel)) return void(++dropped);
  Kernel* records = (Kernel*)buffer;
  records[0].kind = CUPTI_ACTIVITY_KIND_MEMSET;
  Kernel& k = records[1];
  k.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, k.name = name, k.deviceId = 7, k.contextId = 9, k.streamId = 8;
  k.start = (1ull << 40) + 1000 * grid_x, k.end = k.start + 50, k.completed = 1;
  k.gridX = grid_x, k.gridY = 2, k.gridZ = 3, k.blockX = 4, k.blockY = 5, k.blockZ = 6;
  complete(nullptr, 0, buffer, bytes, 2 * sizeof(Kernel));
}
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? (uint8_t*)*record + sizeof(Kernel) : buffer;
  return next < buffer + bytes ? (*record = (CUpti_Activity*)next, CUPTI_SUCCESS) : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc a, CUpti_BuffersCallbackCompleteFunc b) {
  return request = a, complete = b, (CUptiResult)refusal;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return is_on = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return is_on = false, CUPTI_SUCCESS; }
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  return flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  return *count = dropped, dropped = 0, CUPTI_SUCCESS;
}
CUptiResult cuptiGetTimestamp(uint64_t* now) {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return *now = time.tv_sec * 1000000000ull + time.tv_nsec, CUPTI_SUCCESS;
}
CUptiResult cuptiGetResultString(CUptiResult, const char** text) { return *text = "REFUSED", CUPTI_SUCCESS; }
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    try:
        compiler, toolkit = build.find_compiler(), build.find_toolkit()
    except wb.WorkbenchError as error:
        pytest.skip(str(error))
    header = (toolkit.include_folders[-1] / "cupti_activity.h").read_text()
    newest = max(map(int, re.findall(r"CUpti_ActivityKernel(\d+);", header)))
    includes = [f"-isystem{folder}" for folder in (bundled("kernels") / "injection/include", *toolkit.include_folders)]
    path = tmp_path_factory.mktemp("cupti") / "libstandin.so"
    words = [
        *compiler,
        "-shared",
        "-fPIC",
        f"-DKernel=CUpti_ActivityKernel{newest}",
        *includes,
        "-xc++",
        "-",
        "-o",
        path,
    ]
    subprocess.run(words, input=STAND_IN, text=True, check=True)
    return path


@pytest.fixture
def library(compiled, monkeypatch):
    monkeypatch.setattr(cupti, "_load", lambda: cupti_library.load(compiled))
    return ctypes.CDLL(compiled)


def test_each_field_is_read_from_its_place(library):
    with cupti.recording() as recorder:
        library.launch(2, b"_Z5scalePf")
        library.launch(1, b"plain")
        launches, dropped = recorder.take()
    shape = {"grid_y": 2, "grid_z": 3, "block_x": 4, "block_y": 5, "block_z": 6, "device": 7, "stream": 8}
    assert dropped == 0
    assert launches.to_dicts() == [
        {"name": "plain", "grid_x": 1, **shape, "start_ns": 0, "end_ns": 50},
        {"name": "scale(float*)", "grid_x": 2, **shape, "start_ns": 1000, "end_ns": 1050},
    ]


def test_records_without_a_buffer_or_a_name_count_as_dropped(library, monkeypatch):
    with cupti.recording() as recorder:
        library.launch(1, None)
        monkeypatch.setattr(cupti, "FIRST_BUFFER_BYTES", 0)
        assert recorder.take()[1] == 1
        library.launch(1, b"plain")
        launches, dropped = recorder.take()
    assert (launches.height, dropped) == (0, 1)


def test_a_refusal_is_named_and_the_next_capture_works(library):
    refusal = ctypes.c_int.in_dll(library, "refusal")
    refusal.value = 39
    with pytest.raises(wb.WorkbenchError, match=r"CUPTI cannot start \(REFUSED\)"), cupti.recording():
        pass
    refusal.value = 0
    with cupti.recording() as recorder:
        library.launch(1, b"plain")
        assert recorder.take()[0].height == 1


def test_the_real_library_loads_and_has_our_calls():
    try:
        real = cupti_library.load(build.find_cupti())
    except wb.WorkbenchError as error:
        pytest.skip(str(error))
    with pytest.raises(cupti_library.CuptiError, match="CUPTI_ERROR_"):
        real._call("cuptiGetTimestamp", None)
