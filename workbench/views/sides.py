"""The names of two things compared, short enough for a table's headings."""

from __future__ import annotations

import re

from rapidfuzz.distance import Postfix, Prefix

_LONGEST = 24
_WORD = re.compile(r"[^\W_]+|.", re.DOTALL)


def short_pair(a: str, b: str) -> tuple[str, str]:
    """Long names keep only the words that tell them apart. The page's title has them whole."""
    while "/" in a and "/" in b and a != b and a.rpartition("/")[2] == b.rpartition("/")[2]:
        a, b = a.rpartition("/")[0], b.rpartition("/")[0]
    if a == b or max(len(a), len(b)) <= _LONGEST:
        return a, b
    left, right = _WORD.findall(a), _WORD.findall(b)
    start = min(Prefix.similarity(left, right), len(left) - 1, len(right) - 1)
    end = Postfix.similarity(left[start + 1 :], right[start + 1 :])

    def cut(words: list[str]) -> str:
        text = "".join(words[start : len(words) - end])
        return f"{'…' if start else ''}{text[:_LONGEST]}{'…' if end or len(text) > _LONGEST else ''}"

    return (a, b) if cut(left) == cut(right) else (cut(left), cut(right))
