"""Tells which process of a job printed each line. Processes print in any order, but each keeps its own."""

from __future__ import annotations

import re

import polars as pl

NONE = -1

# What torchrun, PyTorch and mpirun --tag-output put before a line.
_TAG = r"^(?:\[(?:rank|default)([0-9]{1,6})\]:|\[[^\],\s]+,([0-9]{1,6})\]<std(?:out|err)>:) ?"
# What srun --label and MPICH's mpirun -l do. A step looks the same, so these count only if most lines have one.
_BARE_TAG = r"^(?: {0,5}([0-9]{1,6}):|\[([0-9]{1,6})\])(?: |$)"
# MPICH tags each write, and an unbuffered `print` writes its line break apart.
_TAGGED_BREAK = r"^\[[0-9]+\] .*[^ ]\[[0-9]+\] $"
_TAG_WITHIN = r"([^ ])(\[[0-9]+\] )"
_NAMED = r"(?i)(?:(?-u:\b)(?:global_|local_)?rank[ =:]{0,2}|[\[(](?:gpu|process|worker) ?)([0-9]{1,4})(?:[^0-9.a-z]|$)"
_OTHER_RANK = r"(?i)(?:mean|avg|average|median|matrix|effective|lora|low|best|with|has)[ _]rank"
_NAMED_WITHIN = 100
_TWO_RANKS = r"[Rr]ank[ =:]{0,2}[0-9].*[Rr]ank[ =:]{0,2}[0-9]"
_OPENING = re.compile(r"\D{4,}(?=\d)")
# A shorter number is a rank, and one that a noun follows is a count, as in "time to process 1000 images".
_PROCESS = (
    r"((?:(?-u:\b)|[0-9])(?i-u:(?:sub)?process|proc|worker|child|parent) [#\[(]?)([0-9]{3,7}"
    r"(?:$|[\]):]|[,.;!](?: |$)| [-(\[|]| (?:is|was|has|will|of|on|with|at|as|got|says|done|ready|(?:local_)?rank"
    r"|(?:start|exit|finish|join|run|use|report|own|handle)s|[a-z]+ing|[a-z]+ed)(?-u:\b)))"
)
_PROCESS_AS_A_TAG = r"^(\()([0-9]{4,7}\):? +[^0-9 .+-])"


class Ranks:
    """Over the blocks of one text."""

    def __init__(self) -> None:
        self._has_bare_tags: bool | None = None

    def split(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Adds `rank` to `line` and `text`, and takes a launcher's tags off the text. A line may hold "\\r"."""
        if self._has_bare_tags is None:
            self._has_bare_tags = _has_bare_tags(lines["text"].head(100))
        if self._has_bare_tags and lines["text"].str.contains(_TAGGED_BREAK).any():
            apart = pl.col("text").str.replace_all(_TAG_WITHIN, "${1}\n${2}").str.split("\n")
            lines = lines.with_columns(apart).explode("text")
        text, rank = lines["text"], pl.repeat(None, lines.height, dtype=pl.Int64, eager=True)
        for tag in (_BARE_TAG, _TAG) if self._has_bare_tags else (_TAG,):
            if text.str.contains(tag).any():
                rank = rank.fill_null(_number_in(text, tag))
                text = text.str.replace(tag, "")
        return lines.with_columns(text=text, rank=rank)


def with_pids_named(texts: pl.Series) -> pl.Series:
    """Writes "process 16004" as "process pid 16004". A shape no longer shows the digits that tell it from a rank."""
    for pattern in (_PROCESS, _PROCESS_AS_A_TAG):
        if texts.str.contains(pattern).any():
            texts = texts.str.replace_all(pattern, "${1}pid ${2}")
    return texts


def named(lines: pl.DataFrame) -> pl.DataFrame:
    """Gives the rank that a line names itself, as in "rank 1 step 3", to those without a tag."""
    text = pl.col("text")
    if not lines["text"].str.contains(_NAMED).any():
        return lines.with_columns(pl.col("rank").fill_null(NONE))
    if len(places := lines["text"].str.contains(_TWO_RANKS).arg_true()):
        texts = lines["text"].clone().scatter(places, [_apart(line) for line in lines["text"].gather(places)])
        lines = lines.with_columns(texts.str.split("\r")).explode("text")
    rank = pl.when(~text.str.contains(_OTHER_RANK)).then(
        text.str.head(_NAMED_WITHIN).str.extract(_NAMED).cast(pl.Int64)
    )
    return lines.with_columns(pl.col("rank").fill_null(rank).fill_null(NONE))


def _apart(line: str) -> str:
    """Without a buffer, `print` writes its line break apart, so the same line of another process may precede that."""
    opening = _OPENING.match(line)
    return re.sub(rf"(?<=[0-9.!)}}\]])(?={re.escape(opening[0])}\d)", "\r", line) if opening else line


def _number_in(text: pl.Series, tag: str) -> pl.Series:
    return text.str.extract(tag, 1).fill_null(text.str.extract(tag, 2)).cast(pl.Int64)


def _has_bare_tags(text: pl.Series) -> bool:
    """Ranks come again where steps go on."""
    if not text.str.contains(_BARE_TAG).any():
        return False
    text = text.filter(text != "")
    tags = _number_in(text, _BARE_TAG).drop_nulls()
    return len(tags) >= 0.8 * len(text) and tags.n_unique() <= len(tags) / 2
