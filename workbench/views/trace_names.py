"""C++ kernel names, short enough for an axis and whole for a hover."""

from __future__ import annotations

import re
import textwrap
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from workbench.views import theme

UNNAMED = "(unnamed)"

_ANONYMOUS = re.compile(r"\(anonymous namespace\)::|<?unnamed>::")
_NAMESPACE = re.compile(r"\b[a-z]\w*::")
_MANGLED = re.compile(r"_Z(N?)[KL]?(?=[1-9])")
_LONGEST_HOVER = 3000
_LONGEST_PART = 28
_LONGEST_WORD = 40


def short(name: str | None) -> str:
    """The function alone: "void at::fill<float>(int)" and "_ZN2at4fillIfEEvi" both give "fill<…>"."""
    if name is None:
        return UNNAMED
    if found := _MANGLED.match(name):
        return _unmangled(name[found.end() :], nested=bool(found[1])) or name
    plain = _ANONYMOUS.sub("", name).removeprefix("void ")
    found = re.match(r"(?:\w+::)*(\w+)([<(]|$)", plain)
    return found[1] + ("<…>" if found[2] == "<" else "") if found else plain


def _unmangled(rest: str, *, nested: bool) -> str:
    """The last of the parts, each a length and that many characters, with which a mangled name begins."""
    part = ""
    while (nested or not part) and (length := re.match(r"[1-9][0-9]{0,3}", rest)):
        end = length.end() + int(length[0])
        part, rest = rest[length.end() : end], rest[end:]
    return part + ("<…>" if rest.startswith("I") else "")


def labels(names: Iterable[str | None], limit: int = 34) -> dict[str | None, str]:
    """A short name for each of `names`. Two that would be alike show where they differ, or else get a tag."""
    shorts = {name: short(name) for name in names}
    shorts = {name: text if len(text) <= limit else f"{text[: limit - 1]}…" for name, text in shorts.items()}
    groups = defaultdict(list)
    for name, text in shorts.items():
        groups[text].append(name)
    for text, group in groups.items():
        if len(group) > 1:
            parts = _differing_parts([name or "" for name in group])
            shorts |= {name: _with_part(text, part) for name, part in zip(group, parts, strict=True)}
    alike = Counter(shorts.values())
    return {name: f"{text} #{_tag(name)}" if alike[text] > 1 else text for name, text in shorts.items()}


def _differing_parts(names: list[str]) -> list[str]:
    """Of each name, the words that tell it from the others, such as a template's argument."""
    words = [_words(name) for name in names]
    if len({len(each) for each in words}) == 1:
        places = [at for at, column in enumerate(zip(*words, strict=True)) if len(set(column)) > 1]
        parts = [", ".join(dict.fromkeys(each[at] for at in places)) for each in words]
        if max(map(len, parts)) <= _LONGEST_PART:
            return parts
    holders: dict[str, int] = defaultdict(int)
    for number, each in enumerate(words):
        for word in set(each):
            holders[word] |= 1 << number
    return [", ".join(_rarest(list(dict.fromkeys(each)), holders, (1 << len(names)) - 1)) for each in words]


def _words(name: str) -> list[str]:
    if _MANGLED.match(name):
        return list(name)
    words = re.findall(r"\w+", _NAMESPACE.sub("", _ANONYMOUS.sub("", name)))
    return [piece for word in words for piece in (word.split("_") if len(word) > _LONGEST_WORD else [word])]


def _rarest(words: list[str], holders: Mapping[str, int], alike: int) -> list[str]:
    """Few of `words` that hardly another name has together. Sets of names are bit masks, for speed."""
    word = min(words, key=lambda word: ((holders[word] & alike).bit_count(), not word[:1].isalpha()), default=None)
    if word is None or alike & holders[word] == alike:
        return []
    return [word, *_rarest(words, holders, alike & holders[word])]


def _with_part(text: str, part: str) -> str:
    part = part if len(part) <= _LONGEST_PART else f"{part[: _LONGEST_PART - 1]}…"
    if not part:
        return text
    return f"{text.removesuffix('<…>')}<{part}>" if text.endswith("<…>") else f"{text} ({part})"


def _tag(name: str | None) -> str:
    """Unlike a running number, this is the same in every figure and table."""
    return f"{zlib.crc32(str(name).encode()) >> 16:04x}"


def shortened(names: pl.Series) -> pl.Series:
    """A column of names for a table."""
    texts = labels(names.drop_nulls().unique(maintain_order=True), 48)
    return names.replace_strict(texts, default=UNNAMED, return_dtype=pl.String)


def hover(name: str | None) -> str:
    """The whole name in lines, as plotly's markup."""
    text = UNNAMED if name is None else name[:_LONGEST_HOVER] + ("…" if len(name) > _LONGEST_HOVER else "")
    return "<br>".join(theme.escape(line) for line in textwrap.wrap(text, 90))
