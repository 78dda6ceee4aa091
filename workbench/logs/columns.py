"""What a column's name says about it: that it counts the steps, or that it is a timing."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

TEXT = "text"
"""The column that holds a line's words, as far as they name no number."""
CLOCK, PATH = "clock", "file path"

_WORK = r"(?:it|iter|iteration|(?:time|\w{0,5}-)?step|batch|batche|epoch|sample|seq|tok|token|img|image|example|frame)"
_SECONDS = r"(?:[muµ]?s(?:ecs?|econds?)?|mins|minutes?)"
_RATE = rf"(?:(?:{_WORK}s?|[kmgt]i?b|[gtp]flops?)/s(?:ec(?:ond)?)?|{_SECONDS}/{_WORK})"
UNIT = re.compile(rf" ?({_RATE}|{_SECONDS})(?![\w/]| *[:=])", re.IGNORECASE)
"""A unit of time or of speed, after a number."""

_COUNTERS = {
    **dict.fromkeys(("globalstep", "step", "timestep", "nstep", "istep"), 1),
    **dict.fromkeys(("iteration", "iter", "it", "itr", "niter", "update", "cycle"), 2),
    "batch": 3,
    **dict.fromkeys(("epoch", "episode", "round", "generation"), 4),
}
FRACTIONAL_RANKS = (0, 4)
"""A step that is no whole number is a step size, but an epoch or a column of the user's choice may be any."""
LAST_RANK = 5

_NOT_A_COUNTER = re.compile(r"\b(?:per|max|min|every|total|warmup|best|last|sub|time|micro) \w+$")
_RESULT = re.compile(
    r"\b(?:loss|err|error|acc|accuracy|energy|residual|norm|penalty|reward|score|sim|simulated|simulation|physical)\b"
)
# Any other word after it is what the column holds, as in "runtime_checksum".
_QUALIFIERS = (
    rf"(?: (?:{_SECONDS}|ns|h|hours?|per {_WORK}|time|wall|real|in|per|gpu|cpu|device|total|avg|mean|max|min|utc|\d+"
    rf"|(?:{_WORK}s?|[kmgt]i?b) s))*"
)
_TIMING = re.compile(
    rf"\b(?:elapsed|took|runtime|walltime|wall (?:time|clock)|wallclock|timestamp|datetime|throughput"
    rf"|mfu|[gt]flop ?s|fps|ips|wps|cpu ?left|[st] cpu|{_WORK}s? (?:per )?s(?:ec(?:ond)?)?|{_SECONDS} (?:per )?{_WORK}"
    rf"|time per {_WORK}|(?:{_WORK}|cpu|gpu|data|train|eval|loop|run|execution|clock|forward|backward) ?time"
    rf"|ns (?:per )?day|[kmgt]i?b s){_QUALIFIERS}$|^(?:pid|{CLOCK}|{PATH})$"
)
_PERHAPS_TIMING = re.compile(
    rf"(?:\b(?:time|duration|latency|eta|remaining)|(?:\w\w\w|\bin) {_SECONDS}"
    rf"|^(?:cpu|wall|ms|secs?|seconds|ups|tps|dt ms))$"
)
_DATE = re.compile(r"\b(?:date|day|time|eta|remaining)\b")
_REMARK = re.compile(r" #\d+| \[rank\d+\]")


class Timing(enum.Enum):
    NO = enum.auto()
    PERHAPS = enum.auto()
    """Such as "time", which a solver uses for simulated time. The values decide."""
    YES = enum.auto()


@functools.lru_cache(maxsize=4096)
def timing(name: str) -> Timing:
    words = _words(_REMARK.sub("", name))
    if _RESULT.search(words):
        return Timing.NO
    return Timing.YES if _TIMING.search(words) else Timing.PERHAPS if _PERHAPS_TIMING.search(words) else Timing.NO


def may_be_a_date(name: str) -> bool:
    return _DATE.search(_words(name)) is not None


@functools.lru_cache(maxsize=4096)
def counter_rank(name: str, chosen: str | None) -> int | None:
    """The lowest rank on a line is its step. None for a column that counts no steps."""
    if chosen is not None:
        return 0 if matches(name, [chosen]) else None
    words = re.sub(r" (?:idx|index|no|num|number|id)$", "", _words(name))
    if timing(name) is not Timing.NO or (_NOT_A_COUNTER.search(words) and words != "time step"):
        return None
    return _COUNTERS.get(words.rpartition(" ")[2]) if "#" not in name[1:] else None


def is_named(name: str, *plain: str) -> bool:
    """Whether it is one of these, apart from the number or rank that we put after a name."""
    return (_REMARK.sub("", name) if " " in name else name) in plain


def matches(name: str, patterns: Sequence[str]) -> bool:
    """In any letter case, with `*` as a wildcard, and with or without the unit or number that follows the name."""
    forms = name.casefold(), re.sub(r" [(\[#].*", "", name.casefold())
    return any(fnmatchcase(form, pattern.casefold().replace("[", "[[]")) for form in forms for pattern in patterns)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))
