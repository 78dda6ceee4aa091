"""Tells the line, module and phase of the operation that PyTorch is dispatching."""

from __future__ import annotations

import functools
import sys
import threading
from collections import OrderedDict
from typing import Any

import torch

from workbench.core.usercode import UserCode, frames_of_the_call
from workbench.execution.tracers.place import Place
from workbench.execution.tracers.torch_names import ModuleNames
from workbench.execution.tracers.torch_stacks import Stack, StackReader

_MOST_NODES, _MOST_PLACES = 1 << 18, 1 << 15
_NOWHERE = Place()


class Places:
    """Autograd numbers its nodes, for each thread. That leads from a backward operation to its forward call."""

    def __init__(self, user: UserCode, names: ModuleNames | None = None) -> None:
        self._names, self._stacks = names or ModuleNames(), StackReader(user)
        self._user, self._caller = user, threading.get_ident()
        self._of_node: OrderedDict[int, Place] = OrderedDict()
        self._of_recomputed_node: dict[int, tuple[int, Place]] = {}
        """With the number of the backward pass that made it, as checkpointing does."""
        self._thread = threading.local()

    def follow(self) -> None:
        """For an operation whose own place is not wanted. It may have made a node."""
        if getattr(self._thread, "newest_node", None) != torch.autograd._get_sequence_nr() - 1:
            self.here()

    def here(self) -> Place:
        node, backward_pass = torch._C._current_autograd_node(), torch._C._current_graph_task_id()
        newest_node = self._thread.newest_node = torch.autograd._get_sequence_nr() - 1
        stack = self._stacks.read(sys._getframe(1))
        if node is None:
            self._of_recomputed_node.clear()
            place = self._place_of(stack)
            if newest_node not in self._of_node:
                self._of_node[newest_node] = self._outside_the_function(stack) if stack.apply else place
            if len(self._of_node) > _MOST_NODES:
                self._of_node.popitem(last=False)
            return place
        number = node._sequence_nr()
        made_in, place = self._of_recomputed_node.get(number, (backward_pass, _NOWHERE))
        if made_in == backward_pass:
            place = self._of_node.get(number, _NOWHERE)
        if stack.apply or torch.is_grad_enabled():
            self._of_recomputed_node.setdefault(newest_node, (backward_pass, self._outside_the_function(stack)))
        return _in_backward(place)

    def lines_under_way(self) -> list[tuple[str, int]]:
        """The user's lines that the calling thread is in. A backward pass on the GPU has a thread of its own."""
        frames = frames_of_the_call(sys._current_frames().get(self._caller))
        return [(each.f_code.co_filename, each.f_lineno) for each in frames if self._user.owns_frame(each)]

    def _place_of(self, stack: Stack) -> Place:
        module, call, outermost = None, stack.module_call, stack.outermost_call
        if call is not None and outermost is not None:
            inner = call.f_locals["self"]
            module = self._names.known_path(inner) or self._names.path(inner, outermost.f_locals["self"])
        phase = "optimizer" if stack.is_in_optimizer and not torch.is_grad_enabled() else "forward"
        return _place(stack.line(), module, phase, stack.library_line())

    def _outside_the_function(self, stack: Stack) -> Place:
        """A custom Function's node is made by its `apply`, and the operations inside make none."""
        is_inside = stack.apply is not None and not torch.is_grad_enabled()
        return self._place_of(self._stacks.read(stack.apply) if is_inside else stack)


@functools.lru_cache(maxsize=_MOST_PLACES)
def _place(line: tuple[Any, ...], module: str | None, phase: str, library_line: str | None) -> Place:
    """One object serves all calls from a place, so that those which are kept do not set off the garbage collector."""
    file, number, function = line
    return Place(file, number, function, module=module, phase=phase, library_line=library_line)


@functools.lru_cache(maxsize=_MOST_PLACES)
def _in_backward(place: Place) -> Place:
    return place._replace(phase="backward")
