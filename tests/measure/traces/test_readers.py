"""The traps of single formats."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

import workbench as wb
from tests.measure.traces import fuzz, writers

NSYS = writers.nsys(writers.LAUNCHES)


def column(trace, name="name"):
    return trace.launches[name].to_list()


def says(trace, words):
    return any(words in caveat for caveat in trace.caveats)


def test_nvbit_reads_glued_and_reworded_lines(read):
    trace = read(
        "step 1 - loading...kernel 0 - a - #thread-blocks 4, kernel instructions 10, total instructions 10\n"
        "kernel b captured by cuda graph\n"
        "kernel 1 - b - #thread-blocks 0,  kernel instructions 0, total instructions 10\n"
        "  N = 1024\n"
        "Total app instructions: 10\n"
    )
    assert trace.launches.select("name", "blocks", "instructions").rows() == [("a", 4, 10), ("b", None, None)]
    assert (trace.opcodes.height, trace.truncated, trace.excerpt) == (0, False, False)


def test_nvbit_keeps_only_opcodes_that_add_up(read):
    text = writers.nvbit([("a", 1, 100), ("b", 2, 50)]).replace("  MOV = 5\n", "  MOV = 5\n  SIZE = 64\n", 1)
    first = [(0, "EXIT", 1), (0, "HGMMA.64x8x16.F32", 94), (0, "MOV", 5)]
    assert read(text).opcodes.rows() == [*first, (1, "EXIT", 2), (1, "HGMMA.64x8x16.F32", 43), (1, "MOV", 5)]
    cut = read(text.removesuffix("  MOV = 5\n"))
    assert (cut.truncated, column(cut), cut.opcodes.rows()) == (True, ["a", "b"], first)


def test_nvbit_sees_a_cut_inside_the_last_number(read):
    trace = read(writers.nvbit([("a", 1, 100), ("b", 2, 50)], opcodes=False)[:-2])
    assert (trace.truncated, column(trace)) == (True, ["a"])


def test_nvbit_misses_the_closing_total(read):
    text = "  START_GRID_NUM = 0 - Beginning\n" + writers.nvbit([("a", 1, 100)], opcodes=False)
    assert read(text).truncated
    assert not read(text + "Total app instructions: 100\n").truncated


def test_nvbit_checks_the_running_total(read):
    lines = list(writers.nvbit_lines(writers.LAUNCHES))
    assert says(read(writers.lines(lines[2:])), "begins at kernel 2")
    assert says(read(writers.lines(lines[0], lines[2:])), "missing before position 1")
    assert says(read(writers.lines(lines, lines)), "several runs")


def test_gpgpusim_skips_empty_blocks_and_launches_without_one(read):
    push = "GPGPU-Sim PTX: pushing kernel '{}' to stream 3, gridDim= (2,3,1) blockDim = (8,1,1) \n".format
    empty, block = writers.simulator_block([], 0, 0, (0, 0)), writers.simulator_block(["a"], 5, 9, (5, 9))
    trace = read(empty + push("a") + block + "gpu_sim_cycle_parition_util = 3\n" + empty + push("b"))
    assert trace.launches.select("name", "blocks", "stream", "instructions").rows() == [("a", 6, 3, 9)]
    assert trace.truncated
    assert says(trace, "never got a block")


def test_gpgpusim_sees_a_cut_in_a_block_or_before_the_exit(read):
    text = "-gpgpu_n_clusters  80 # clusters\n" + writers.gpgpusim(writers.MANGLED)
    assert (read(text).truncated, read(text).settings) == (False, {"gpgpu_n_clusters": "80"})
    assert read(text[: text.rindex("GPGPU-Sim: *** exit")]).truncated
    assert read(text[text.index("\n") : text.rindex("gpgpu_simulation_time")]).truncated


def test_a_table_that_ends_inside_its_header_was_cut(read):
    assert read(writers.accelsim([])[:-9]).truncated


def test_gpgpusim_names_old_blocks_by_their_launches(read):
    lines = writers.gpgpusim(writers.MANGLED).splitlines()
    trace = read(writers.lines(line for line in lines if not line.startswith("kernel_")))
    assert trace.launches.select("name", "blocks", "instructions").rows() == writers.MANGLED


def test_gpgpusim_reads_accelsim_headers(samples):
    launch = wb.read_trace(samples / "gpgpusim" / "accelsim_v4.2.0_lud.txt").launches.row(0, named=True)
    assert (launch["blocks"], launch["threads"], launch["stream"], launch["instructions"]) == (1, 16, 0, 16354)


def test_accelsim_reads_a_fork_and_wrapped_counts(read):
    header, row = writers.accelsim([("k", 1, -1)]).splitlines()
    trace = read(f"device_id, stream_id, {header}\n1, 5, {row}\n")
    assert trace.launches.select("name", "device", "stream", "instructions").rows() == [("k", 1, 5, 2**32 - 1)]
    assert says(trace, "wrapped")


def test_accelsim_counts_the_files_of_a_kernelslist(read):
    text = "MemcpyHtoD,0x00007f32c5500000,800\nkernel-1.traceg\nkernel-2-ctx_0x3e293ea0.trace.xz\n"
    assert (column(read(text)), read(text).truncated) == ([None, None], False)
    assert (column(read(text[:-12])), read(text[:-12]).truncated) == ([None], True)


def test_kineto_sorts_by_exact_start_and_reads_old_events(read):
    event = '{{"ph": "X", "cat": "Kernel", "name": "{}", "pid": 0, "tid": "stream 7", "ts": {}, "dur": 1}}'.format
    trace = read(f"[{event('late', '1682725898082228.002')},\n{event('early', '1682725898082228.001')},]")
    assert trace.launches.select("name", "start_ns", "stream").rows() == [
        ("early", 1682725898082228001, 7),
        ("late", 1682725898082228002, 7),
    ]


def test_kineto_takes_no_annotation_for_a_kernel(read):
    events = [{"ph": "X", "cat": "gpu_user_annotation", "name": "kernel", "ts": 1}, {"ph": "f", "cat": "kernel"}]
    assert column(read(json.dumps({"traceEvents": events}))) == []


def test_kineto_tells_damage_from_a_cut(read):
    with pytest.raises(wb.WorkbenchError, match="not valid JSON"):
        read(writers.kineto(writers.LAUNCHES).replace('"fill"', "fill", 1))


def test_sqlite_is_sorted_and_left_untouched(tmp_path):
    path = writers.nsys_sqlite(tmp_path / "what? #1%.sqlite", writers.LAUNCHES)
    before = path.read_bytes()
    trace = wb.read_trace(path)
    assert (trace.format, column(trace)) == ("nsys", [name for name, _, _ in writers.LAUNCHES])
    assert (column(trace, "blocks"), column(trace, "duration_ns")) == ([2, 1200, 2, 1], [1250] * 4)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_sqlite_packed_empty_cut_or_foreign(read, tmp_path):
    content = writers.nsys_sqlite(tmp_path / "full", writers.LAUNCHES).read_bytes()
    assert len(column(read(gzip.compress(content)))) == 4
    assert column(wb.read_trace(writers.nsys_sqlite(tmp_path / "empty", []))) == []
    with pytest.raises(wb.WorkbenchError, match="cut short or is damaged"):
        read(content[:5000])
    with closing(sqlite3.connect(tmp_path / "other")) as database:
        database.execute("CREATE TABLE people (name)")
    with pytest.raises(wb.WorkbenchError, match="The formats are"):
        wb.read_trace(tmp_path / "other")


def test_nsys_takes_units_from_the_header_and_sorts(read):
    header = "Start(sec),Duration(usec),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Strm,Name\n"
    trace = read(
        header + "2.000000001,1.5,1,1,1,1,1,1,7,range/b\n1.25,2,1,1,1,1,1,1,7,a\n1,1,None,,,,,,7,[CUDA memset]\n"
    )
    assert trace.launches.select("name", "start_ns", "duration_ns").rows() == [
        ("a", 1_250_000_000, 2000),
        ("range/b", 2_000_000_001, 1500),
    ]


def test_nsys_knows_a_kernel_by_its_grid_and_not_by_its_name(read):
    trace = read(writers.nsys([("None", 1, 0)]).replace("[CUDA memcpy Host-to-Device]", "Graph 2"))
    assert column(trace) == ["None"]
    assert says(trace, "'Graph 2'")


def test_rocprof_reads_the_timestamps_of_rocprofiler_compute(read):
    header = "Dispatch_ID,Kernel_Name,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp\n"
    trace = read(header + "0,late.kd,512,256,9007199254740995,9007199254740999\n1,early,64,64,9007199254740993,\n")
    assert trace.launches.select("name", "blocks", "duration_ns").rows() == [("early", 1, None), ("late.kd", 2, 4)]


def test_nvprof_units_are_those_of_each_process(read):
    text = writers.nvprof([("k", 1, 0)])
    assert column(read(text + text.replace("s,us,", "s,ms,")), "duration_ns") == [1250, 1_250_000]


def test_ncu_metrics_are_in_base_units(read):
    counters = read(writers.ncu_raw([("k", 1, 9)])).counters.select("counter", "value", "unit").rows()
    assert counters[:2] == [("dram__bytes_read.sum", 4500, "byte"), ("gpu__time_duration.sum", 1250, "ns")]


def test_an_ambiguous_number_asks_for_the_decimal_mark(read):
    text = writers.ncu_details([("k", 1, 9)]).replace('"1.25"', '"117.344"')
    with pytest.raises(wb.WorkbenchError, match=r"ambiguous: '117\.344'.*decimal="):
        read(text)
    assert [column(read(text, decimal=mark), "duration_ns") for mark in ".,"] == [[117_344], [117_344_000]]


def test_rocprof_counters_are_not_its_other_columns(read):
    assert read(writers.rocprof_v1([("k", 3, 0)])).counters.select("counter", "value").rows() == [("SQ_WAVES", 6)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NSYS.replace("1500002000", "1500oops"), "'1500oops' in line 4, column 'Start"),
        (NSYS.replace("1500002000", ""), "no value in line 4"),
        (NSYS.replace("1500002000", "1.5E+12"), "rounded by a spreadsheet"),
        (NSYS.replace(",1200,", ",12.5,"), "no whole number"),
        (NSYS.replace("0.000", "0,000"), "more cells in line 2"),
        (NSYS.replace("Start (ns)", "Start (ticks)"), "unknown unit 'ticks'"),
        (NSYS.replace(",Name", ",Other"), "no column 'name'"),
        (writers.nvprof(writers.LAUNCHES).replace("s,us,,,,,,,,B,B,MB,GB/s,,,,\n", ""), "gives no unit"),
        (writers.nvprof(writers.LAUNCHES).replace("1.250000", '"1,25"', 1), "mixes two notations"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_damaged_table_names_the_cause(read, text, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        read(text)


@pytest.mark.parametrize(("writer", "line"), [(writers.nsys, 4), (writers.rocprof_v1, 3), (writers.rocprof_v3, 3)])
def test_a_record_that_output_has_broken_in_two_is_named(read, writer, line):
    trace = read(writer(writers.LAUNCHES).replace("scale<", "scale<step 5 done\n"))
    assert (len(column(trace)), trace.excerpt) == (3, True)
    assert says(trace, f"line {line}")


@pytest.mark.slow
@pytest.mark.parametrize("writer", writers.TEXT_FORMATS, ids=lambda writer: writer.__name__)
def test_damage_raises_only_our_error(tmp_path, writer):
    content = writer(writers.launches_for(writer)).encode()
    assert sum(fuzz.read_damaged(content, seed, tmp_path) for seed in range(10)) > 0


def test_ranges_that_look_like_paths_still_tell_launches_apart(read):
    first, second = ("/model/layer.0/attn/gemm", 1, 100), ("/model/layer.1/attn/gemm", 1, 100)
    traces = [read(writers.nsys(launches)) for launches in ([first, second], [second, first])]
    assert column(traces[0]) == [first[0], second[0]]
    assert wb.compare_traces(traces).verdict == "reordered"
    assert column(read(writers.nsys([("f@/data/someone/main.cu:12", 1, 100)]))) == ["f@…/main.cu:12"]


@pytest.mark.parametrize("writer", [writers.nvbit, writers.nsys, writers.kineto])
@pytest.mark.parametrize(
    "output",
    ['{"schemaVersion": 2}\n', '{"ph": 7.1}\n', '[{"ph": 7.1}]\n', '[{"epoch": 1}]\n', "ID,Kernel Name\n1,f\n"],
)
def test_output_that_resembles_another_format_is_passed_over(read, writer, output):
    text = writer(writers.LAUNCHES)
    assert read(output + text).launches.equals(read(text).launches)


@pytest.mark.parametrize(
    "broken", [r'{"ph": "X", "name": "C:\Users\x.py"},', '{"ph": "X", "name": "f("x")"},', "\n[rank 0] step 3 done\n"]
)
def test_kineto_passes_over_what_is_broken_but_no_kernel(read, broken):
    kernel = '{"ph": "X", "cat": "kernel", "name": "k", "ts": 1},'
    trace = read('Profile: {"traceEvents": [' + kernel + broken + kernel[:-1] + "]}")
    assert (column(trace), trace.truncated) == (["k", "k"], False)


def test_nsys_reads_the_headings_of_a_bare_report_script(read):
    header = "Start:ts_ns,Duration:dur_ns,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Strm,Name\n"
    trace = read(header + "90,5,1,1,1,32,1,1,7,late\n20,6,1,1,1,32,1,1,7,early\n")
    assert trace.launches.select("name", "start_ns", "duration_ns").rows() == [("early", 20, 6), ("late", 90, 5)]


def test_a_word_of_output_is_no_row_of_units(read):
    trace = read("Start,Duration,Grid X,Block X,Stream,Name\nDone\nms,us,,,,\n1.5,2.25,4,32,7,a\n")
    assert trace.launches.select("start_ns", "duration_ns").rows() == [(1_500_000, 2250)]


def test_ncu_keeps_apart_joined_runs_with_one_process_id(read):
    run = "ID,Process ID,Kernel Name,Stream,Metric Name,Metric Unit,Metric Value\n0,9,{},7,Duration,ns,5\n"
    assert column(read(run.format("a") + run.format("b"))) == ["a", "b"]


def test_gpgpusim_finds_a_block_after_unfinished_output(read):
    text = writers.gpgpusim(writers.LAUNCHES)
    assert read(text.replace("\nkernel_name", "\nRunningkernel_name")).launches.equals(read(text).launches)


@pytest.mark.parametrize(
    ("header", "command"),
    [
        ("Time (%),Total Time (ns),Instances,Avg (ns),Name", "--report cuda_gpu_trace"),
        ('"Type","Time(%)","Time","Calls","Avg","Min","Max","Name"', "nvprof --print-gpu-trace --csv"),
        ('"Name","Calls","TotalDurationNs","AverageNs","Percentage"', "--kernel-trace"),
    ],
)
def test_a_summary_gets_the_command_for_a_trace(read, header, command):
    with pytest.raises(wb.WorkbenchError, match=f"totals by kernel.*{command}"):
        read(header + "\n")


@pytest.mark.parametrize(
    ("joint", "opcodes"), [("", False), (" ", False), (" ", True), ("", True), (" step done ", False)]
)
@pytest.mark.parametrize("launches", [writers.LAUNCHES, writers.LAUNCHES[:1]], ids=len)
def test_nvbit_records_that_lost_their_line_breaks_stay_apart(read, launches, joint, opcodes):
    lines = list(writers.nvbit_lines(launches, opcodes))
    trace = read(joint.join(lines) + "\n")
    assert trace.launches.select("name", "blocks", "instructions").rows() == launches
    assert trace.opcodes["count"].to_list() == [int(line.split()[-1]) for line in lines if " = " in line]


def bare_list(launches):
    return json.dumps(json.loads(writers.kineto(launches))["traceEvents"])


@pytest.mark.parametrize("first", [writers.kineto, bare_list])
@pytest.mark.parametrize("second", [writers.kineto, bare_list])
@pytest.mark.parametrize("joint", ["", "\n"])
def test_a_second_pytorch_trace_in_one_file_is_not_passed_over_in_silence(read, first, joint, second):
    trace = read(first(writers.LAUNCHES) + joint + second(writers.LAUNCHES[:1]))
    assert (trace.launches.height, trace.excerpt) == (4, True)
    assert "several traces" in trace.caveats[0]
    assert not read(first(writers.LAUNCHES)).caveats


@pytest.mark.parametrize("writer", writers.TABLES, ids=lambda writer: writer.__name__)
def test_joined_tables_are_not_taken_for_one_run_in_silence(read, writer):
    text = writer([("fill", 2, 640), ("scale", 3, 960)])
    assert [any("2 tables" in caveat for caveat in read(each).caveats) for each in (text, text * 2)] == [
        False,
        True,
    ]
