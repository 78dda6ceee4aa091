"""Tells the line, module and phase of the operation that PyTorch is dispatching."""

from __future__ import annotations

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Iterable
from types import FrameType

import torch

from workbench.core.usercode import UserCode, frames_of_the_call
from workbench.execution.tracers.place import Place
from workbench.execution.tracers.torch_names import ModuleNames

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_FUNCTION_APPLY = vars(torch.autograd.Function)["apply"].__func__.__code__
_OPTIMIZERS = os.path.dirname(torch.optim.__file__)
_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = __file__.rpartition(f"{os.sep}execution{os.sep}")[0] + os.sep
_MOST_NODES = 1 << 18


class Places:
    """Autograd numbers its nodes, for each thread. That leads from a backward operation to its forward call."""

    def __init__(self, user: UserCode, names: ModuleNames | None = None) -> None:
        self._names = names or ModuleNames()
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
        calls = [frame for frame in frames if frame.f_code is _MODULE_CALL]
        module = self._names.path(calls[0].f_locals["self"], calls[-1].f_locals["self"]) if calls else None
        is_in_optimizer = not (calls or torch.is_grad_enabled()) and any(
            frame.f_code.co_filename.startswith(_OPTIMIZERS) for frame in frames
        )
        return line_of(frames, self._user)._replace(module=module, phase="optimizer" if is_in_optimizer else "forward")


def line_of(frames: Iterable[FrameType], user: UserCode) -> Place:
    """Give the user's innermost line, and the line of a library other than PyTorch through which that leads."""
    library_line = None
    for frame in frames:
        file = frame.f_code.co_filename
        if user.owns_frame(frame):
            return Place(file, frame.f_lineno, frame.f_code.co_name, library_line=library_line)
        if library_line is None and "-packages" in file and not file.startswith((_TORCH, _OURS)):
            library_line = f"{file.rpartition(f'-packages{os.sep}')[2]}:{frame.f_lineno}"
    return Place(library_line=library_line)
