"""Lets the recorder into PyTorch's calls so that neither `torch.compile` nor the program's own modes see it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch._dynamo
from torch._dynamo.eval_frame import skip_code

from workbench.core.fingerprints.fingerprint import HOST
from workbench.execution.recorder.recorder import Recorder
from workbench.execution.recorder.speedups import speedups
from workbench.execution.recorder.torch_tensors import compiled_reader, memory_of
from workbench.execution.tracers.torch_mode import is_capturing
from workbench.formats.runs.layout import Site
from workbench.formats.runs.writing import SKETCH, Row


class Probe(dict[str, int]):
    """The numbers of a site, by the type of the tensor that is found there."""

    def __init__(self, recorder: Recorder, site: Site) -> None:
        self._recorder, self.site = recorder, site

    def __missing__(self, dtype: str) -> int:
        number = self[dtype] = self._recorder.number_of(self.site._replace(dtype=dtype))
        return number


class Hooks:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.probe = functools.cache(functools.partial(Probe, recorder))
        self.speedups = speedups()
        self._quick_rows: Callable[..., list[Row] | None] = _declining
        """Serves the first GPU that is met."""

    def unseen(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Give a function that may fail, and that PyTorch's function modes and subclasses do not see."""
        guarded = self.speedups.guarded if self.speedups else Recorder.guarded
        return guarded(self._recorder, function, torch._C.DisableTorchFunction)

    def uncompiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """As `unseen`, for a hook that may be called from within a compiled function."""
        return torch.compiler.disable(self._recorder.guarded(function, torch._C.DisableTorchFunction))

    def around(self, owner: Any, name: str, *, before: Any = None, after: Any = None) -> None:
        """Have `before` or `after` called with the arguments of each call, unless that is being compiled."""
        original = getattr(owner, name)
        first, last = (hook and self.uncompiled(hook) for hook in (before, after))

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return original(*args, **kwargs)
            if first:
                first(args, kwargs)
            returned = original(*args, **kwargs)
            if last:
                last(args, kwargs)
            return returned

        self.replace(owner, name, call)

    def replace(self, owner: Any, name: str, function: Any) -> None:
        skip_code(function.__code__)  # or it would be compiled in place of the user's function that it calls
        self._recorder.assign(owner, name, function)

    def add(self, probe: Probe, tensor: Any) -> Row | None:
        """Record one tensor, if it has values."""
        recorder = self._recorder
        if rows := self._quick_rows((probe,), (tensor,), recorder.step_number, SKETCH):
            recorder.write_further(rows[0])
            return rows[0]
        (row,) = self._rows((probe,), (tensor,), SKETCH)
        if row is not None:
            recorder.write((row,))
        return row

    def add_again(self, probe: Probe, row: Row) -> None:
        """Record at another site what has just been recorded, without reading it again."""
        self._recorder.write_further((row[0], probe[self._recorder.dtype_at(row[1])], *row[2:]))

    def rows_of(self, tensors: Sequence[tuple[Probe, Any]], *, are_many: bool = False) -> list[Row]:
        """Start on the fingerprints of those that have values."""
        kept = self._recorder.kept_of_many() if are_many else SKETCH
        probes, values = zip(*tensors, strict=True) if tensors else ((), ())
        return list(filter(None, self.each_row(probes, values, kept)))

    def each_row(self, probes: Sequence[Probe], tensors: Sequence[Any], kept: int = SKETCH) -> Sequence[Row | None]:
        """As `rows_of`, with None for a tensor without values."""
        return self._quick_rows(probes, tensors, self._recorder.step_number, kept) or self._rows(probes, tensors, kept)

    def _rows(self, probes: Sequence[Probe], tensors: Sequence[Any], kept: int) -> Sequence[Row | None]:
        if self._is_capturing():
            return [None] * len(tensors)
        found = list(map(memory_of, tensors))
        sites, arrays = [], []
        for probe, memory in zip(probes, found):  # noqa: B905 (`strict` is slow)
            if memory is not None:
                sites.append(probe[memory.format.name])
                arrays.append(memory)
        if self.speedups and self._quick_rows is _declining and arrays and arrays[0].device != HOST:
            self._quick_rows = compiled_reader(self.speedups, arrays[0].device)
        rows = iter(self._recorder.rows_of(sites, arrays, kept))
        return [memory and next(rows) for memory in found]

    def _is_capturing(self) -> bool:
        if found := is_capturing():
            self._recorder.note_unread("what a CUDA graph computes")
        return found


def _declining(*_: Any) -> None:
    return None
