"""Profilers' files that we do not read: which tool wrote one, and the command that gives a form that we do."""

from __future__ import annotations

import shlex

import polars as pl

from workbench.formats.traces import limits
from workbench.formats.traces.readers.source import TraceFile

_NSYS = "nsys stats --report cuda_gpu_trace --format csv REPORT"
_NVPROF = "nvprof --print-gpu-trace --csv --log-file trace.csv PROGRAM"
_NVPROF_IMPORT = "nvprof -i {} --print-gpu-trace --csv --log-file trace.csv"
_ROCPROF = "rocprofv3 --kernel-trace --output-format csv -- PROGRAM"

# Closed formats: their first bytes, their file endings, the tool, and the command that exports them.
_REPORTS = (
    (b"NVIDIA Tegra Profiler", (".nsys-rep", ".qdrep"), "Nsight Systems", "nsys export --type sqlite {}"),
    (b"NVR\0", (".ncu-rep",), "Nsight Compute", "ncu --import {} --csv --page raw > trace.csv"),
    (None, (".nvvp", ".nvprof"), "nvprof", _NVPROF_IMPORT),
)
# SQLite files, by the name of a table.
_DATABASES = (
    (b"CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", "nvprof", _NVPROF_IMPORT),
    (b"rocpd_info_", "rocprofv3", "rocpd convert -i {} --output-format csv"),
)
_TOTALS = "totals by kernel, which have no order"
_FOR_READING = "text for reading, which shortens names"
# Text: a pattern that only this output matches, what it is, and the command for a trace.
_TEXTS = (
    (r'"rocprofiler-sdk-tool"\s*:', "rocprofv3's JSON", _ROCPROF),
    (r"GrdX +GrdY +GrdZ +BlkX", f"Nsight Systems's {_FOR_READING}", _NSYS),
    (r"Total Time.*Instances.*Name", f"Nsight Systems's {_TOTALS}", _NSYS),
    (r"Start +Duration +Grid Size +Block Size", f"nvprof's {_FOR_READING}", _NVPROF),
    (r"Time\(%\).*Calls.*Avg.*Name|Invocations +(?:Metric|Event) Name", f"nvprof's {_TOTALS}", _NVPROF),
    (r"Name.*Calls.*TotalDurationNs", f"rocprof's {_TOTALS}", _ROCPROF),
    (
        r'Context \d+, Stream \d+|Metric Name +Metric Unit +Metric Value|==PROF== Profiling "',
        "Nsight Compute's default output",
        "ncu --csv --page raw --log-file trace.csv PROGRAM",
    ),
    (r"==\d+== Profiling result:", "nvprof's default output", _NVPROF),
    (r"Generat(?:ing|ed:)\s[^\n]*\.(?:qdstrm|nsys-rep)", "the messages of Nsight Systems, but not its report", _NSYS),
)


def how_to_export(source: TraceFile) -> str | None:
    """The rest of a sentence about the file; None if it is from no profiler that we know."""
    suffix, is_sqlite = source.path.suffix.lower(), source.head.startswith(b"SQLite format 3\0")
    own = [rest for magic, endings, *rest in _REPORTS if (magic and source.head.startswith(magic)) or suffix in endings]
    own += [rest for table, *rest in _DATABASES if is_sqlite and table in source.head]
    for tool, command in own:
        export = command.format(shlex.quote(str(source.path.absolute())))
        return f"is a report in {tool}'s own format. Export it, and read the export: {export}"
    if source.path.name.lower().endswith(".xplane.pb"):
        return "is a profile of JAX or TensorFlow in their own format. Read the .trace.json.gz file beside it."
    for piece in source.text():  # a program's own output may come first
        text = pl.Series([piece])
        for pattern, what, command in _TEXTS:
            if text.str.contains(f"(?i){pattern}").item():
                return f"holds {what}. Get a row for each launch with `{command}`."
        if source.offset > limits.MAX_PREAMBLE_BYTES:
            break
    return None
