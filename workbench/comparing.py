"""`compare`, which takes files as well as outputs and results."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench import measure
from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import as_path
from workbench.loading import load
from workbench.measure.saved import compare_results
from workbench.targets.array_files import kind_of, read_arrays
from workbench.traces import Trace, compare_traces, read_trace


def compare(a: Any, b: Any) -> Any:
    """Compare two outputs of the same structure, dtypes and shapes by their bit patterns, and return a `Diff`.

    A study or a sweep, such as one saved on another machine and opened with `load`, stands for its run 0.
    The result's `notes` then say whether each side was steady, and how device and versions differ.

    A `pathlib.Path` is read: an `.npy` or `.npz` file, or a saved result. Two files of traces go to
    `compare_traces`, and give its result. A str is compared as text.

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
    if isinstance(left, Trace) and isinstance(right, Trace):
        return compare_traces([left, right])
    labels = file_labels(paths)
    return compare_results(left, right, (labels[0], labels[1]) if len(labels) == 2 else None)


def open_file(path: Path) -> Any:
    """Arrays, a saved result or a trace, known by the file's content."""
    kind = kind_of(path)
    return read_arrays(path) if kind == "arrays" else load(path) if kind == "result" else read_trace(path)


def file_labels(files: Sequence[Path]) -> list[str]:
    """Names without folders, which are private; numbered where those are alike or are no file names."""
    names = [path.name for path in files]
    clear = len(set(names)) == len(names) and all("." in name for name in names)
    return names if clear else [f"{name} (file {number})" for number, name in enumerate(names, 1)]
