"""Kernels that ran, but that a trace does not show."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

import workbench as wb
from tests.measure.traces import writers
from workbench.cli import main
from workbench.measure.traces import cupti

GRAPH_COLUMNS = "start, end, deviceId, contextId, streamId, correlationId, globalPid, graphId, graphExecId"


def says(result, words):
    return any(words in caveat for caveat in result.caveats)


def export(path, graphs=(), kernels=writers.LAUNCHES[:2], warning=""):
    """The graphs run between the first two kernels."""
    with closing(sqlite3.connect(writers.nsys_sqlite(path, kernels))) as database, database:
        database.execute(f"CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE ({GRAPH_COLUMNS})")
        for start, graph in enumerate(graphs, writers.start_ns(0) + 1):
            row = (start, start + 5, graph, graph + 1)
            database.execute("INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (?, ?, 0, 1, 7, 0, NULL, ?, ?)", row)
        database.execute("CREATE TABLE DIAGNOSTIC_EVENT AS SELECT ? AS text", (warning,))
    return path


def test_whole_graphs_are_launches(tmp_path):
    trace = wb.read_trace(export(tmp_path / "a", [9, 2, 9]))
    first, second = (name for name, _, _ in writers.LAUNCHES[:2])
    assert trace.launches["name"].to_list() == [first, "CUDA graph 2", "CUDA graph 1", "CUDA graph 2", second]
    assert "the kernels inside 3 CUDA graph launches were not recorded" in trace.summary
    assert wb.read_trace(export(tmp_path / "b", [4], kernels=[])).launches["duration_ns"].to_list() == [5]


@pytest.mark.parametrize(
    ("graphs", "verdict", "code"), [([12, 15], "identical", 3), ([5, 2], "reordered", 1), ([2], "different-work", 1)]
)
def test_whole_graphs_are_compared_and_named_beside_the_verdict(tmp_path, graphs, verdict, code):
    paths = export(tmp_path / "a", [2, 5]), export(tmp_path / "b", graphs)
    order = wb.load(wb.compare_traces(paths).save(tmp_path / "order.wb"))
    assert (order.verdict, main(["compare", *map(str, paths)])) == (verdict, code)
    assert "the kernels inside CUDA graphs were not recorded" in order.summary
    assert says(order, "--cuda-graph-trace=node")


@pytest.mark.parametrize(
    ("warning", "caveats", "excerpt"),
    [
        ("Profiling has started.", 0, False),
        ("Not all CUDA events might have been collected.", 1, False),
        ("Number of incomplete CUPTI events dropped: 3", 1, True),
    ],
)
def test_an_exports_own_warnings(tmp_path, warning, caveats, excerpt):
    trace = wb.read_trace(export(tmp_path / "a", warning=warning))
    assert (len(trace.caveats), trace.excerpt, trace.whole_graphs) == (caveats, excerpt, 0)


def test_the_csv_report_cannot_tell_whether_graphs_ran(read):
    assert says(read(writers.nsys(writers.LAUNCHES)), "--cuda-graph-trace=node")


def test_kineto_names_launch_calls_without_a_kernel(read):
    calls = ["cudaLaunchKernel", "cudaGraphLaunch", "cuLaunchKernelEx", "cudaMemcpyAsync", "hipLaunchKernel"]
    events = [{"ph": "X", "name": name, "args": {"correlation": number}} for number, name in enumerate(calls)]
    events += [
        {"ph": phase, "cat": "kernel", "name": phase, "ts": 1, "args": {"correlation": number}}
        for phase, number in (("X", 0), ("B", 4), ("E", 4))
    ]
    trace = read(json.dumps({"traceEvents": events}))
    assert (trace.launches["name"].to_list(), says(trace, "for 2 launch calls")) == (["X", "B"], True)


def test_a_record_that_capture_cannot_read_counts_as_dropped(monkeypatch):
    monkeypatch.setattr(cupti.devices, "wait_for_every_gpu", lambda: None)
    library = SimpleNamespace(flush=lambda: None, dropped=lambda: 0, timestamp=cupti.time.time_ns)
    fields = dict.fromkeys(cupti._COLUMNS, 1)
    recorder = cupti.Recorder(library)
    recorder.keep([SimpleNamespace(**fields | {"name": name}) for name in (None, b"fill")])
    launches, dropped = recorder.take()
    assert (launches["name"].to_list(), dropped) == (["fill"], 1)
