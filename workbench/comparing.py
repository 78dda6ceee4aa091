"""`compare`, which takes files as well as outputs and results, and `read_output`."""

from __future__ import annotations

import os
import warnings
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench import measure
from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path, file_labels
from workbench.core.result import Result
from workbench.loading import load
from workbench.logs import compare_logs
from workbench.logs.as_table import read_table
from workbench.measure.checkpoints import compare_tensors
from workbench.measure.saved import compare_results
from workbench.targets.array_files import Tensors, TensorsInFile, kind_of, read_arrays
from workbench.traces import Trace, compare_traces, read_trace
from workbench.traces.reading import NotATrace


@dataclass(frozen=True)
class ArrayFile:
    """It is read only as it is compared."""

    path: Path


@dataclass(frozen=True)
class LogFile:
    """Text that is no trace."""

    path: Path
    refusal: NotATrace


def compare(a: Any, b: Any) -> Any:
    """Compare two outputs of the same structure, dtypes and shapes by their bit patterns, and return a `Diff`.

    A study or a sweep, such as one saved on another machine and opened with `load`, stands for its run 0.
    The result's `notes` then say whether each side was steady, and how device and versions differ.

    A `pathlib.Path` is read: a saved result, or arrays or a checkpoint as `read_output` takes them, but tensor by
    tensor. A key that only one side has is then a finding, and the rest is still compared. Two traces give the
    result of `compare_traces`, and two logs or CSV files that of `compare_logs`. A str is compared as text.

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
    if not paths:
        return measure.compare(a, b)
    left, right = (open_file(as_path(side)) if isinstance(side, os.PathLike) else side for side in (a, b))
    labels = iter(file_labels(paths))
    first, second = (next(labels) if isinstance(side, os.PathLike) else "the value" for side in (a, b))
    require_alike(left, right, (first, second))
    if isinstance(left, Trace):
        return compare_traces([left, right])
    return compare_logs(paths) if isinstance(left, LogFile) else compare_outputs(left, right, (first, second))


def read_output(path: PathLike) -> Any:
    """Read arrays, a checkpoint or a table as a nested output. No code from the file is run.

    `.npy` gives an array; `.npz`, safetensors and HDF5 dicts of arrays; `torch.save` what was saved, on the CPU;
    Parquet, CSV and TSV a polars frame. The format is known by the content.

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


def open_file(path: Path) -> Any:
    """An `ArrayFile`, a saved result, a trace or a `LogFile`, by the file's content."""
    kind = kind_of(path)
    try:
        return ArrayFile(path) if kind == "arrays" else load(path) if kind == "result" else read_trace(path)
    except NotATrace as refusal:
        if refusal.is_binary:
            raise WorkbenchError(
                f"{refusal} Nor is it a log, or a file of NumPy, safetensors, torch.save, HDF5 or Parquet."
            ) from refusal
        return LogFile(path, refusal)


def require_alike(a: Any, b: Any, labels: tuple[str, str]) -> None:
    for kind, noun in ((Trace, "a trace"), (LogFile, "a log")):
        if isinstance(a, kind) != isinstance(b, kind):
            why = "".join(f" {side.refusal}" for side in (a, b) if kind is Trace and isinstance(side, LogFile))
            raise WorkbenchError(f"Only one of {labels[0]} and {labels[1]} is {noun}. Compare like with like.{why}")


def compare_outputs(a: Any, b: Any, labels: tuple[str, str]) -> measure.Diff:
    """Each side is an `ArrayFile`, a study, a sweep or an output."""
    if isinstance(a, Result) or isinstance(b, Result):
        a, b = (read_arrays(side.path) if isinstance(side, ArrayFile) else side for side in (a, b))
        return compare_results(a, b, labels)
    with closing(_tensors(a)) as left, closing(_tensors(b)) as right:
        return compare_tensors(left, right, labels)


def _tensors(side: Any) -> Tensors:
    return TensorsInFile(side.path) if isinstance(side, ArrayFile) else Tensors(side)
