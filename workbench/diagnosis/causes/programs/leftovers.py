"""Tells whether a run that found the files of an earlier one gave other results.

Such a run may well say and write more: a warning that its folder is not empty, a longer log, a `version_1` beside
`version_0`. What counts is whether something is missing that every run from the user's own files gave.
"""

from __future__ import annotations

import re

from workbench.execution.programs.program_output import OutputReader

Results = frozenset[tuple[str, str]]
"""The label of a stream or file, without its numbers, and one of its lines or its digest."""

_PATH = re.compile(r"\S*[^\W\d]\S*/\S+|\S+\.[a-z]\w{1,11}\b")
_COUNTER = re.compile(r"[-_]?v?\d+| \(\d+\)")


def results_of(reader: OutputReader) -> Results:
    texts = reader.latest_texts
    results = set()
    for label, digest in reader.latest_digests.items():
        lines = texts[label].splitlines() if texts.get(label) else [digest]
        results |= {(_COUNTER.sub("", label), _PATH.sub(_without_counters, line)) for line in lines}
    return frozenset(results)


def lost_results(usual: Results, now: Results) -> list[str]:
    """The labels in which `now` lacks something. A file that was not written again lacks nothing."""
    written = {label for label, _ in now}
    # A line without an end is doubled by appending.
    return sorted({label for label, line in usual - now if label in written and (label, 2 * line) not in now})


def _without_counters(path: re.Match[str]) -> str:
    return path[0] if re.search(r"[=:]-?\d+\.\d", path[0]) else _COUNTER.sub("", path[0])
