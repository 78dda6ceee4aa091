"""Keeps secrets, folders, and with them user names, out of results that people pass around."""

from __future__ import annotations

import getpass
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.core.credentials import HIDDEN, hide, is_secret, secret_spans, without_secrets
from workbench.core.errors import brief, error_text

_PART = r"[\w.@+~=%-]+"
_ROOT = r"(?:(?<![\w.:/<)\]])|(?<=file://)|(?<=:)|(?<=(?<![\w-])-[ILo]))~?/"  # also in "a:/b/c" and "-I/b/c"
_FOLDERS = re.compile(
    rf"""(?<=['"])~?/(?!(?:home|Users)/[^/]+(?:$|['"]))(?:{_PART}(?: {_PART})*/)+"""  # quoted, with spaces
    rf"""|{_ROOT}(?:home|Users)/[^/\s'":]+(?:/|(?=$|[\s'":]))(?:{_PART}/)*"""
    rf"|{_ROOT}(?:{_PART}/)+"
    r"""|(?:\b[A-Za-z]:\\+|(?<![\w\\])\\{2,}(?=[\w.$-]{2,}\\+[\w.$-]{2,}\\))(?:[^\\\n'"]+\\+)+"""
)
_OPTION = re.compile(r"--?[\w.-]+")
_SETTING = re.compile(r"[\w.+-]+")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def scrub(text: str) -> str:
    """Hide the tokens and passwords in `text`, and cut every absolute path down to its last part."""
    return _FOLDERS.sub("…/", without_secrets(text))


def scrub_command(words: Iterable[str]) -> list[str]:
    """`scrub` for a program and its arguments, where one word may say that the next is a secret."""
    words = list(words)
    spans = secret_spans(" ".join(words))
    shown, start = [], 0
    for previous, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if _OPTION.fullmatch(previous) and not word.startswith("--") and is_secret(previous, word):
            shown.append(HIDDEN)
        elif equals and _SETTING.fullmatch(name) and not _is_shell(previous) and is_secret(name, value):
            shown.append(f"{name}={HIDDEN}")
        else:
            own = [(low - start, high - start) for low, high in spans if start <= low < start + len(word)]
            if own and own[0][0] == 0:  # a space within the word does not end the secret
                own = [(0, len(word))]
            shown.append(scrub(hide(word, own)))
        start += len(word) + 1
    return shown


def _is_shell(option: str) -> bool:
    """Whether the next word is a program's text, as after `sh -c` and `python -c`."""
    return bool(re.fullmatch(r"-[a-z]{0,3}c", option))


def _scrub_value(text: str) -> str:
    """For a text that may be one path, which the quotes allow to hold spaces."""
    return _FOLDERS.sub("…/", f"'{without_secrets(text)}'")[1:-1]


def anonymous(text: str) -> str:
    """Also without this machine's host and user names. Not for prose or kernel names, where those may be words."""
    text = _scrub_value(text)
    names = [platform.node(), platform.node().partition(".")[0]]
    with suppress(KeyError, OSError):
        names.append(getpass.getuser())
    for name in filter(None, names):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", "…", text)
    return text


def described(error: BaseException) -> str:
    """The start of an exception's text, as something that can be stored and shown."""
    return scrub(error_text(error).partition("\n")[0])[:200]


def plain(value: Any) -> bool | int | float | str | None:
    """A parameter's value as something that can be stored and shown."""
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    if type(value) is int and value.bit_length() > 127:  # wider than a table's integers
        return brief(value)
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str):
        text = str(value).encode(errors="backslashreplace").decode()  # a file's name need not be valid UTF-8
        return _scrub_value(text)
    if isinstance(value, np.dtype):
        return value.name
    if callable(value) and isinstance(getattr(value, "__name__", None), str):
        return value.__name__
    if getattr(value, "ndim", 0) and hasattr(value, "dtype"):
        return f"{value.dtype} array {tuple(value.shape)}"
    text = repr(value)
    return _ADDRESS.sub("", scrub(text)) if len(text) <= 200 else scrub(brief(scrub(text)))
