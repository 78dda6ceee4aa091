"""`compare`, which takes files as well as outputs and results, and `read_output`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path, file_labels
from workbench.core.result import Result
from workbench.formats.checkpoints import Tensors, TensorsInFile, is_binary, kind_of, read_arrays, read_raw
from workbench.formats.logs.as_table import read_table
from workbench.formats.logs.event_files import is_event_log
from workbench.formats.traces.reading import NotATrace, read_trace
from workbench.formats.traces.trace import Trace
from workbench.measure.comparing import outputs
from workbench.measure.comparing.checkpoints import compare_tensors
from workbench.measure.comparing.diff import Diff
from workbench.measure.comparing.folders import compare_folders, files_in
from workbench.measure.comparing.saved import compare_results
from workbench.measure.comparing.selection import Selection
from workbench.measure.loading import load
from workbench.measure.logs.comparing import compare_logs
from workbench.measure.traces.comparing import compare_traces


@dataclass(frozen=True)
class ArrayFile:
    """It is read only as it is compared."""

    path: Path
    raw_dtype: str | None = None


@dataclass(frozen=True)
class Folder:
    path: Path
    raw_dtype: str | None = None


@dataclass(frozen=True)
class LogFile:
    """Text that is no trace, or TensorBoard's events."""

    path: Path
    refusal: NotATrace | None = None


def compare(
    a: Any, b: Any, *, ignore: str | Sequence[str] = (), compare: str | Sequence[str] = (), dtype: str | None = None
) -> Any:
    """Compare two outputs of the same structure, dtypes and shapes by their bit patterns, and return a `Diff`.

    A study or a sweep, such as one saved on another machine and opened with `load`, stands for its run 0.
    The result's `notes` then say whether each side was stable, and how device and versions differ.

    A `pathlib.Path` is read: a saved result, a folder, or arrays or a checkpoint as `read_output` takes them, but
    tensor by tensor. A key that only one side has is then a finding, and the rest is still compared. Settings, paths,
    dates, timings and generator states that differ are listed in `settings`, and do not count. Two traces give the
    result of `compare_traces`, and two logs or CSV files that of `compare_logs`. A str is compared as text.

    Parameters
    ----------
    ignore, compare
        For files: keys to leave out, such as "optimizer", and keys to compare though they look like settings.
        Letter case does not count, and `*` stands for any text.
    dtype
        For files that hold raw values, as `ndarray.tofile` writes them: their type, such as "float32".

    Examples
    --------
    >>> compare([1.0, 0.0], [1.0, -0.0]).summary
    'Different: 1 of 2 elements changed, in the sign of zero.'
    """
    if isinstance(a, str) and isinstance(b, str):
        if a.endswith(".wb") and b.endswith(".wb"):
            raise WorkbenchError(f"{brief(a)} and {brief(b)} name files. Open them first: compare(load(a), load(b)).")
        if os.path.isfile(a) and os.path.isfile(b):
            advice = "To compare the files that they name, give each as a pathlib.Path."
            warnings.warn(f"{brief(a)} and {brief(b)} are compared as text. {advice}", stacklevel=2)
    paths = [as_path(side) for side in (a, b) if isinstance(side, os.PathLike)]
    selection = Selection(ignore, compare)
    if not paths:
        if selection or dtype:
            raise WorkbenchError("ignore, compare and dtype apply only to files. Give each as a pathlib.Path.")
        return outputs.compare(a, b)
    left, right = (open_file(as_path(side), dtype) if isinstance(side, os.PathLike) else side for side in (a, b))
    labels = iter(file_labels(paths))
    first, second = (next(labels) if isinstance(side, os.PathLike) else "the value" for side in (a, b))
    require_alike(left, right, (first, second))
    if isinstance(left, LogFile):
        return compare_logs(paths, ignore=ignore, compare=compare)
    if not isinstance(left, Trace):
        return compare_outputs(left, right, (first, second), selection)
    if selection:
        raise WorkbenchError("ignore and compare do not apply to traces. Leave them out.")
    return compare_traces([left, right])


def read_output(path: PathLike) -> Any:
    """Read arrays, a checkpoint or a table as a nested output. No code from the file is run.

    `.npy` gives an array; `.npz`, safetensors and HDF5 dicts of arrays; `torch.save` and a pickle what was saved, on
    the CPU; Parquet, CSV and TSV a polars frame. The format is known by the content. An object of another class
    comes as a stand-in with its attributes, and without PyTorch a tensor comes as a NumPy array.

    Examples
    --------
    >>> np.savez("state.npz", x=[1.0, 2.0])
    >>> read_output("state.npz")
    {'x': array([1., 2.])}
    """
    kind = kind_of(file := as_path(path))
    if kind == "result":
        raise WorkbenchError(f"{file} is a saved result. Open it with load.")
    return read_arrays(file) if kind == "arrays" else read_table(file)


def open_file(path: Path, dtype: str | None = None) -> Any:
    """A `Folder`, an `ArrayFile`, a saved result, a trace or a `LogFile`, by its content."""
    if path.is_dir():
        files = files_in(path).values()
        return LogFile(path) if files and all(map(is_event_log, files)) else Folder(path, dtype)
    kind = kind_of(path)
    if kind != "other":
        return ArrayFile(path) if kind == "arrays" else load(path)
    if dtype is not None:
        return ArrayFile(path, dtype)
    if is_event_log(path):
        return LogFile(path)
    try:
        return read_trace(path)
    except NotATrace as refusal:
        require_text(path, refusal)
        return LogFile(path, refusal)


def require_text(path: Path, refusal: NotATrace | None = None) -> None:
    if is_binary(path):
        raise WorkbenchError(
            f"{path} is binary: no log, and no file of NumPy, safetensors, torch.save, pickle, HDF5 or Parquet. "
            f"If it holds raw values, give their type with --dtype or dtype=. {refusal or ''}".strip()
        )


def require_alike(a: Any, b: Any, labels: tuple[str, str]) -> None:
    for kind, noun in ((Trace, "a trace"), (LogFile, "a log"), (Folder, "a folder")):
        if isinstance(a, kind) != isinstance(b, kind):
            refusals = [side.refusal for side in (a, b) if kind is Trace and isinstance(side, LogFile)]
            why = "".join(f" {refusal}" for refusal in refusals if refusal)
            raise WorkbenchError(f"Only one of {labels[0]} and {labels[1]} is {noun}. Compare like with like.{why}")


def compare_outputs(a: Any, b: Any, labels: tuple[str, str], selection: Selection) -> Diff:
    """Each side is an `ArrayFile`, a study, a sweep or an output, or both are a `Folder`."""
    if isinstance(a, Folder):
        return compare_folders(a.path, b.path, labels, selection, a.raw_dtype)
    if isinstance(a, Result) or isinstance(b, Result):
        if selection:
            raise WorkbenchError("Keys cannot be chosen in a saved study, whose digest covers them all.")
        return compare_results(_whole(a), _whole(b), labels)
    with closing(_tensors(a)) as left, closing(_tensors(b)) as right:
        return compare_tensors(left, right, labels, selection)


def _whole(side: Any) -> Any:
    if not isinstance(side, ArrayFile):
        return side
    return read_raw(side.path, side.raw_dtype) if side.raw_dtype else read_arrays(side.path)


def _tensors(side: Any) -> Tensors:
    return TensorsInFile(side.path) if isinstance(side, ArrayFile) and not side.raw_dtype else Tensors(_whole(side))
