"""Files of no format: raw arrays, and how to tell them from text."""

from __future__ import annotations

import codecs
import re
import sys
from pathlib import Path

import numpy as np

from workbench.core.bits import FORMATS
from workbench.core.errors import WorkbenchError, require_choice
from workbench.formats.text_file import TextFile

_SAMPLE_CHARACTERS = 4096
_CONTROL = re.compile(rb"[\0-\x07\x0e-\x1a]")
_UNDECODED = re.compile(r"\\x[0-9a-f]{2}")
_LEAST_ASCII = 0.85  # of text that is not UTF-8. Raw float16 values reach 0.7.
_LEAST_ASCII_AFTER_A_MARK = 0.3


def read_raw(path: Path, dtype: str) -> np.ndarray:
    """As `ndarray.tofile` and `fwrite` write them."""
    name = require_choice("dtype", dtype, [name for name in FORMATS if name != "text"])
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if data.size % FORMATS[name].dtype.itemsize:
        raise WorkbenchError(f"{path} has {data.size:,} bytes, no whole number of {name}. Check the dtype.")
    return data.view(FORMATS[name].dtype)


def is_binary(path: Path) -> bool:
    """Any bytes decode as Windows-1252, and most as UTF-16, so the text must also look like a log."""
    file = TextFile(path, sys.maxsize, "")
    if file.is_binary():
        return True
    head = file.head[:_SAMPLE_CHARACTERS]
    is_utf8 = b"\0" not in head and "\ufffd" not in head.decode(errors="replace")[:-1]
    if is_utf8 or (b"\n" in head and not _CONTROL.search(head)):
        return False
    sample = _UNDECODED.sub("\0", next(file.text(), "")[: 4 * _SAMPLE_CHARACTERS])[:_SAMPLE_CHARACTERS]
    is_marked = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    plain = sum(" " <= character <= "~" or character in "\t\r\n\x1b█━" for character in sample)
    return plain < len(sample) * (_LEAST_ASCII_AFTER_A_MARK if is_marked else _LEAST_ASCII)
