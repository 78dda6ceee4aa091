"""Gives a native program's kernels, as the injected library logged them, the rows of recorded operations."""

from __future__ import annotations

import polars as pl

from workbench.core.cuda.cxx_names import short_name
from workbench.execution.injection.logs import ProcessLog, errors_in, read_logs
from workbench.execution.tracers.kernels import AFTER, ARGUMENTS, BEFORE, recording_of
from workbench.formats.runs.layout import KERNELS, Kind, Site
from workbench.formats.runs.reading import SCHEMA, RecordedProcess, RecordedRun

_KINDS = {BEFORE: Kind.READ, ARGUMENTS: Kind.ARGUMENTS, AFTER: Kind.WRITTEN}
_NAMES = {BEFORE: "memory before", ARGUMENTS: "arguments", AFTER: "memory after"}


def launching_processes(run: RecordedRun) -> list[RecordedProcess]:
    return [_process(log) for log in read_logs(run.folder / KERNELS) if log.entries["launch"]]


def _process(log: ProcessLog) -> RecordedProcess:
    numbers: dict[Site, int] = {}
    rows = []
    for launch, step in enumerate(recording_of(log).steps):
        for part, value in (step.changed or {}).items():
            name = f"{short_name(step.place.kernel or '')} {_NAMES[part]}"
            site = numbers.setdefault(Site(_KINDS[part], name, kernel=step.place.kernel), len(numbers))
            rows.append({"step": 0, "site": site, "size": 1, "digest": value.digest, "call": launch})
    frame = pl.DataFrame(rows, SCHEMA)
    return RecordedProcess(
        {number: site for site, number in numbers.items()},
        lambda: iter([frame]),
        len(rows),
        rank=log.role.rank,
        steps=0 if log.entries["ended"] else None,
        settings={"device": log.entries["gpu"][0]["name"]} if log.entries["gpu"] else {},
        failure=next(iter(errors_in([log])), None),
        unread=list({f"some launches ({entry['reason']})" for entry in log.entries["skipped"]}),
    )
