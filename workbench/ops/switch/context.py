"""The switch itself: who has it on, and what happens to an intercepted call meanwhile."""

from __future__ import annotations

import functools
import importlib.util
import sys
import threading
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

from workbench.core.cuda.exact_atomics.ptx_kernel import PtxKernel
from workbench.core.devices import why_no_gpu
from workbench.core.errors import WorkbenchError, brief, require_choice
from workbench.core.usercode import UserCode
from workbench.core.versions import why_unknown_cupy
from workbench.ops.switch.checks import find_faults
from workbench.ops.switch.families import ROUTES
from workbench.ops.switch.kernels import patched as patched_kernels
from workbench.ops.switch.kernels.launches import ExactLaunch
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Interception, Unfixable

Policy = Literal["raise", "warn", "ignore"]


class DeterminismWarning(UserWarning):
    """The switch is on, but cannot do what it is there for."""


@dataclass(frozen=True)
class SwitchOptions:
    """The keywords of `deterministic`."""

    unfixable: Policy = "raise"
    torch: bool = False
    kernels: bool = False

    def __post_init__(self) -> None:
        require_choice("unfixable", self.unfixable, get_args(Policy))
        for name, value in (("torch", self.torch), ("kernels", self.kernels)):
            if not isinstance(value, bool):
                raise WorkbenchError(f"{name}={brief(value)} must be True or False.")

    def joined(self, inner: SwitchOptions) -> SwitchOptions:
        """Give what holds within both blocks: all that either covers, under the inner one's policy."""
        return SwitchOptions(inner.unfixable, self.torch or inner.torch, self.kernels or inner.kernels)


class Switch(ContextDecorator):
    """What `deterministic` returns. Its counts cover all the time that it has been on, and every thread."""

    def __init__(self, options: SwitchOptions) -> None:
        self.options = options
        self._rerouted: Counter[str] = Counter()
        self._unfixed: Counter[str] = Counter()
        self._broken: dict[str, str] = {}

    @property
    def rerouted(self) -> dict[str, int]:
        """How often each call went to a fixed order."""
        return dict(self._rerouted)

    @property
    def unfixed(self) -> dict[str, int]:
        """How often each call that may vary, and has no fix, was met."""
        return dict(self._unfixed)

    @property
    def broken(self) -> dict[str, str]:
        """The calls that cannot be intercepted in this CuPy or PyTorch, with the reason."""
        return dict(self._broken)

    def __enter__(self) -> Self:
        self._broken = {}
        with ExitStack() as on_error:
            if self.options.torch:
                self._join(_torch_board, "PyTorch", on_error)
            if (reason := why_no_gpu()) is None:
                self._join_cupy(on_error)
                if self.options.kernels:
                    self._join(_kernel_board, "this process", on_error)
            elif not self.options.torch:
                self._remark(f"wb.deterministic() has nothing to reroute: it acts on CuPy's GPU calls, and {reason}.")
            on_error.pop_all()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        was_last = _board.leave(self)
        if self.options.kernels:
            _kernel_board.leave(self)
        if self.options.torch:
            _torch_board.leave(self)
        elif was_last and error_type is None and not self._rerouted:
            self._remark(
                "wb.deterministic() rerouted nothing, so the code ran as it would without it. It acts on CuPy's "
                "order-dependent calls in this process; with torch=True on PyTorch too, and with kernels=True on the "
                "float atomics of your own kernels."
            )

    def _join(self, board: _Board, library: str, on_error: ExitStack) -> None:
        broken = board.join(self)
        on_error.callback(board.leave, self)
        self._broken |= broken
        if broken:
            self._object(_describe_broken(broken, library))

    def _join_cupy(self, on_error: ExitStack) -> None:
        import cupy

        broken = _board.join(self)
        on_error.callback(_board.leave, self)
        self._broken |= broken
        unknown = why_unknown_cupy(cupy.__version__)
        if broken:
            self._object(f"{_describe_broken(broken, f'CuPy {cupy.__version__}')} {unknown or ''}".rstrip())
        elif unknown:
            self._remark(
                f"{unknown} All that wb.deterministic() reroutes passed a trial, but this release may have other "
                "calls that vary. Check your function with wb.repeat."
            )

    def __repr__(self) -> str:
        if (reason := why_no_gpu()) is not None and not self.options.torch:
            return f"<Switch: nothing to reroute, as {reason}>"
        findings = [f"rerouted {_listed(self.rerouted) or 'nothing'}"]
        if self.options.torch:
            findings.append("the rest of PyTorch in its deterministic mode")
        if self._unfixed:
            findings.append(f"could not fix {_listed(self.unfixed)}")
        if self._broken:
            findings.append(f"cannot intercept {', '.join(self._broken)}")
        return f"<Switch: {'; '.join(findings)}>"

    def _object(self, message: str) -> None:
        if self.options.unfixable == "raise":
            raise WorkbenchError(f"{message} To go on regardless, use wb.deterministic(unfixable='warn').") from None
        self._remark(message)

    def _remark(self, message: str) -> None:
        if self.options.unfixable != "ignore":
            _warn(message)


class KernelSwitch(Switch):
    """For an experiment: only the user's own kernels are changed, and one that is refused runs as it is."""

    def __init__(self) -> None:
        super().__init__(SwitchOptions("ignore", kernels=True))
        self.refusals: dict[str, None] = {}

    def __enter__(self) -> Self:
        if why_no_gpu() is None:
            _kernel_board.join(self)
        return self

    def __exit__(self, *_: object) -> None:
        _kernel_board.leave(self)

    def _object(self, message: str) -> None:
        self.refusals[message] = None


def deterministic(*, unfixable: Policy = "raise", torch: bool = False, kernels: bool = False) -> Switch:
    """Inside this block, or a function decorated with it, CuPy's order-dependent calls use a fixed order.

    It acts on the whole process: on every thread, until the last open block ends. It warns if it reroutes
    nothing, as without a GPU. docs/switch.md lists what is rerouted and what lies outside.

    Parameters
    ----------
    unfixable
        What to do about a call that is known to vary and has no fix, or that this CuPy does not let us
        intercept: "raise" a WorkbenchError, "warn" and run it as it is, or "ignore" it.
    torch
        Cover PyTorch too, forward and backward: its deterministic mode is on, with our kernels where that refuses
        or is slow. Otherwise PyTorch is left alone.
    kernels
        Cover your own kernels too: the float atomics of a `Kernel`, a RawKernel, a RawModule or a Triton kernel are
        summed exactly. `unfixable` applies to one in which they cannot be.

    Examples
    --------
    >>> with deterministic() as switch:  # doctest: +SKIP
    ...     cupy.add.at(totals, index, values)
    >>> switch.rerouted  # doctest: +SKIP
    {'add.at': 1}
    """
    return Switch(SwitchOptions(unfixable, torch, kernels))


def open_options() -> SwitchOptions | None:
    """Give the options of all open blocks together, or None if the switch is off."""
    options = [block.switch.options for block in (*_board.blocks, *_torch_board.blocks)]
    return functools.reduce(SwitchOptions.joined, options) if options else None


def launch_own_kernel(kernel: PtxKernel, function: AnyCallable, *launch: Any) -> None:
    """Call CuPy's `function` for that kernel, unless a block with `kernels=True` is open."""
    if _kernel_board.blocks and kernel.has_float_atomics:
        _kernel_board.handle(ExactLaunch(kernel), function, launch, {})
    else:
        function(*launch)


class _OpenBlock(NamedTuple):
    switch: Switch
    thread: int


class _Board:
    """The open blocks of all threads. A library is patched while there is one; they may end in any order."""

    def __init__(self, patched: Callable[[AnyCallable], AbstractContextManager[dict[str, str]]]) -> None:
        self._patched = patched
        self.blocks: tuple[_OpenBlock, ...] = ()
        self._lock = threading.RLock()
        self._patches = ExitStack()
        self._broken: dict[str, str] = {}

    def join(self, switch: Switch) -> dict[str, str]:
        """Open a block; returns the faults of the routes that could not be patched."""
        with self._lock:
            if not self.blocks:
                self._broken = self._patches.enter_context(self._patched(self.handle))
            self.blocks += (_OpenBlock(switch, threading.get_ident()),)
            return self._broken

    def leave(self, switch: Switch) -> bool:
        """Close a block; returns whether it was the switch's last."""
        with self._lock:
            if its_blocks := tuple(block for block in self.blocks if block.switch is switch):
                ending = _innermost(its_blocks)
                self.blocks = tuple(block for block in self.blocks if block is not ending)
            if not self.blocks:
                self._patches.close()
            return len(its_blocks) == 1

    def handle(self, route: Interception, original: AnyCallable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        blocks = self.blocks
        if not blocks:  # through a reference that was taken while the switch was on
            return original(*args, **kwargs)
        try:
            result = route.replacement(original, *args, **kwargs)
        except Unfixable as cause:
            with self._lock:
                for switch in {block.switch for block in blocks}:
                    switch._unfixed[route.name] += 1
            _innermost(blocks).switch._object(f"{route.name} may vary from run to run, and has no fix: {cause}")
            result = UNCHANGED
        if result is UNCHANGED:
            return original(*args, **kwargs)
        with self._lock:
            for switch in {block.switch for block in blocks}:
                switch._rerouted[route.name] += 1
        return result


@contextmanager
def _patched_cupy(handler: AnyCallable) -> Iterator[dict[str, str]]:
    faults = find_faults(ROUTES)
    with ExitStack() as patches:
        for route, fault in faults.items():
            if not fault:
                patches.enter_context(route.intercepted(handler))
        yield {route.name: fault for route, fault in faults.items() if fault}


def _patched_torch(handler: AnyCallable) -> AbstractContextManager[dict[str, str]]:
    if importlib.util.find_spec("torch") is None:
        raise WorkbenchError("wb.deterministic(torch=True) needs PyTorch, which is not installed.")
    from workbench.ops.switch.torch import patched

    return patched(handler)


_board, _torch_board, _kernel_board = _Board(_patched_cupy), _Board(_patched_torch), _Board(patched_kernels)


def _innermost(blocks: tuple[_OpenBlock, ...]) -> _OpenBlock:
    """The latest block of this thread; for a thread that has none, such as a pool's worker, the latest of all."""
    return next((block for block in reversed(blocks) if block.thread == threading.get_ident()), blocks[-1])


def _describe_broken(broken: dict[str, str], library: str) -> str:
    faults = "; ".join(f"{name} ({fault})" for name, fault in broken.items())
    return f"wb.deterministic() cannot intercept these calls in {library}, so they may still vary: {faults}."


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ×{count:,}" for name, count in counts.items())


def _warn(message: str) -> None:
    """Warn at the user's line, however deep in CuPy the call was intercepted."""
    owned = map(UserCode().owns_frame, (frame for frame, _ in traceback.walk_stack(sys._getframe())))
    level = next((level for level, is_owned in enumerate(owned, 1) if is_owned), 1)
    warnings.warn(message, DeterminismWarning, stacklevel=level)
