"""The text file of golden digests. A line is a digest, then as JSON its name, device and versions."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import replacing
from workbench.core.provenance import Provenance

_HEADER = "# Golden digests of determinism-workbench: digest, name, device, versions. Commit this file.\n"
_LINE = re.compile(r'([0-9a-f]{16})\s+("(?:[^"\\]|\\.)*")\s+("(?:[^"\\]|\\.)*")\s+(\{.*\})')


@dataclass(frozen=True)
class GoldenDigest:
    name: str
    digest: str
    provenance: Provenance

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.provenance.device

    @property
    def line(self) -> str:
        parts = self.name, self.provenance.device, self.provenance.versions
        return " ".join([self.digest, *(json.dumps(part, sort_keys=True) for part in parts)]) + "\n"


def read(path: Path) -> list[GoldenDigest]:
    """The entries; none if there is no such file."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except FileNotFoundError:
        return []
    except (OSError, UnicodeError) as error:
        raise WorkbenchError(f"Cannot read the golden digests in {path}: {error}. Name a UTF-8 text file.") from error
    entries: dict[tuple[str, str], GoldenDigest] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            entry = _parse(line, f"{path}, line {number},")
            if entries.setdefault(entry.key, entry).digest != entry.digest:
                raise WorkbenchError(f"{path}, line {number}, gives {entry.name} a second digest. Delete one of them.")
    return list(entries.values())


def record(path: Path, entry: GoldenDigest) -> bool:
    """Put the entry in place of that for its name and device. Returns whether its digest is new."""
    with _locked(path.parent):
        entries = {old.key: old for old in read(path)}
        old, entries[entry.key] = entries.get(entry.key), entry
        if old is None or old.line != entry.line:
            with replacing(path) as file:
                file.write((_HEADER + "".join(entries[key].line for key in sorted(entries))).encode())
    return old is None or old.digest != entry.digest


def _parse(line: str, place: str) -> GoldenDigest:
    with suppress(ValueError, RecursionError):
        if found := _LINE.fullmatch(line):
            name, device, versions = map(json.loads, found.groups()[1:])
            return GoldenDigest(name, found[1], Provenance("recorded", device, versions=versions))
    raise WorkbenchError(f"{place} is no golden digest: {brief(line)}. Correct or delete that line.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Parallel test workers update one file. Locking its folder leaves no lock file behind."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):  # Windows and some network file systems have no such lock
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
