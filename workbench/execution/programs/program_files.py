"""Which of the files that a run wrote are results, and which file of another run each stands for."""

from __future__ import annotations

import platform
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rapidfuzz.distance import Postfix, Prefix

from workbench.core.privacy import anonymous
from workbench.execution.isolation.messages import Folders
from workbench.formats.checkpoints import kind_of
from workbench.formats.logs import wandb_runs

# Tools keep their own state here. Only a checkpoint in such a folder is the program's.
_TOOLS_FOLDER = re.compile(r"\.git|\.hypothesis|\.ipynb_checkpoints|\.(?:\w+_)?cache|\.?(?:wandb|neptune|cometml-runs)")
_NO_RESULT = re.compile(r".*\.(?:lock|pid|pyc)|core(?:\.\d+)?|\.coverage.*|\.nfs\w+")
_DATE = r"(?:20\d\d[-_.]?[01]\d[-_.]?[0-3]\d|[A-Z][a-z]{2}[0-3]\d(?=_\d\d-))"
_TIME = r"[0-2]\d[-_:.h]?[0-5]\d(?:[-_:.m]?[0-5]\d(?:[-_.,]?\d{3,9})?)?"
_SECONDS_SINCE_1970 = r"[12]\d{9}(?:\.\d+|\d{3,9})?"
_HEXADECIMAL = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}"
_RUN_ID = re.compile(
    rf"(?<=tfevents\.).+|(?<![0-9A-Za-z])(?:{_HEXADECIMAL})(?![0-9A-Za-z])"
    rf"|(?<=offline-run-){_DATE}_{_TIME}-\w+|(?<=/run-)\w+(?=\.wandb)"
    rf"|(?<!\d)(?:{_DATE}(?:[-_T/ ]{{0,2}}{_TIME})?|[0-2]\d[-:][0-5]\d[-:][0-5]\d|{_SECONDS_SINCE_1970})(?!\d)"
)
_LIKE_AN_ID = re.compile(r"\d{3,}|[\w-]{6,}")
_WORD = re.compile(r"\d+\.\d+|[^\W_]+|.", re.DOTALL)


def is_result(meant: Path, path: Path, folders: Folders) -> bool:
    """Whether a file that a run wrote as `meant`, and that now lies at `path`, is compared without being named."""
    if _NO_RESULT.fullmatch(meant.name):
        return False
    if meant.suffix == wandb_runs.SUFFIX:
        return True
    anchor = _anchor(meant, folders)
    parts = meant.relative_to(anchor).parts
    is_a_setting = anchor == Path.home().resolve() and parts[0].startswith(".")
    if is_a_setting or any(map(_TOOLS_FOLDER.fullmatch, parts[:-1])):
        return not any("cache" in part for part in parts[:-1]) and kind_of(path) == "arrays"
    return True


def shown_name(meant: Path, folders: Folders) -> str:
    """Results are passed around, so a file outside the working folder is named from its last folder on."""
    if meant.is_relative_to(folders.working):
        return str(meant.relative_to(folders.working))
    named = [path for path in folders.named if meant.is_relative_to(path)]
    return f".../{meant.relative_to(max(named).parent if named else meant.parent)}"


def _anchor(meant: Path, folders: Folders) -> Path:
    """The closest folder above it that the user chose, or their home."""
    chosen = {folders.working, *folders.named, Path.home().resolve(), Path("/")}
    return next(parent for parent in meant.parents if parent in chosen)


class FilePairing:
    """Gives the files of each run the labels that their counterparts have in the first."""

    def __init__(self, first: set[str] | None = None) -> None:
        self.first = first
        self.doubtful: dict[str, str] = {}
        """By its label, another name that a file had, and that may itself be a result."""

    def labelled(self, files: Iterable[tuple[str, Path]]) -> dict[str, list[Path]]:
        """Names that differ only in a date or an id share one label."""
        groups: dict[str, list[Path]] = defaultdict(list)
        for name, path in sorted(files):
            without_ids = _RUN_ID.sub("*", name.replace(f"_{platform.node()}", ""))
            groups[anonymous(without_ids.encode(errors="backslashreplace").decode())].append(path)
        if self.first is None:
            self.first = set(groups)
        missing, new = _by_shape(self.first - groups.keys()), _by_shape(groups.keys() - self.first)
        for shape, labels in missing.items():
            if len(new.get(shape, ())) == len(labels):
                for label, name in zip(labels, new[shape], strict=True):
                    groups[label] = paths = groups.pop(name)
                    if not (_differ_in_an_id(label, name) and all(path.stat().st_size for path in paths)):
                        self.doubtful.setdefault(label, name)
        return dict(sorted(groups.items()))


def _by_shape(labels: set[str]) -> dict[tuple[int, str], list[str]]:
    shapes = defaultdict(list)
    for label in sorted(labels):
        suffix = Path(label).suffix
        shapes[label.count("/"), suffix if suffix[1:].isalpha() else ""].append(label)
    return shapes


def _differ_in_an_id(one: str, other: str) -> bool:
    words = [_WORD.findall(name) for name in (one, other)]
    start = Prefix.similarity(*words)
    end = Postfix.similarity(words[0][start:], words[1][start:])
    return all(_LIKE_AN_ID.fullmatch("".join(each[start : len(each) - end])) for each in words)
