"""Makes one output of all that a run of a program produced: its streams, its files and its exit status."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.phrases import listed
from workbench.core.privacy import anonymous, scrub
from workbench.execution.isolation.supervisor import PATIENCE_SECONDS
from workbench.execution.isolation.workspace import FinishedRun
from workbench.execution.programs.history import Failure
from workbench.execution.programs.program_files import FilePairing, is_result, shown_name
from workbench.execution.programs.program_parts import PartReader, ReadingOptions, digest_of, verbatim_value
from workbench.formats.checkpoints import kind_of
from workbench.formats.logs import wandb_runs
from workbench.formats.logs.columns import CLOCK, only_names_a_timing
from workbench.formats.logs.timings import Timing, may_be_simulated

STDOUT, STDERR = "-", "/dev/stderr"
STREAM_LABELS = {STDOUT: "the printed text", STDERR: "stderr"}
STATUS_LABEL = "the exit status"

_MOST_KEPT_BYTES = 64 << 20
"""Of the checkpoints of one run. Beyond that, tensors give their digests, since a diagnosis keeps dozens of runs."""
_MOST_LINKS = 40
_MOST_NOTED_PARTS = 4


class LabelledTiming(NamedTuple):
    label: str
    timing: Timing


class _Part(NamedTuple):
    label: str
    paths: list[Path]
    """Several, if their names differ only in a date or an id."""
    is_named: bool = False


class OutputReader:
    """For the runs of one study. `outputs` is empty where all that the program produces is compared."""

    def __init__(
        self, program: str, outputs: Sequence[str], options: ReadingOptions, counted: Sequence[LabelledTiming] = ()
    ) -> None:
        self._program, self._outputs, self._options, self._counted = program, outputs, options, counted
        self.on_text: Callable[[str, int], None] | None = None
        """If set, it gets what was compared of each run's main text, and the run's number."""
        self.logged_labels: set[str] = set()
        self.verbatim_digest: str | None = None
        self.latest_values: dict[str, Any] = {}
        self.latest_digests: dict[str, str] = {}
        """Both are by label."""
        self._first_digests: dict[str, str] = {}
        self._differences: dict[str, None] = {}
        self.written_files: list[str] = []
        """The names of run 0's files, compared or not."""
        self._pairing, self._kept_bytes = FilePairing(), dict[str, int]()
        self._readers: dict[str, PartReader] = {}
        self._notes: dict[str, str] = {}
        self._cut_off: list[str] = []
        self._runs, self._is_for_an_experiment = 0, False

    def for_an_experiment(self) -> OutputReader:
        """Its outputs can be compared with this one's, but what it sees stays out of this one's notes."""
        reader = OutputReader(self._program, self._outputs, self._options, self._counted)
        reader._pairing, reader._kept_bytes = FilePairing(self._pairing.first), self._kept_bytes
        reader._is_for_an_experiment = True
        return reader

    def counting(self, timings: Sequence[LabelledTiming]) -> OutputReader:
        """Give one that has read no run yet, and for which those are results."""
        reader = OutputReader(self._program, self._outputs, self._options, [*self._counted, *timings])
        reader._notes["counted"] = f"Counted as results, since they follow the seeds: {_in_words(timings)}."
        return reader

    @property
    def changed_timings(self) -> list[LabelledTiming]:
        texts = [reader.text for reader in self._readers.values() if reader.text]
        return [LabelledTiming(text.label, timing) for text in texts for timing in text.changed_timings]

    @property
    def latest_timings(self) -> dict[LabelledTiming, list[str]]:
        texts = [reader.text for reader in self._readers.values() if reader.text]
        return {
            LabelledTiming(text.label, timing): values
            for text in texts
            for timing, values in text.latest_timings.items()
        }

    @property
    def differences(self) -> list[str]:
        """The labels of the parts that were not the same in all runs."""
        return list(self._differences)

    @property
    def notes(self) -> list[str]:
        telling = [notes for reader in self._readers.values() if (notes := reader.notes)]
        of_parts = [note for notes in telling[:_MOST_NOTED_PARTS] for note in notes]
        doubted = [note for reader in self._readers.values() if reader.inconclusive for note in reader.notes]
        named = [each for each in self.changed_timings if each.timing.name != CLOCK or may_be_simulated(each.timing)]
        is_cleared = named and not (self._differences or self.inconclusive)
        of_timings = [f"Taken for timings, and not compared: {_in_words(named)}."] if is_cleared else []
        return list(dict.fromkeys([*of_parts, *doubted, *of_timings, *self._notes.values()]))

    @property
    def inconclusive(self) -> str | None:
        if self._cut_off:
            names = anonymous(listed(self._cut_off))
            return f"{names} had not ended {PATIENCE_SECONDS:g} s after the program, and might yet have given a result"
        for label, name in self._pairing.doubtful.items():
            return f"the file {label} is called {name} in another run"
        return next((reader.inconclusive for reader in self._readers.values() if reader.inconclusive), None)

    @property
    def has_read_something(self) -> bool:
        return any(reader.has_read_something for reader in self._readers.values())

    @property
    def as_bytes(self) -> set[str]:
        """The paths, within the latest output, of the files whose values are not known."""
        labels = [label for label, reader in self._readers.items() if reader.is_bytes]
        return {f"[{label!r}]" if len(self.latest_digests) > 1 else "" for label in labels}

    @property
    def latest_texts(self) -> dict[str, str]:
        """By label, the last run's texts as they were compared. The output holds only their hashes."""
        readers = (self._readers[label] for label in self.latest_digests if label in self._readers)
        return {reader.label: reader.text.latest for reader in readers if reader.text}

    def read(self, run: FinishedRun, failure: Failure | None) -> Any:
        with tempfile.TemporaryDirectory(dir=run.stdout.parent) as unpacked:
            parts = list(self._parts(run, failure, Path(unpacked)))
            values = {label: value for part in parts for label, value in self._values(part)}
            if not (self._runs or failure or self._is_for_an_experiment):
                self._take_verbatim_digest(parts)
        if failure is not None:
            values[STATUS_LABEL] = failure.ending
        self.latest_values = values
        if not self._runs:
            self.written_files = sorted(anonymous(shown_name(meant, run.folders)) for meant in run.report.written)
        self._cut_off = self._cut_off or run.report.cut_off
        self._compare_with_first({label: digest_of(value) for label, value in values.items()})
        self._add_to_logs()
        self._runs += 1
        if len(values) == 1 and any(part.is_named and part.label in values for part in parts):
            return next(iter(values.values()))
        return values or "nothing"

    def _parts(self, run: FinishedRun, failure: Failure | None, unpacked: Path) -> Iterator[_Part]:
        streams = {STDOUT: run.stdout, STDERR: run.stderr}
        written, folders = run.report.written, run.folders
        unnamed = {}
        if not self._outputs:
            yield _Part(STREAM_LABELS[STDOUT], [run.stdout], is_named=True)
            if run.stderr.stat().st_size:
                yield _Part(STREAM_LABELS[STDERR], [run.stderr])
            unnamed = written
        elif STDOUT not in self._outputs and run.stdout.stat().st_size:
            self._notes["stdout"] = (
                "The program also wrote to stdout, which is not compared. To compare it, add the output -."
            )
        for name, label in _labels(self._outputs).items():
            meant = _followed(Path(os.path.realpath(folders.working / name)), run.links)
            if path := streams.get(name) or written.get(meant):
                yield _Part(label, [path], is_named=True)
            elif inside := {file: path for file, path in written.items() if file.is_relative_to(meant)}:
                unnamed = unnamed | inside
            elif failure is None:
                raise WorkbenchError(
                    f"{self._program} did not write the file {name}. Give as its output a file that every run writes."
                )
        files = [
            (shown_name(meant, folders), path) for meant, path in unnamed.items() if is_result(meant, path, folders)
        ]
        for label, paths in self._pairing.labelled(_with_members(files, unpacked)).items():
            yield _Part(f"./{label}" if label in (*STREAM_LABELS.values(), STATUS_LABEL) else label, paths)

    def _values(self, part: _Part) -> list[tuple[str, Any]]:
        labels = [part.label, *(f"{part.label} ({number + 1})" for number in range(1, len(part.paths)))]
        values = []
        for label, path in zip(labels, part.paths, strict=True):
            if label not in self._readers:
                keeps_values = part.is_named or (kind_of(path) == "arrays" and self._has_room(label, path))
                counted = {each.timing for each in self._counted if each.label == label}
                self._readers[label] = PartReader(
                    label, self._options, counted, is_named=part.is_named, keeps_values=keeps_values
                )
            if (value := self._readers[label].read(path, self._runs)) is not None:
                values.append(value)
        if len(values) > 1:  # ids give no order
            values.sort(key=digest_of)
        return list(zip(labels, values, strict=False))

    def _has_room(self, label: str, path: Path) -> bool:
        """Decided once for a file, since its value must have one form in all runs."""
        if label not in self._kept_bytes:
            size = path.stat().st_size
            self._kept_bytes[label] = size if sum(self._kept_bytes.values()) + size <= _MOST_KEPT_BYTES else 0
        return self._kept_bytes[label] > 0

    def _take_verbatim_digest(self, parts: list[_Part]) -> None:
        named = [part for part in parts if part.is_named]
        with suppress(WorkbenchError):
            values = {part.label: verbatim_value(part.paths[0], part.label, self._options) for part in named}
            if values and len(values) >= len(self._outputs):
                self.verbatim_digest = digest_of(values if len(values) > 1 else values[named[0].label])

    def _compare_with_first(self, digests: dict[str, str]) -> None:
        self.latest_digests = digests
        if not self._runs:
            self._first_digests = digests
        labels = [STATUS_LABEL] if STATUS_LABEL in self._first_digests | digests else []
        for label in [*labels, *self._first_digests, *digests]:
            if digests.get(label) != self._first_digests.get(label):
                self._differences[label] = None

    def _add_to_logs(self) -> None:
        """Where both streams have something, they are read as one log."""
        texts = {label: reader.text for label, reader in self._readers.items() if reader.text}
        if self.on_text is not None and texts:
            labels = [label for label in STREAM_LABELS.values() if label in texts] or [next(iter(texts))]
            self.logged_labels.update(labels)
            self.on_text("".join(texts[label].as_log for label in labels if label in self.latest_digests), self._runs)


def _in_words(timings: Sequence[LabelledTiming]) -> str:
    """A name is shown only if it holds none of the user's own words."""
    names = []
    for label, timing in timings:
        name = timing.name if only_names_a_timing(timing.name) else "a value"
        names.append(f"{'a date' if timing.name == CLOCK else name} in {label}")
    return anonymous(listed(list(dict.fromkeys(names)), _MOST_NOTED_PARTS))


def _labels(outputs: Sequence[str]) -> dict[str, str]:
    short = {name: STREAM_LABELS.get(name) or scrub(name) for name in outputs}
    alike = len(set(short.values())) < len(short)
    return {name: f"{label} ({number})" if alike else label for number, (name, label) in enumerate(short.items())}


def _followed(path: Path, links: dict[Path, Path]) -> Path:
    """Through the links that the run made, as from `latest` to a dated folder."""
    for _ in range(_MOST_LINKS):
        link = next((part for part in (path, *path.parents) if links.get(part, part) != part), None)
        if link is None:
            break
        path = links[link] / path.relative_to(link)
    return path


def _with_members(files: list[tuple[str, Path]], folder: Path) -> list[tuple[str, Path]]:
    """An archive dates its members, so they are compared in its place."""
    found = []
    for number, (name, path) in enumerate(files):
        members = _unpacked(path, folder / str(number))
        found += [(f"{name}/{member}", file) for member, file in members.items()] or [(name, path)]
    return found


def _unpacked(path: Path, folder: Path) -> dict[str, Path]:
    """Empty for what is no archive, or a damaged one."""
    with suppress(Exception):  # each format has its own errors
        if path.name.endswith((".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".nemo")) and tarfile.is_tarfile(path):
            shutil.unpack_archive(path, folder, "tar", filter="data")
        elif path.suffix == wandb_runs.SUFFIX:
            folder.mkdir()
            wandb_runs.write_as_log(path, folder / "history")
        elif zipfile.is_zipfile(path) and kind_of(path) != "arrays":
            shutil.unpack_archive(path, folder, "zip")
        return {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}
    return {}
