"""Plain pickles, of which no code is run."""

from __future__ import annotations

import re
from typing import Any

from workbench.formats.checkpoints import distributed
from workbench.formats.checkpoints.file_format import FileFormat, Opening
from workbench.formats.checkpoints.pickled_values import plain_values
from workbench.formats.checkpoints.unpickling import name_of, record

# The protocol, and then a frame, a container or a class. Two bytes alone would match raw numbers too often.
_START = re.compile(rb"\x80[\4\5]\x95.{4}\0{4}|\x80[\2\3](?:[}\]]q\0|c[\w.]+\n|\(?[cX(}\]GJK].*q\0)", re.DOTALL)


def _open(opening: Opening) -> Any:
    """`pickle.dump` appends to an open file, and `pickle.load` would stop after the first."""
    with opening.path.open("rb") as file:
        dumps = [record(file)]
        while file.peek(1):
            dumps.append(record(file))
    if len(dumps) == 1 and name_of(dumps[0]) == distributed.METADATA_CLASS:
        return distributed.open_metadata(dumps[0], opening)
    return plain_values(dumps if len(dumps) > 1 else dumps[0], opening)


FORMAT = FileFormat(
    "a pickle",
    (".pkl", ".pickle"),
    lambda head: _START.match(head[:64]) is not None,
    _open,
    "Copy it again, or save it with pickle.dump.",
)
