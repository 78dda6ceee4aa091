"""TensorFlow, JAX and PyTorch's counters; what we refuse by name; and NVTX ranges."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import workbench as wb
from tests.measure.traces import writers


def trace(*events):
    return json.dumps({"traceEvents": events})


def test_a_real_tensorflow_timeline(shared_files):
    found = wb.read_trace(shared_files / "tensorflow_timeline.json")
    assert (found.format, found.launches["stream"].to_list()) == ("tensorflow", [12] * 38)
    assert found.launches["name"][:3].to_list() == ["MatMul", "Prod", "BiasAdd"]


def test_real_counters(shared_files):
    found = wb.read_trace(shared_files / "kineto_counters.json.gz")
    assert (found.launches.height, found.launches["name"].n_unique()) == (77, 16)
    fma = found.counters.filter(position=1, counter="smsp__sass_thread_inst_executed_op_ffma_pred_on.sum")
    assert fma["value"].to_list() == [9_119_334_400]


def test_real_rocprofv3_json(shared_files):
    with pytest.raises(wb.WorkbenchError, match=r"rocprofv3's JSON.*--output-format csv"):
        wb.read_trace(shared_files / "rocprofv3_results.json.gz")


@pytest.mark.parametrize(("writer", "tool"), [(writers.tensorflow, "tensorflow"), (writers.xla, "xla")])
def test_tracks_may_be_named_after_their_events(read, writer, tool):
    found = read(trace(*json.loads(writer(writers.LAUNCHES))["traceEvents"][::-1]))
    assert (found.format, found.launches["name"].to_list()) == (tool, [name for name, _, _ in writers.LAUNCHES])


def test_counters_follow_their_launches_into_start_order(read):
    ranges = [{"ph": "X", "cat": "cuda_profiler_range", "name": f"k{n}", "ts": n, "args": {"c": n}} for n in (2, 1)]
    found = read(trace(*ranges))
    assert found.launches.select("name", "start_ns").rows() == [("k1", None), ("k2", None)]
    assert found.counters.select("position", "value").rows() == [(0, 1), (1, 2)]


def test_a_trace_that_xla_has_capped_is_an_excerpt(read, monkeypatch):
    monkeypatch.setattr("workbench.formats.traces.readers.kineto.XLA_MOST_EVENTS", 5)
    assert read(writers.xla(writers.LAUNCHES)).excerpt


@pytest.mark.parametrize(
    ("process", "event"),
    [
        ("/job:localhost/replica:0/task:0/gpu:0 Compute", {"cat": "Op"}),
        ("/device:TPU:0", {}),
        ("GPU0", {"cat": "anything"}),
        ("python", {"pid": "CUDA functions"}),
        ("python", {"cat": "gpu_kernel"}),
        ("python", {"args": {"KernelName": "k"}}),
    ],
)
def test_kernels_in_an_unknown_layout_do_not_read_as_none(read, process, event):
    title = {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": process}}
    with pytest.raises(wb.WorkbenchError, match="such as 'k', but no kernel launches in a layout that we read"):
        read(trace(title, {"ph": "X", "name": "k", "pid": 1, "ts": 1} | event))


def test_jax_on_the_cpu_launches_nothing(tmp_path):
    jax = pytest.importorskip("jax")
    with jax.profiler.trace(tmp_path), jax.default_device(jax.devices("cpu")[0]):
        (jax.numpy.ones(4) * 2).block_until_ready()
    assert wb.read_trace(next(tmp_path.rglob("*.trace.json.gz"))).launches.is_empty()
    with pytest.raises(wb.WorkbenchError, match=r"trace\.json\.gz file beside it"):
        wb.read_trace(next(tmp_path.rglob("*.xplane.pb")))


@pytest.mark.gpu
def test_jax_on_the_gpu(tmp_path):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX's build for the GPU")
    # In a process of its own, since CUPTI serves one profiler.
    script = f"""
import jax
x, double = jax.numpy.ones(1 << 20), jax.jit(lambda x: 2 * x)
double(x).block_until_ready()
with jax.profiler.trace({str(tmp_path)!r}):
    jax.block_until_ready([double(x) for _ in range(3)])
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    )
    found = wb.read_trace(next(tmp_path.rglob("*.trace.json.gz")))
    assert (found.format, found.launches.height, found.launches["blocks"].null_count()) == ("xla", 3, 0)


@pytest.mark.parametrize(
    ("text", "tool", "command"),
    [
        ('{"rocprofiler-sdk-tool":[{"metadata":{}}]}', "rocprofv3", "--output-format csv"),
        (" Start (ns)  Duration (ns)  CorrId  GrdX  GrdY  GrdZ  BlkX  BlkY  Name", "Nsight Systems", "--format csv"),
        (" Time (%)  Total Time (ns)  Instances  Avg (ns)  Name", "Nsight Systems", "cuda_gpu_trace"),
        ("   Start  Duration            Grid Size      Block Size     Regs*  Name", "nvprof", "--csv"),
        ("            Type  Time(%)      Time     Calls       Avg       Min       Max  Name", "nvprof", "--csv"),
        ("  add(int) (4, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 9.0", "Nsight Compute", "ncu --csv"),
    ],
)
def test_default_outputs_name_their_tool_and_the_command(read, tmp_path, text, tool, command):
    words = f"holds {tool}'s .*{re.escape(command)}"
    with pytest.raises(wb.WorkbenchError, match=words):
        read("loss 0.5\n" * 40_000 + text + "\n")
    with pytest.raises(wb.WorkbenchError, match=words):  # and are not taken for logs
        wb.compare(tmp_path / "trace", tmp_path / "trace")


def test_rocprofv3s_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "results.db")) as database:
        database.execute("CREATE TABLE rocpd_info_node_1 (id)")
    with pytest.raises(wb.WorkbenchError, match="rocpd convert -i"):
        wb.read_trace(tmp_path / "results.db")


def test_an_nvtx_range_in_only_one_file_is_no_difference(read, tmp_path):
    def csv(*names):
        return read(writers.nsys([(name, 1, 1) for name in names]))

    database = writers.nsys_sqlite(tmp_path / "db", [(name, 1, 1) for name in ("fill", "operator/<int>", "sum")])
    order = wb.compare_traces([csv("step 1/fill", "net/layer.0/operator/<int>", "sum"), database])
    assert order.verdict == "identical"
    assert "NVTX" in order.caveats[-1]
    assert wb.compare_traces([csv("a/sum", "a/operator/<int>", "a/fill"), database]).verdict == "reordered"
    assert wb.compare_traces([csv("a/fill", "a/operator/<int>", "a/max"), database]).verdict == "different-work"
    assert wb.compare_traces([csv("a/k", "b/k"), csv("b/k", "a/k")]).verdict == "reordered"
