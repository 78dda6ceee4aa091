"""Tells the line, module and phase of the operation that PyTorch is dispatching."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections import OrderedDict
from types import FrameType
from typing import Any

import torch

from workbench.core.usercode import UserCode, frames_of_the_call
from workbench.execution.tracers.place import Place

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_FUNCTION_APPLY = vars(torch.autograd.Function)["apply"].__func__.__code__
_OPTIMIZERS = os.path.dirname(torch.optim.__file__)
_MOST_NODES = 1 << 18


class Places:
    """Autograd numbers its nodes, for each thread. That leads from a backward operation to its forward call."""

    def __init__(self, user: UserCode) -> None:
        self._user, self._caller = user, threading.get_ident()
        self._of_node: OrderedDict[int, Place] = OrderedDict()
        self._of_recomputed_node: dict[int, tuple[int, Place]] = {}
        """With the number of the backward pass that made it, as checkpointing does."""
        self._thread = threading.local()
        self._paths: dict[int, tuple[weakref.ref[Any], str]] = {}

    def follow(self) -> None:
        """For an operation whose own place is not wanted. It may have made a node."""
        if getattr(self._thread, "newest_node", None) != torch.autograd._get_sequence_nr() - 1:
            self.here()

    def here(self) -> Place:
        node, backward_pass = torch._C._current_autograd_node(), torch._C._current_graph_task_id()
        newest_node = self._thread.newest_node = torch.autograd._get_sequence_nr() - 1
        frames = list(frames_of_the_call(sys._getframe(1)))
        # A custom Function's node is made by its `apply`, and the operations inside make none.
        applied = next((depth for depth, frame in enumerate(frames) if frame.f_code is _FUNCTION_APPLY), 0)
        if node is None:
            self._of_recomputed_node.clear()
            place = self._from_the_stack(frames)
            if newest_node not in self._of_node:
                is_its_own = not applied or torch.is_grad_enabled()
                self._of_node[newest_node] = place if is_its_own else self._from_the_stack(frames[applied:])
            if len(self._of_node) > _MOST_NODES:
                self._of_node.popitem(last=False)
            return place
        made_in, place = self._of_recomputed_node.get(node._sequence_nr(), (backward_pass, Place()))
        if made_in == backward_pass:
            place = self._of_node.get(node._sequence_nr(), Place())
        if torch.is_grad_enabled() or applied:
            outside = frames if torch.is_grad_enabled() else frames[applied:]
            self._of_recomputed_node.setdefault(newest_node, (backward_pass, self._from_the_stack(outside)))
        return place._replace(phase="backward")

    def lines_under_way(self) -> list[tuple[str, int]]:
        """The user's lines that the calling thread is in. A backward pass on the GPU has a thread of its own."""
        frames = frames_of_the_call(sys._current_frames().get(self._caller))
        return [(each.f_code.co_filename, each.f_lineno) for each in frames if self._user.owns_frame(each)]

    def _from_the_stack(self, frames: list[FrameType]) -> Place:
        own: FrameType | None = None
        modules, is_in_optimizer = [], False
        for frame in frames:
            if frame.f_code is _MODULE_CALL:
                modules.append(frame.f_locals["self"])
            elif own is None and self._user.owns_frame(frame):
                own = frame
            is_in_optimizer |= frame.f_code.co_filename.startswith(_OPTIMIZERS)
        phase = "optimizer" if is_in_optimizer and not torch.is_grad_enabled() else "forward"
        place = Place(module=self._path(modules[0], modules[-1]) if modules else None, phase=phase)
        return (
            place._replace(file=own.f_code.co_filename, line=own.f_lineno, function=own.f_code.co_name)
            if own
            else place
        )

    def _path(self, module: Any, outermost: Any) -> str:
        """Its name within the outermost module that is being called, or else that of its class."""
        if module is not outermost and not self._knows(module):
            self._paths |= {id(each): (weakref.ref(each), name) for name, each in outermost.named_modules() if name}
        return self._paths[id(module)][1] if self._knows(module) else type(module).__name__

    def _knows(self, module: Any) -> bool:
        return id(module) in self._paths and self._paths[id(module)][0]() is module
