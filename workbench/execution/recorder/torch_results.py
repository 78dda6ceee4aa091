"""Finds the results in what a model returns or a script saves."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from workbench.core.frameworks import is_array
from workbench.core.values.nested import children
from workbench.execution.recorder.torch_tensors import holds_only_scalars, is_dense_tensor, tensors_in
from workbench.formats.generator_states import GENERATOR_BYTES, is_generator_state
from workbench.formats.logs.columns import Role, counter_rank, is_a_plain_counter, is_a_timing, names_a_result, role_of

_POSITION = re.compile(r"\[\d+\]")
_SCORE = re.compile(r"(?<![a-z])(?:best|(?:acc|prec|top|f)_?\d+|dice|metric|fitness)(?![a-z])", re.IGNORECASE)


def results_in(root: Any, root_path: str, is_skipped: Callable[[str, Any], bool]) -> Iterator[tuple[str, Any]]:
    """Give each tensor, array, number and text with its path. Of an object that is no container, only the tensors.

    `is_skipped` is asked of every value, with the nearest key that is no position in a list.
    """

    def within(value: Any, path: str, name: str, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
        if id(value) in above or is_skipped(name, value):
            return
        if isinstance(value, torch.Tensor) or _is_plain(value):
            yield path, value
        elif (items := children(value)) is not None:
            for step, item in items:
                yield from within(item, path + step, name if _POSITION.fullmatch(step) else step, (*above, id(value)))
        elif is_array(value):
            if not (isinstance(value, np.ndarray) and value.dtype.hasobject):
                yield path, value
        else:
            found = tensors_in(value, path, opens_objects=True)
            yield from (pair for pair in found if not is_skipped(pair[0].removeprefix(path), pair[1]))

    return within(root, root_path, "", ())


def is_timing(name: str, value: Any) -> bool:
    return _is_plain(value) and is_a_timing(name)


def scores_in(saved: Any) -> dict[str, float]:
    """Give a checkpoint's own numbers that are named as a result or a step. Paths, dates and settings are not."""
    entries = saved.items() if isinstance(saved, dict) else ()
    numbers = {
        key: value for key, value in entries if isinstance(key, str) and isinstance(value, np.number | int | float)
    }
    return {key: float(np.real(value)) for key, value in numbers.items() if _names_a_score_or_a_step(key)}


def _names_a_score_or_a_step(key: str) -> bool:
    is_a_step = counter_rank(key, None) is not None and is_a_plain_counter(key)
    return role_of(key) is Role.RESULT and (is_a_step or names_a_result(key) or _SCORE.search(key) is not None)


def is_saved_generator(name: str, value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        if not (value.dtype is torch.uint8 and type(value) is torch.Tensor and is_dense_tensor(value) and value.is_cpu):
            return False
        with torch._C._DisableTorchDispatch():
            return value.numel() <= GENERATOR_BYTES and is_generator_state(name, value.numpy())
    return is_generator_state(name, value)


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.number | int | float | str) or holds_only_scalars(value)
