"""Compares two folders file by file: checkpoints as tensors, text as logs, and anything else by its bytes."""

from __future__ import annotations

import dataclasses
import filecmp
import os
from collections.abc import Iterable, Sized
from contextlib import closing, suppress
from pathlib import Path

from workbench.core.errors import WorkbenchError, brief
from workbench.core.privacy import anonymous, scrub
from workbench.execution.programs.program_files import FilePairing
from workbench.formats.checkpoints import Role, Tensors, TensorsInFile, is_binary, kind_of, read_raw, settings_in
from workbench.formats.logs.event_files import is_event_log
from workbench.measure.comparing.checkpoints import Comparison
from workbench.measure.comparing.diff import Diff, FileFinding, ReadAs, Verdict
from workbench.measure.comparing.selection import Selection
from workbench.measure.logs.comparing import NothingToCompare, compare_logs
from workbench.measure.logs.drift import Drift

MAX_FILES = 100_000

_EVENTS = "TensorBoard's events"
_INDEX_SUFFIX = ".index.json"


def compare_folders(a: Path, b: Path, labels: tuple[str, str], selection: Selection, dtype: str | None = None) -> Diff:
    """With a `dtype`, binary files of no known format are raw arrays."""
    folders = _Folders(Comparison(labels, selection), dtype)
    left, right = _contents(a), _contents(b)
    if not (left or right):
        raise WorkbenchError(f"{a} and {b} hold no files. Check the paths.")
    for name in folders.ignore_among(left | right):
        left.pop(name, None)
        right.pop(name, None)
    counterparts, doubtful = _counterparts(left, right)
    for name in left:
        other = counterparts.get(name)
        folders.add(name, left[name], right[other] if other else None)
        if other and other != name:
            folders.note_other_name(other, is_doubtful=name in doubtful)
    for name in sorted(right.keys() - counterparts.values()):
        folders.add(name, None, right[name])
    return folders.diff()


def files_in(folder: Path) -> dict[str, Path]:
    """By their names within it. Links are followed, but for those that lead back up."""

    def refuse(error: OSError) -> None:
        raise WorkbenchError(f"Cannot read {error.filename}: {error.strerror}. Check the folder.") from error

    files: dict[str, Path] = {}
    for parent, inner, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        above = [step.resolve() for step in (here, *here.parents)]
        inner[:] = [name for name in inner if (here / name).resolve() not in above]
        files |= {str((here / name).relative_to(folder)): here / name for name in names}
        if len(files) > MAX_FILES:
            raise WorkbenchError(f"{folder} holds more than {MAX_FILES:,} files, which is the limit. Name a subfolder.")
    return dict(sorted(files.items()))


def _contents(folder: Path) -> dict[str, Path]:
    """An index stands for its shards, and one folder for all event files."""
    files = files_in(folder)
    events = [path for path in files.values() if "tfevents" in path.name and is_event_log(path)]
    covered = {path.absolute() for path in events}
    for path in files.values():
        if path.name.endswith((_INDEX_SUFFIX, ".metadata")):
            covered.update(_other_files(path))
    contents = {}
    for name, path in files.items():
        if path.absolute() not in covered:
            whole = name.removesuffix(_INDEX_SUFFIX)  # which pairs it with a checkpoint that is not sharded
            contents[name if whole in files else whole] = path
    if events:
        contents[_EVENTS] = Path(os.path.commonpath([path.parent for path in events]))
    return contents


def _other_files(path: Path) -> list[Path]:
    with suppress(WorkbenchError):
        if kind_of(path) == "arrays":
            with closing(TensorsInFile(path, is_alone=True)) as tensors:
                return tensors.refers_to
    return []


def _counterparts(left: dict[str, Path], right: dict[str, Path]) -> tuple[dict[str, str], set[str]]:
    """For each name on the left, that on the right; and those where more than a date or an id differs."""
    counterparts, doubtful = {name: name for name in left if name in right}, set()
    lone = [
        {name: path for name, path in side.items() if name not in counterparts and path.is_file()}
        for side in (left, right)
    ]
    names = [{path: name for name, path in side.items()} for side in lone]
    pairing = FilePairing()
    first, second = pairing.labelled(lone[0].items()), pairing.labelled(lone[1].items())
    for label in first.keys() & second.keys():
        for one, other in zip(first[label], second[label], strict=False):
            counterparts[names[0][one]] = names[1][other]
            if label in pairing.doubtful:
                doubtful.add(names[0][one])
    return counterparts, doubtful


def _shown(name: str) -> str:
    return anonymous(name.encode(errors="backslashreplace").decode())


class _Folders:
    def __init__(self, comparison: Comparison, dtype: str | None) -> None:
        self._comparison, self._selection, self._dtype = comparison, comparison.selection, dtype
        self._files: list[FileFinding] = []
        self._logs: dict[str, Drift] = {}

    def ignore_among(self, names: Iterable[str]) -> list[str]:
        ignored = [name for name in names if self._selection.role(name, "", {Role.RESULT}) is None]
        self._comparison.ignored += map(_shown, ignored)
        return ignored

    def add(self, name: str, a: Path | None, b: Path | None) -> None:
        name = _shown(name)
        if a is None or b is None:
            self._files.append(FileFinding(name, None, "different", f"Only in {self._comparison.labels[a is None]}."))
        elif name != _EVENTS and not (a.is_file() and b.is_file()):
            self._files.append(FileFinding(name, None, "inconclusive", "It is a broken link, or no regular file."))
        else:
            try:
                self._files.append(self._compare(name, a, b))
            except OSError as error:
                self._files.append(FileFinding(name, None, "inconclusive", f"It cannot be read: {error.strerror}."))

    def note_other_name(self, other: str, *, is_doubtful: bool) -> None:
        """The last file has this name in the other folder."""
        last = self._files[-1]
        detail = f"{last.detail} It is named {_shown(other)} in {self._comparison.labels[1]}.".strip()
        if is_doubtful and last.verdict == "equal":
            last, detail = dataclasses.replace(last, verdict="inconclusive"), f"{detail} A name may be a result."
        self._files[-1] = dataclasses.replace(last, detail=detail)

    def diff(self) -> Diff:
        if not self._files:
            raise WorkbenchError("Every file is ignored, so nothing is left to compare. Ignore less.")
        diff = self._comparison.diff()
        notes = [f"Nothing that was read matches {brief(pattern)}." for pattern in self._selection.unused()]
        files = sorted(self._files, key=lambda file: file.read_as != "checkpoint")
        return dataclasses.replace(diff, files=files, logs=self._logs, notes=[*notes, *diff.notes])

    def _compare(self, name: str, a: Path, b: Path) -> FileFinding:
        try:
            if name == _EVENTS:
                return self._as_logs(name, a, b)
            if kind_of(a) == kind_of(b) == "arrays":
                with closing(TensorsInFile(a)) as left, closing(TensorsInFile(b)) as right:
                    return self._as_tensors(name, left, right, "checkpoint")
            if is_binary(a) or is_binary(b):
                if self._dtype is None or kind_of(a) != "other":
                    return _as_bytes(name, a, b)
                arrays = [Tensors(read_raw(path, self._dtype)) for path in (a, b)]
                return self._as_tensors(name, arrays[0], arrays[1], "raw array")
            if (first := settings_in(a)) and (second := settings_in(b)):
                return self._as_tensors(name, first, second, "settings")
            return self._as_logs(name, a, b)
        except WorkbenchError as error:
            cause = scrub(
                str(error).replace(str(a), a.name).replace(str(b), f"{b.name} in {self._comparison.labels[1]}")
            )
            if name == _EVENTS or _other_files(a) or _other_files(b):  # its own bytes would say too little
                return FileFinding(name, None, "inconclusive", cause)
            return _as_bytes(name, a, b, cause)

    def _as_tensors(self, name: str, a: Tensors, b: Tensors, read_as: ReadAs) -> FileFinding:
        comparison = self._comparison
        lists: list[Sized] = [comparison.changes, comparison.differing, comparison.doubtful, comparison.settings]
        before = [len(each) for each in lists]
        comparison.add(a, b, name)
        changes, differing, doubtful, settings = (len(each) - old for each, old in zip(lists, before, strict=True))
        counts = {"in structure": changes, "in value": differing, "of doubtful meaning": doubtful, "settings": settings}
        detail = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        verdict: Verdict = "different" if changes or differing else "inconclusive" if doubtful else "equal"
        return FileFinding(name, read_as, verdict, f"Keys that differ: {detail}." if detail else "")

    def _as_logs(self, name: str, a: Path, b: Path) -> FileFinding:
        if a.is_file() and filecmp.cmp(a, b, shallow=False):
            return FileFinding(name, "bytes", "equal", "")
        try:
            drift = compare_logs([a, b])
            columns = [*drift.table["column"].unique(), *drift.ignored_columns]
            ignore, compare = (
                [column for column in columns if self._selection.matching(patterns, [f"{name}:{column}"])]
                for patterns in (self._selection.ignore, self._selection.compare)
            )
            if ignore or compare:
                drift = compare_logs([a, b], ignore=ignore, compare=compare)
        except NothingToCompare:
            return FileFinding(name, "log", "equal", "It holds no results.")
        if drift.equal and not drift.inconclusive:
            return FileFinding(name, "log", "equal", drift.summary)
        self._logs[name] = drift
        return FileFinding(name, "log", "inconclusive" if drift.inconclusive else "different", drift.summary)


def _as_bytes(name: str, a: Path, b: Path, cause: str = "") -> FileFinding:
    if filecmp.cmp(a, b, shallow=False):
        return FileFinding(name, "bytes", "equal", cause)
    return FileFinding(name, "bytes", "different", f"Its bytes differ. {cause}".strip())
