"""The index of a sharded checkpoint, such as `model.safetensors.index.json`. It stands for its shards."""

from __future__ import annotations

import json
import re
from typing import Any

from workbench.formats.checkpoints import safetensors, torch
from workbench.formats.checkpoints.file_format import FileFormat, Opening

_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:"metadata"\s*:\s*\{[^{}]*\}\s*,\s*)?"weight_map"\s*:\s*\{')


def _open(opening: Opening) -> dict[str, Any]:
    index = json.loads(opening.path.read_bytes())
    shard_of = index["weight_map"]
    shards = {name: opening.beside(name) for name in sorted(set(shard_of.values()))}
    opening.metadata = {key: str(value) for key, value in (index.get("metadata") or {}).items()}
    if opening.is_alone:
        return dict.fromkeys(shard_of, "a tensor")
    tensors: dict[str, Any] = {}
    for name, path in shards.items():
        shard_format = safetensors.FORMAT if path.suffix == ".safetensors" else torch.FORMAT
        try:
            content = shard_format.open(Opening(path, opening.in_parts, stack=opening.stack))
        except ValueError as error:
            raise ValueError(f"in {name}, {error}") from error
        for key, tensor in content.items():  # also those that the index does not list
            tensors[key if shard_of.get(key, name) == name and key not in tensors else f"{key} (in {name})"] = tensor
        opening.check(tensors=len(tensors))
    if missing := shard_of.keys() - tensors.keys():
        raise ValueError(f"{min(missing)} is missing from {shard_of[min(missing)]}")
    return dict(sorted(tensors.items()))


FORMAT = FileFormat(
    "the index of a sharded checkpoint",
    (".safetensors.index.json", ".bin.index.json"),
    lambda head: _START.match(head) is not None,
    _open,
    "Copy the whole folder again.",
)
