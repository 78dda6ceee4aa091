"""Reads from Python's stack whose line and which module an operation belongs to. It is done for every operation."""

from __future__ import annotations

import os
from dataclasses import dataclass
from types import CodeType, FrameType

import torch

from workbench.core.usercode import UserCode, frames_of_the_call

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_FUNCTION_APPLY = vars(torch.autograd.Function)["apply"].__func__.__code__
_OPTIMIZERS = os.path.dirname(torch.optim.__file__)
_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = __file__.rpartition(f"{os.sep}execution{os.sep}")[0] + os.sep
_INSTALLED = f"-packages{os.sep}"
_MOST_CODES = 1 << 16

_OTHER, _OWN, _LIBRARY, _MODULE, _APPLY, _OPTIMIZER, _END = range(7)


@dataclass(slots=True)
class Stack:
    own: FrameType | None
    """The innermost frame of the user's code."""
    library: FrameType | None
    """The innermost of a library other than PyTorch, within that."""
    module_call: FrameType | None
    outermost_call: FrameType | None
    apply: FrameType | None
    """That of the innermost custom Function."""
    is_in_optimizer: bool

    def line(self) -> tuple[str | None, int | None, str | None]:
        """Give the user's file, line and function."""
        own = self.own
        return (own.f_code.co_filename, own.f_lineno, own.f_code.co_name) if own else (None, None, None)

    def library_line(self) -> str | None:
        frame = self.library
        return frame and f"{frame.f_code.co_filename.rpartition(_INSTALLED)[2]}:{frame.f_lineno}"


class StackReader:
    def __init__(self, user: UserCode) -> None:
        self._user = user
        self._roles: dict[int, int] = {}
        """By the id of the code, whose own hash is slow."""
        self._codes: list[CodeType] = []

    def read(self, frame: FrameType | None) -> Stack:
        own = library = module_call = outermost_call = apply = None
        roles, is_in_optimizer = self._roles, False
        while frame is not None:
            role = roles.get(id(frame.f_code))
            if role is None:
                role = self._role_of(frame)
            if not role:
                pass
            elif role == _MODULE:
                module_call, outermost_call = module_call or frame, frame
            elif role == _LIBRARY:
                library = library or (None if own else frame)
            elif role == _OWN:
                own = own or frame
            elif role == _APPLY:
                apply = apply or frame
            elif role == _OPTIMIZER:
                is_in_optimizer = True
            else:
                break
            frame = frame.f_back
        return Stack(own, library, module_call, outermost_call, apply, is_in_optimizer)

    def _role_of(self, frame: FrameType) -> int:
        code, role = frame.f_code, _OTHER
        file = code.co_filename
        if next(frames_of_the_call(frame), None) is None:
            role = _END
        elif code is _MODULE_CALL:
            role = _MODULE
        elif code is _FUNCTION_APPLY:
            role = _APPLY
        elif self._user.owns_frame(frame):
            role = _OWN
        elif file.startswith(_OPTIMIZERS):
            role = _OPTIMIZER
        elif _INSTALLED in file and not file.startswith((_TORCH, _OURS)):
            role = _LIBRARY
        if len(self._codes) < _MOST_CODES:
            self._roles[id(code)] = role
            self._codes.append(code)  # so that no other gets its id
        return role
