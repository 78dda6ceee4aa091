"""What holds for every format."""

import bz2
import csv
import getpass
import gzip
import io
import json
import lzma
import platform
import random
import re
import zipfile

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import workbench as wb
from tests.measure.traces import writers
from workbench.formats import text_file
from workbench.formats.traces import limits
from workbench.formats.traces.readers import delimited, kineto, nvbit, reader

every_format = pytest.mark.parametrize("writer", writers.TEXT_FORMATS, ids=lambda writer: writer.__name__)
every_table = pytest.mark.parametrize("writer", writers.TABLES, ids=lambda writer: writer.__name__)
CHATTER = 'epoch 3, loss = 0.25; "unbalanced, quote\n7, batch done, 3\n' + ",".join(map(str, range(40))) + "\n"


def clean_text(writer):
    return writer(writers.launches_for(writer))


def assert_same(trace, clean):
    assert (trace.format, trace.truncated) == (clean.format, False)
    for table in ("launches", "opcodes", "counters"):
        assert_frame_equal(getattr(trace, table), getattr(clean, table))


@pytest.mark.slow
def test_every_sample_gives_its_listed_answers(samples):
    for expected in json.loads((samples / "expected.json").read_text()):
        trace = wb.read_trace(samples / expected["file"])
        names = trace.launches["name"]
        found = (trace.format, len(names), names.drop_nulls().n_unique() or None, names[0], names[-1])
        keys = ("format", "launches", "distinct_kernels", "first_kernel", "last_kernel")
        assert found == tuple(expected[key] for key in keys), expected["file"]
        assert trace.truncated == ("empty_stat_blocks" in expected["file"]), expected["file"]


@every_format
def test_fills_one_table_in_common_units(read, writer):
    trace = read(clean_text(writer))
    names, blocks, instructions = map(list, zip(*writers.launches_for(writer), strict=True))
    right = {
        "blocks": blocks,
        "threads": [writers.THREADS] * 4,
        "instructions": instructions,
        "start_ns": [writers.start_ns(position) for position in range(4)],
        "duration_ns": [writers.DURATION_NS] * 4,
        "cycles": [10 * count for count in blocks],
    }
    format_name, filled = writers.TEXT_FORMATS[writer]
    assert (trace.format, trace.source, trace.truncated) == (format_name, "recorded", False)
    assert trace.launches["name"].to_list() == names
    for column, values in right.items():
        assert trace.launches[column].to_list() == (values if column in filled else [None] * 4), column


SAVINGS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode(), 1),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-16 in gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: text.replace("\n", "\n\n  \n"),
    "no last line break": lambda text: text.rstrip("\n"),
    "title": lambda text: "My run, Tuesday\n\n" + CHATTER + text,
    "output below": lambda text: text + "Done.\n",
}


@pytest.mark.slow
@every_format
def test_reads_the_same_however_it_was_saved(read, writer, subtests):
    clean = read(text := clean_text(writer))
    for name, save in SAVINGS.items():
        with subtests.test(name):
            assert_same(read(save(text)), clean)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_name_keeps_its_letters_wherever_the_first_block_ends(read, encoding, monkeypatch):
    content = writers.nvbit([("größe_µ", 1, 100)] * 40).encode(encoding)
    inside_a_letter = content.index("ß".encode(encoding)[-2:], 1000) + 1
    for end in range(inside_a_letter - 2, inside_a_letter + 2):
        monkeypatch.setattr(text_file, "FIRST_BLOCK_BYTES", end)
        assert read(content).launches["name"].to_list() == ["größe_µ"] * 40


def test_names_that_cannot_be_decoded_stay_apart(read, monkeypatch):
    monkeypatch.setattr(text_file, "FIRST_BLOCK_BYTES", 101)
    content = CHATTER.encode() * 9 + writers.nvbit([("é", 1, 100), ("è", 1, 100)]).encode("cp1252")
    assert read(content).launches["name"].n_unique() == 2


@every_format
def test_reads_the_same_wherever_the_blocks_end(read, writer, monkeypatch):
    clean = read(text := clean_text(writer))
    monkeypatch.setattr(text_file, "FIRST_BLOCK_BYTES", 101)
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 233)
    assert_same(read(text.replace("\n", "\r\n").encode("utf-16")), clean)


@pytest.mark.parametrize("writer", [*writers.TABLES, writers.nvbit, writers.gpgpusim], ids=lambda w: w.__name__)
def test_skips_program_output_between_records(read, writer):
    text = clean_text(writer)
    assert_same(read("\x1b[32m" + text.replace("\n", "\x1b[0m\n" + CHATTER)), read(text))


def test_finds_records_below_much_output(read):
    text = clean_text(writers.nsys)
    assert_same(read(CHATTER * 5000 + text), read(text))


def respelt(text, separator=",", cell=str, header=str, **dialect):
    rows = [row for row in csv.reader(io.StringIO(text), skipinitialspace=True) if len(row) > 1]
    output = io.StringIO()
    csv.writer(output, delimiter=separator, **dialect).writerows(
        [map(header, rows[0]), *(map(cell, row) for row in rows[1:]), [""] * len(rows[0])]
    )
    return output.getvalue()


def european(cell):
    return cell.translate(str.maketrans(".,", ",.")) if re.fullmatch(r"[\d.,]+(e\+\d+)?", cell) else cell


def grouped(cell):
    return f"{int(cell):,}" if cell.isdigit() else cell


SPREADSHEETS = {
    "semicolons": {"separator": ";"},
    "tabs": {"separator": "\t"},
    "all quoted": {"quoting": csv.QUOTE_ALL},
    "upper-case header": {"header": str.upper},
    "padded header": {"header": lambda heading: f" {heading.lower()} "},
    "decimal commas": {"separator": ";", "cell": european},
    "quoted decimal commas": {"cell": european},
    "thousands": {"cell": grouped},
    "thousands with points": {"separator": ";", "cell": lambda cell: european(grouped(cell))},
}


@pytest.mark.slow
@every_table
def test_reads_the_same_from_a_spreadsheet(read, writer, subtests):
    clean = read(text := clean_text(writer))
    for name, options in SPREADSHEETS.items():
        with subtests.test(name):
            trace = read(respelt(text, **options))
            assert_frame_equal(trace.launches, clean.launches)
            assert trace.counters["value"].to_list() == clean.counters["value"].to_list()


@pytest.mark.slow
@every_format
def test_a_cut_file_gives_whole_launches_and_says_so(read, writer):
    text = clean_text(writer)
    clean = read(text).launches.select("name", "blocks", "start_ns")
    last_name = text.rindex(clean["name"][-1])
    for length in range(last_name - 30, len(text.rstrip()), 7):
        trace = read(text[:length])
        launches = trace.launches.select(clean.columns)
        assert launches.height >= 2
        assert_frame_equal(launches, clean.head(launches.height))
    trace = read(text[: last_name + 3])
    assert (trace.truncated, "cut short" in trace.summary, "cut short" in trace.caveats[0]) == (True, True, True)


def test_a_cut_archive_gives_what_is_whole(read):
    launches = [(f"kernel_{random.Random(index).random()}", 1, 100) for index in range(2000)]
    packed = gzip.compress(writers.nvbit(launches).encode())
    trace = read(packed[: len(packed) // 2])
    assert trace.truncated
    assert 800 < trace.launches.height < 1200
    assert trace.launches["name"].to_list() == [name for name, _, _ in launches[: trace.launches.height]]


@pytest.mark.parametrize(
    "content",
    [b"", b"hello\n", b"name,age\nAda,36\n", b'{"a": [1, 2]}', b'[{"a": 1}]', random.Random(0).randbytes(9000)],
    ids=["empty", "text", "csv", "json", "json list", "binary"],
)
def test_what_is_no_trace_gets_its_name_and_the_formats(tmp_path, content):
    (path := tmp_path / "notes.csv").write_bytes(content)
    with pytest.raises(wb.WorkbenchError, match=r"notes\.csv.*NVBit.*GPGPU-Sim.*PyTorch.*Nsight.*nvprof.*rocprof"):
        wb.read_trace(path)


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("my run.nsys-rep", b"\0\1\2", r"nsys export --type sqlite '.*my run\.nsys-rep'"),
        ("renamed", b"NVIDIA Tegra Profiler Report 1\n\0", "nsys export"),
        ("run.ncu-rep", b"NVR\0\1", r"ncu --import .*run\.ncu-rep --csv"),
    ],
)
def test_a_closed_report_gets_the_command_that_exports_it(tmp_path, name, content, command):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(wb.WorkbenchError, match=command):
        wb.read_trace(tmp_path / name)


def test_refuses_what_is_no_file(tmp_path):
    for path, message in ((tmp_path / "absent", "Cannot read"), (tmp_path, "not a regular file"), (3, "not a path")):
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.read_trace(path)


@pytest.mark.parametrize("writer", [writers.nvbit, writers.nsys, writers.kineto], ids=lambda w: w.__name__)
def test_a_run_without_kernels_is_an_empty_trace(read, writer):
    trace = read(writer([]))
    assert (trace.launches.height, trace.caveats) == (0, ["The file holds no kernel launch."])


@every_format
def test_refuses_more_launches_than_the_limit(read, writer, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LAUNCHES", 3)
    with pytest.raises(wb.WorkbenchError, match="more than 3 launches"):
        read(clean_text(writer))


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "packed"])
@pytest.mark.parametrize("writer", [writers.nvbit, writers.nsys, writers.kineto], ids=lambda w: w.__name__)
def test_too_many_launches_are_refused_long_before_they_are_read(read, writer, pack, monkeypatch):
    launches = [(f"k{number * 2654435761 % 2**32:x}", 2, 640) for number in range(20_000)]
    content, stored, share = pack(writer(launches).encode()), [], reader.shared_names
    monkeypatch.setattr(text_file, "FIRST_BLOCK_BYTES", 1 << 15)
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1 << 15)
    monkeypatch.setattr(kineto, "_BATCH", 500)
    for module in (nvbit, delimited, kineto):
        monkeypatch.setattr(module, "shared_names", lambda names: stored.append(len(names)) or share(names))
    monkeypatch.setattr(limits, "MAX_LAUNCHES", 10_000)
    with pytest.raises(wb.WorkbenchError, match="more than 10,000 launches"):
        read(content)
    assert 0 < sum(stored) < 6000
    monkeypatch.setattr(limits, "MAX_LAUNCHES", 20_001)  # the table has a copy too
    assert read(content).launches["name"].to_list() == [name for name, *_ in launches]


def test_a_file_that_only_begins_as_if_it_were_too_large_is_read(read, monkeypatch):
    noise = np.random.default_rng(0).bytes(1 << 20).hex("\n", 40)
    text = writers.nvbit([("fill", 2, 640)] * 9000, opcodes=False) + noise
    monkeypatch.setattr(limits, "MAX_LAUNCHES", 9000)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", len(text))
    assert read(gzip.compress(text.encode())).launches.height == 9000


def test_refuses_files_lines_and_nesting_past_the_limits(read, monkeypatch):
    with pytest.raises(wb.WorkbenchError, match="too deeply"):
        read('{"traceEvents": [' + "[" * 100_000)
    with pytest.raises(wb.WorkbenchError, match="line of more than 16,777,216 bytes"):
        read(gzip.compress(b"x" * (40 << 20), 1))
    monkeypatch.setattr(limits, "MAX_PREAMBLE_BYTES", 1000)
    with pytest.raises(wb.WorkbenchError, match="no trace in its first 1,000 bytes"):
        read("x\n" * 600)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    for content in (b"x\n" * 6000, gzip.compress(b"x\n" * 6000)):
        with pytest.raises(wb.WorkbenchError, match="more than 10,000 bytes"):
            read(content)


@every_format
def test_no_host_user_or_folder_is_saved_or_reported(tmp_path, writer):
    path = tmp_path / f"{getpass.getuser()}-{platform.node()}.log"
    path.write_text(writer([("lambda@/home/someone/app/main.cu:12", 1, 100)]), encoding="utf-8")
    trace = wb.read_trace(path)
    with zipfile.ZipFile(trace.save(tmp_path / "saved.wb")) as saved:
        manifest = saved.read("manifest.json").decode()
    stored = manifest + trace.launches.write_csv() + trace.counters.write_csv() + trace._repr_html_()
    assert not re.search(f"someone|gpu-box|{re.escape(str(tmp_path))}", stored)
    assert trace.label == "…-….log"


def test_the_host_in_a_pytorch_file_name_is_left_out(tmp_path):
    (path := tmp_path / "node-17.example.org_4037.1682725898.pt.trace.json").write_text(clean_text(writers.kineto))
    assert wb.read_trace(path).label == "….1682725898.pt.trace.json"


@every_format
def test_survives_saving(read, writer, tmp_path):
    trace = read(clean_text(writer))
    loaded = wb.load(trace.save(tmp_path / "trace.wb"))
    assert_same(loaded, trace)
    assert (repr(loaded), loaded.settings, loaded.caveats) == (repr(trace), trace.settings, trace.caveats)


LINE_FORMS = {
    "mpirun": lambda line: f"[1,0]<stdout>:{line}",
    "srun": lambda line: f" 0: {line}",
    "timestamps": lambda line: f"2025-01-31T09:30:00.1234567Z {line}",
    "one cell": lambda line: '"' + line.replace('"', '""') + '";;',
}


@pytest.mark.parametrize("writer", [*writers.TABLES, writers.nvbit, writers.gpgpusim], ids=lambda w: w.__name__)
def test_reads_lines_that_were_tagged_or_quoted_whole(read, writer, subtests):
    clean = read(text := clean_text(writer))
    for name, rewrite in LINE_FORMS.items():
        with subtests.test(name):
            assert_same(read("".join(rewrite(line) + "\n" for line in text.splitlines())), clean)
