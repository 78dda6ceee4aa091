"""Keeps secrets, folders, and with them user names, out of results that people pass around."""

from __future__ import annotations

import getpass
import platform
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.core.credentials import HIDDEN, hide, is_secret, may_name_a_secret, secret_spans, without_secrets
from workbench.core.errors import brief, error_text

if TYPE_CHECKING:  # a program that is being recorded may not have it
    import polars as pl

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


def plain_parameters(parameters: Mapping[str, Any]) -> dict[str, bool | int | float | str | None]:
    """As they can be stored and shown."""
    return {
        name: HIDDEN if isinstance(value, str) and is_secret(name, value) else plain(value)
        for name, value in parameters.items()
    }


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


def tree_without_secrets(node: Any) -> Any:
    """For dicts, lists and tables on their way into a file. A text output keeps the hash of what it was."""
    import polars as pl

    if isinstance(node, str):
        return without_secrets(node)
    if isinstance(node, pl.DataFrame):
        return table_without_secrets(node)
    if isinstance(node, list | tuple):
        return [tree_without_secrets(item) for item in node]
    if not isinstance(node, dict):
        return node
    cleaned = {}
    for key, value in node.items():
        name = node.get("path") if key == "text" else key  # a leaf is named by its path
        if isinstance(name, str) and isinstance(value, str) and is_secret(name, value):
            value = HIDDEN
        cleaned[without_secrets(key) if isinstance(key, str) else key] = tree_without_secrets(value)
    return cleaned


def table_without_secrets(table: pl.DataFrame, values: Collection[str] = ("a", "b")) -> pl.DataFrame:
    """A cell in one of the columns `values` is also hidden where another cell of its row names it as a secret."""
    import polars as pl

    texts = [name for name, dtype in table.schema.items() if dtype == pl.String]
    labels = [name for name in texts if name not in values]
    for name in texts:
        if name in values:
            for label in labels:
                table = _hidden_by_label(table, label, name)
        cells = _with_words(table[name])
        shown = {cell: HIDDEN if is_secret(name, cell) else without_secrets(cell) for cell in cells}
        if changed := {cell: new for cell, new in shown.items() if new != cell}:
            table = table.with_columns(table[name].replace(changed))
    return table


def _hidden_by_label(table: pl.DataFrame, label: str, column: str) -> pl.DataFrame:
    import polars as pl

    suspects = [name for name in _with_words(table[label]) if may_name_a_secret(name)]
    if not suspects:
        return table
    rows = table.select(label, column).with_row_index("_row").filter(pl.col(label).is_in(suspects))
    hidden = [row for row, name, value in rows.iter_rows() if value is not None and is_secret(name, value)]
    is_hidden = pl.int_range(pl.len()).is_in(hidden)
    return table.with_columns(pl.when(is_hidden).then(pl.lit(HIDDEN)).otherwise(pl.col(column)).alias(column))


def _with_words(cells: pl.Series) -> pl.Series:
    """The distinct cells that are more than a number. A log has millions that are not."""
    return cells.filter(cells.str.contains("[A-Za-z]{2}")).unique()
