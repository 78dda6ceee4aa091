"""Finds the source lines and the functions behind addresses in a binary."""

from __future__ import annotations

import functools
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from workbench.core.cuda.cxx_names import short_name
from workbench.execution.controls.listing_order import Line
from workbench.execution.injection.logs import Entry
from workbench.execution.programs.command import Command

_HEADER = re.compile(r"/usr/(?:local/)?(?:include|lib(?:64)?|bin|cuda[^/]*)/|.*/include/c\+\+/")
"""Not all of /usr, since a container has the user's own sources in a folder such as /usr/src/app."""
_LINE = re.compile(r"^([^?\n].*):([1-9]\d*)", re.MULTILINE)
_AT_AN_ADDRESS = re.compile(r"^(0x[0-9a-f]+)\n((?:.*:.*\n)*)", re.MULTILINE)
_FUNCTION = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [TtWw] (.+)$", re.MULTILINE)
_SUFFIX = re.compile(r"(?:\.|::::).*")  # as of `dot._omp_fn.0`, or of a lambda in the function
_OF_THE_RUNTIME = re.compile(r"(?:^| )(?:std::|__gnu_cxx::|_start$)")


def source_line(binary: Path, offsets: Sequence[int]) -> Line | None:
    """Give the innermost line outside the system's headers. None without `-g` or addr2line."""
    return next(iter(source_lines(binary, offsets)), None)


def lines_of_calls(entries: Iterable[Entry], folder: Path) -> dict[Line, Line | None]:
    """Give the source line of each, by its logged place."""
    calls = {(entry["file"], entry["line"]): entry for entry in entries}
    return {call: line_of_call(entry, folder) for call, entry in calls.items()}


def line_of_call(entry: Entry, folder: Path) -> Line | None:
    """Give the source line of a call that a script, or a binary in `folder`, has logged."""
    if "frames" in entry:
        return source_line(folder / entry["file"], entry["frames"])
    return (entry["file"], entry["line"]) if entry["file"] else None


def source_lines(binary: Path, offsets: Sequence[int]) -> list[Line]:
    """Give all such lines, innermost first, with those of the calls that were inlined."""
    return _outside_of_headers(_lines_at(binary, offsets), offsets)


def sites_by_line(
    entries: Iterable[Entry],
    command: Command,
    is_preferred: Callable[[Line], bool] = lambda _: False,
    *,
    own_only: bool = False,
) -> dict[Line | None, list[int]]:
    """Group the numbers of a binary's call sites. Where several go through one helper, each gets its caller's line.

    `own_only` leaves out the calls that stand in a system header, or in a CUDA runtime that is linked in.
    """
    sites = {entry["line"]: entry for entry in entries}
    offsets: dict[str, list[int]] = defaultdict(list)
    for entry in sites.values():
        offsets[entry["file"]] += entry["frames"]
    lines = {name: _lines_at(path_of(name, command), each) for name, each in offsets.items()}
    functions = functools.cache(lambda name: functions_in(path_of(name, command)))

    def is_foreign(name: str, offset: int) -> bool:
        if innermost := lines[name].get(offset):
            return _HEADER.match(innermost[0][0]) is not None
        return any(offset in code and "cudart" in function for code, function in functions(name).items())

    stacks = {}
    for site, entry in sites.items():
        if not (own_only and is_foreign(entry["file"], entry["frames"][0])):
            stacks[site] = tuple(_outside_of_headers(lines[entry["file"]], entry["frames"]))
    users = Counter(line for stack in set(stacks.values()) for line in set(stack))
    grouped: dict[Line | None, list[int]] = defaultdict(list)
    for site, stack in stacks.items():
        grouped[min(stack, key=lambda line: (not is_preferred(line), users[line] > 1), default=None)].append(site)
    return grouped


def path_of(binary: str, command: Command) -> Path:
    """A binary logs the name by which it was started."""
    if "/" not in binary:
        binary = shutil.which(binary, path=command.environment.get("PATH")) or binary
    return (command.cwd or Path()) / binary


def _lines_at(binary: Path, offsets: Iterable[int]) -> dict[int, list[Line]]:
    """One call serves all, since addr2line takes seconds to read a large binary."""
    text = output_of("addr2line", "--addresses", "--inlines", "--exe", str(binary), *map(hex, set(offsets)))
    return {
        int(address, 16): [(file, int(line)) for file, line in _LINE.findall(lines)]
        for address, lines in _AT_AN_ADDRESS.findall(text)
    }


def _outside_of_headers(lines: dict[int, list[Line]], offsets: Sequence[int]) -> list[Line]:
    return [line for offset in offsets for line in lines.get(offset, ()) if not _HEADER.match(line[0])]


def functions_in(binary: Path) -> dict[range, str]:
    """Give each one's addresses and name. That needs no `-g`, only an unstripped binary."""
    symbols = _FUNCTION.findall(output_of("nm", "--defined-only", "--print-size", "--demangle", str(binary)))
    return {range(int(start, 16), int(start, 16) + int(size, 16)): name for start, size, name in symbols}


def function_names(binary: Path, offsets: Sequence[int]) -> list[str]:
    """Give the functions that hold these, but for the C++ library's."""
    functions, names = functions_in(binary), []
    for offset in offsets:
        holders = (name for code, name in functions.items() if offset in code)
        name = _SUFFIX.sub("", short_name(next(holders, "")))
        if name and not _OF_THE_RUNTIME.search(name):
            names.append(name)
    return names


def output_of(*words: str) -> str:
    """Run one of the binutils. Its output is empty if it is not installed."""
    if shutil.which(words[0]) is None:
        return ""
    return subprocess.run(words, capture_output=True, text=True, errors="replace", check=False).stdout
