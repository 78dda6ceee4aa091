"""Leads from a kernel in the backward pass of `torch.compile` to the line that ran the forward pass."""

from __future__ import annotations

import functools
import linecache
import re
from collections import defaultdict
from collections.abc import Iterable

from workbench.core.usercode import UserCode
from workbench.execution.tracers.place import Place

_HEADER = re.compile(r"# AOT ID: \['(\d+)_(forward|backward)'\]")


class CompiledGraphs:
    """Inductor writes each pass into a file of its own, whose first line numbers the graph."""

    def __init__(self, stacks: Iterable[list[Place]], user: UserCode) -> None:
        self._stacks, self._user = stacks, user

    def forward_call(self, stack: list[Place]) -> Place | None:
        """None where there is not just one: graphs that come from the cache may share a number."""
        graph = _graph_in(stack, "backward")
        calls = self._forward_calls[graph] if graph else ()
        return next(iter(calls)) if len(calls) == 1 else None

    @functools.cached_property
    def _forward_calls(self) -> dict[str, set[Place]]:
        calls = defaultdict(set)
        for stack in self._stacks:
            if graph := _graph_in(stack, "forward"):
                calls[graph].update(own_frames(stack, self._user)[:1])
        return calls


def own_frames(stack: list[Place], user: UserCode) -> list[Place]:
    """Triton's launchers come from `exec`."""
    return [frame for frame in stack if frame.file and frame.file != "<string>" and user.owns_file(frame.file)]


def _graph_in(stack: list[Place], phase: str) -> str | None:
    headers = (_HEADER.match(linecache.getline(frame.file or "", 1)) for frame in stack if frame.function == "call")
    return next((header[1] for header in headers if header and header[2] == phase), None)
