"""Logs the source lines of the operations that Inductor and XLA compile, and which of those add with atomics.

A script imports this before its first line, so it uses only the standard library.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from workbench.core.after_import import once_imported
from workbench.core.watching import watch
from workbench.execution.injection.script_lines import is_of_the_script, scripts_line

_FRAME = re.compile(r'File "(.*)", line (\d+), in (\S+)')
_TUNED_BY_XLA = ("dot_general", "conv_general_dilated")
_FIELDS = ("operation", "file", "line", "function", "library_line", "is_backward", "is_atomic")


class CompilerWatcher:
    """These are private parts of the libraries. Where one has changed, a line is lost, and the script goes on."""

    def __init__(self, log: Callable[..., None]) -> None:
        self._log_once = functools.cache(lambda *values: log("compiled", **dict(zip(_FIELDS, values, strict=True))))
        self._log_call_once = functools.cache(lambda file, line: log("compiled_call", file=file, line=line))
        self._log_xla_once = functools.cache(lambda: log("xla"))
        watchers = {"torch._inductor.graph": self._watch_inductor, "jax._src.interpreters.mlir": self._watch_jax}
        once_imported(watchers)

    def _watch_inductor(self, module: ModuleType) -> None:
        with suppress(AttributeError):
            watch(module.GraphLowering, "run_node", self._lower_node)
            watch(module.ir.Scatter, "__init__", functools.partial(self._make_scatter, module.V))

    def _watch_jax(self, module: ModuleType) -> None:
        with suppress(AttributeError):
            watch(module, "jaxpr_subcomp", self._lower_jaxpr)

    def _lower_node(self, lower: Callable[..., Any], graph: Any, node: Any) -> Any:
        with suppress(AttributeError):  # only an operation has a packet
            self._log_node(graph, node, node.target.overloadpacket, is_atomic=False)
        return lower(graph, node)

    def _make_scatter(self, state: Any, make: Callable[..., None], scatter: Any, *args: Any, **kwargs: Any) -> None:
        make(scatter, *args, **kwargs)
        with suppress(AttributeError):
            if scatter.scatter_mode == "atomic_add" and scatter.dtype.is_floating_point:
                node = state.graph.current_node
                operation = node.meta.get("original_aten", node.target).overloadpacket
                self._log_node(state.graph, node, operation, is_atomic=True)

    def _log_node(self, graph: Any, node: Any, operation: Any, *, is_atomic: bool) -> None:
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        own = [(file, int(line)) for file, line, _ in frames if is_of_the_script(file)]
        installed = [f"{file.rpartition('-packages/')[2]}:{line}" for file, line, _ in frames if "-packages/" in file]
        library_line = next((each for each in reversed(installed) if not each.startswith("torch/")), None)
        file, line = own[-1] if own else (None, None)
        outermost = frames[0][2] if frames else None
        self._log_once(str(operation), file, line, outermost, library_line, graph.is_backward, is_atomic)
        if not graph.is_backward and (call := scripts_line()):
            self._log_call_once(*call)

    def _lower_jaxpr(self, lower: Callable[..., Any], context: Any, jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
        self._log_xla_once()
        with suppress(AttributeError, KeyError):
            for equation in jaxpr.eqns:
                name = equation.primitive.name
                is_atomic = name == "scatter-add" and _adds_floats_in_any_order(equation)
                if is_atomic or name in _TUNED_BY_XLA:
                    frames = equation.source_info.traceback.frames
                    own = [(each.file_name, each.line_num) for each in frames if is_of_the_script(each.file_name)]
                    file, line = own[0] if own else (None, None)
                    self._log_once(name, file, line, None, None, False, is_atomic)
        return lower(context, jaxpr, *args, **kwargs)


def _adds_floats_in_any_order(equation: Any) -> bool:
    """With one index for each row of a batch, as in the gradient of `take_along_axis`, no two addends meet."""
    indices, numbers = equation.invars[1].aval.shape, equation.params["dimension_numbers"]
    batching = getattr(numbers, "scatter_indices_batching_dims", ())
    has_several = any(size != 1 for axis, size in enumerate(indices[:-1]) if axis not in batching)
    is_float = equation.outvars[0].aval.dtype.kind not in "biu"
    return is_float and has_several and not equation.params["unique_indices"]
