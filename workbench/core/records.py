"""Results to plain trees and back, by their dataclass fields. Those fields are the stored format."""

from __future__ import annotations

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, TypeVar

import cattrs
import numpy as np
import polars as pl

from workbench.core.errors import error_text
from workbench.core.leaf import Leaf
from workbench.core.provenance import Provenance
from workbench.core.storage import damaged

T = TypeVar("T")


def to_tree(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: to_tree(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: to_tree(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_tree(item) for item in value]
    return value.get() if hasattr(value, "__cuda_array_interface__") else value


def restore(tree: Any, cls: type[T], path: Path) -> T:
    """Rebuild the result that was read from `path`."""
    try:
        result = _converter().structure(tree, cls)
        repr(result)  # reads the result's tables, so that a missing column is found now
    except Exception as error:
        raise damaged(path, error_text(error)[:200]) from error
    return result


def _exactly(value: Any, cls: type) -> Any:
    if not isinstance(value, cls):
        raise TypeError(f"found {type(value).__name__} in place of {cls.__name__}")
    return value


@functools.cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(detailed_validation=False)
    for cls in (np.ndarray, pl.DataFrame, str, bool):
        converter.register_structure_hook(cls, _exactly)
    read_provenance = converter.get_structure_hook(Provenance, cache_result=False)

    def as_recording(tree: Any, cls: type) -> Provenance:
        provenance: Provenance = read_provenance(tree, cls)
        was_measured = provenance.source == "measured"
        return dataclasses.replace(provenance, source="recorded") if was_measured else provenance

    read_leaf = converter.get_structure_hook(Leaf, cache_result=False)

    def checked_leaf(tree: Any, cls: type) -> Leaf:
        leaf: Leaf = read_leaf(tree, cls)
        in_shape = 0 <= leaf.start <= math.prod(leaf.shape) - leaf.size
        if not in_shape or (leaf.bits.dtype, leaf.bits.shape) != (
            leaf.format.unsigned,
            (leaf.size * leaf.format.lanes,),
        ):
            raise ValueError(f"the bits of output{leaf.path} do not fit {leaf.describe()}")
        return leaf

    converter.register_structure_hook(Provenance, as_recording)
    converter.register_structure_hook(Leaf, checked_leaf)
    return converter
