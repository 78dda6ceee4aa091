"""Finds the named values in the shape of a line such as `step 12 | loss: 2.31 | 8.1ms/it`."""

from __future__ import annotations

import re
from collections import Counter

from workbench.formats.logs import columns
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Label, Part, Value, Words
from workbench.formats.logs.shapes import CLOCK, DATE, ID
from workbench.formats.logs.shapes import NUMBER as N

_LEVEL = r"\b(?:INFO|DEBUG|WARNING|WARN|ERROR|CRITICAL)\b"
_IN_A_PATH = r"""[^\s'",;()\[\]{}]"""
_SAVING = r"(?i:\b(?:sav|writ|wrote|log(?:s|ging|ged)?\b|output|dump|stor[ei]|export|resum|restor|sync|checkpoint))"
_FOLDER_KEY = (
    r"(?:(?:out|output|logs?|logging|save|work|working|run|exp|experiment|results?|checkpoints?|ckpt|cache|root|te?mp)"
    rf"[ _-]?(?:dir|directory|folder)|dirpath|cwd|(?-i:Case)(?=\s*: (?:/|{ID})))"
)
_VALUE = re.compile(
    rf"(?P<clock>{CLOCK}(?:,{N}(?=[\s\]:|)]))?)|(?P<date>{DATE})|(?P<id>{ID})"
    rf"|(?<![\w])(?<![\w@]\.)(?<!{N}\.)"
    rf"(?!(?<=[a-zA-Z][@/]){N}[\w/@-]*['\"]?[\s:=]+['\"]?{N})"  # part of a name, as in Acc@1
    rf"(?P<number>(?<!{N},)(?<![(\[]){N}(?:,{N})++(?![)\]])|{N})(?!\.{N}|[^\W\d]*+\d)"
)
# Each has a word that must be in the line, which is quicker to look for, and a group for what is no result.
_NO_RESULTS = [
    (re.compile(hint), re.compile(pattern), name)
    for hint, pattern, name in (
        (
            r"(?i)host|name|id|node",
            r"(?i)(?:(?<![a-z])(?:hostname|(?:node|run|job)[ _-]?name|nodelist|(?:run|job|session|rdzv)[ _-]?id)"
            r"""['"]?\s*[:=]\s*['"]?|\bhost['"]?\s*[:=]\s*['"]?(?=[a-z])(?!pass|fail|ok|true|false|tensor|array|np\.)"""
            rf"""|\bon (?:host|node) (?=[a-z]+[\d.-]?(?:[\w-]|{N})*(?:\d|{N})))({_IN_A_PATH}+)""",
            columns.ID,
        ),
        (
            _LEVEL,
            rf"^\[?{CLOCK}(?:,{N})?\]?(?: -| \|)? ?(?:[\w.-]+(?=\[))?\[?({N})\]?:?"
            rf"(?= (?:[-|] )?(?:\S+ (?:[-|] )?)?\[?{_LEVEL})",
            columns.ID,
        ),
        (rf":{N} \[|^==|^\[", rf"^(\S+:{N}:{N}(?= \[)|=={N}==|\[[a-z][\w.-]*:{N}\](?= ))", columns.ID),
        (r"\]: ", rf"^{CLOCK} (?!{_LEVEL})(\S+ [\w.-]+\[{N}\]): ", columns.ID),  # syslog
        ("wandb", rf"(?:Syncing run |View run |wandb\.ai/)({_IN_A_PATH}+)", columns.ID),
        (
            "/",
            rf"""(?:(?<![a-zA-Z])(?i:{_FOLDER_KEY})['"]?\s*[:=]\s*|--[\w-]*{_FOLDER_KEY} )['"]?"""
            rf"""({_IN_A_PATH}*/{_IN_A_PATH}*)""",
            columns.PATH,
        ),
        (  # in the current folder
            "(?i)dir|folder",
            rf"""(?<![a-zA-Z])(?i:{_FOLDER_KEY})['"]?\s*[:=]\s*['"]?([^\W\d](?:[\w.-]|{N})*+)(?![/({ID[1:]})""",
            columns.PATH,
        ),
        (  # a file's own name may hold a result, as best-0.31.ckpt does
            "/",
            rf"""{_SAVING}.{{0,60}}?(?: (?:to|in|at|from|into|under|checkpoint|model|file):? """
            r"""|_(?:path|file|checkpoint)['"]?\s*[:=]\s*)['"]?"""
            rf"""((?!{N}/)[^\s'",;()\[\]{{}}=:]*/(?!{N})"""
            r"""(?:(?![\w-]*(?:epoch|step|iter|best|checkpoint|ckpt))[\w-]+(?=$|[\s'"]))?)(?![\w/]*:)""",
            columns.PATH,
        ),
    )
]
_WRAPPER = re.compile(r"\b(?:tensor|array|np\.\w+|tf\.tensor)\(", re.IGNORECASE)
_BEFORE_KEY = re.compile(
    r"[|,;{}\t\]:=]|\s[-–—]+\s|(?<!\bavg)\.\s(?=[A-Z])|\s{2,}|\b(?:INFO|DEBUG|WARNING) |[()\[](?![\w/%]{1,14}\)|$)"
)
_REMARK_AFTER_KEY = re.compile(r"(?<=[a-zA-Z]) \([a-z/]+(?: [a-z/]+)+\)$")
_LOGIN = re.compile(r"://\S*@")
_AFTER_KEY = " \t:='\"([#~"
_KEY_IN_A_BOX = re.compile(r"\|\s*([^|]*[^|\s])\s*\|\s*")
_UNIT_OR_VALUE = re.compile(r"\S+(?= )|^[^\W\d]{1,3}$")
_NEXT_LIST = re.compile(r"[\])]+, ?[\[(]+")
_SAME_QUANTITY = re.compile(r"%?\)?(?: ?\(| ?/|:|<| ?(?:±|\+/?-)| ?\((?:avg|mean|max|min)\.?:?) ?")
_AFTER_BRACKETS = re.compile(r" ?[\])] ?[=:] ?")
_OPENING_WORDS = re.compile(r"[^\W\d]+(?: [^\W\d]+)*")
_SHARED_RATE = re.compile(rf"/ ?{N}(?:{columns.UNIT.pattern})(?! {N})", re.IGNORECASE)
_TITLE = re.compile(r"([^|:]*[^|:\s])\s*[|:]\s*$")
_COUNTS_WORK = re.compile(
    r"(?i).*\b(?:took\0 (?!for|to|on|in|with)[a-z]{3}"
    r"|(?:elapsed|runtime|time|duration)\0 (?:steps|iterations)\b(?![:=]| ?$))"
)
_THINGS_IN = re.compile(r"(?:[\w-]+ ){1,2}in")
_PHASES = ("data", "fwd", "bwd", "forward", "backward")
_ETA = re.compile(r"(?i)\b(?:eta|remaining)\b")
_COUNT = re.compile(rf"(?:\b\w+[ :\[(]+)?({N}) ?/ ?({N})")
_LONGEST_KEY = 60


def parts_of(shape: str, section: str = "") -> list[Part]:
    """`section` is the name of what the line belongs to."""
    found = [(value.start(), value.end(), value.lastgroup or "") for value in _VALUE.finditer(shape)]
    for hint, pattern, name in _NO_RESULTS:
        for match in pattern.finditer(shape) if hint.search(shape) else ():
            start, end = match.span(1)
            found = [span for span in found if span[1] <= start or span[0] >= end] + [(start, end, name)]
    if not found:
        return [Words(shape)]
    found.sort()
    line = _Line(section)
    position = 0
    for (start, end, kind), (following, _, next_kind) in zip(found, [*found[1:], (len(shape), 0, "")], strict=True):
        before, value = shape[position:start], shape[start:end]
        if kind == "number":
            end += line.add_number(
                before, value, shape[end:following], shape[following:] if next_kind == "number" else ""
            )
        else:
            line.add_other(before, value, kind)
        position = end
    return line.finish(shape[position:])


class _Line:
    def __init__(self, section: str) -> None:
        self._heading = self._section = section
        """From a line above; and that, or a title within this line."""
        self._parts: list[Part] = []
        self._numbers: list[Value] = []
        self._seen = Counter[str]()
        self._lists = 1
        self._is_in_a_list = False

    def add_other(self, before: str, text: str, kind: str) -> None:
        words, key, label = _split_key(before, follows_value=bool(self._parts))
        name, role = {"clock": columns.CLOCK, "date": columns.CLOCK, "id": columns.ID}.get(kind, kind), Role.ASIDE
        if kind == "date" and key and not columns.may_be_a_date(key) and not key.endswith((" on", " at")):
            name, role = key, Role.DOUBTFUL
        if kind == "clock" and key.casefold() == "eta":
            name = key
        self._parts += [Words(words), Label(label)] if columns.only_names_a_timing(label) else [Words(before)]
        self._parts.append(Value(text, name, role))

    def add_number(self, before: str, text: str, after: str, rest: str) -> int:
        """Gives the length of its unit. `rest` is the line from the next number on, if `after` leads to one."""
        words, key, label = _split_key(before, follows_value=bool(self._numbers))
        unit = columns.UNIT.match(after)
        is_between = unit and key and rest and after.split() == [unit[1]] and after[0] == " "
        if is_between and (columns.names_a_result(key) or not _has_units_to_its_end(rest)):
            unit = None  # in "ppl 2.3 tok/s 100" it names the next number
        if unit and unit[1] == "min" and key in ("max", "ave", "avg", "mean"):
            unit = None
        if (title := _TITLE.search(words)) and columns.role_of(title[1]) is not Role.RESULT and not self._has_timing():
            self._section = title[1].strip()[-_LONGEST_KEY:]
        if key == "TIMING" and not self._numbers:
            self._section = key
        if not key and not unit and (rate := _SHARED_RATE.match(after + rest[:40])) and "/" in rate[1]:
            name, role, counter = self._by_name("", rate[1])  # "1500/1600 tok/s"
        elif key or (unit and not self._continues(before)):
            name, role, counter = self._by_name(key, unit[1].strip("()/") if unit else "")
            self._is_in_a_list = label.rstrip().endswith(("[", "(")) or "min/" in key
        else:
            name, role, counter = self._by_place(before, after)
        if not unit and _COUNTS_WORK.match(f"{key}\0{after}"):
            role = Role.RESULT
        elif key.casefold() == "eta" and after == ":":  # minutes and seconds
            role = Role.ASIDE
        if unit and columns.AFTER_A_UNIT.match(after, unit.end()) and not columns.names_a_result(key):
            role = Role.ASIDE
        self._seen[name] += 1
        if self._seen[name] > 1 and not (self._is_in_a_list and role is Role.LIKELY_CLOCK):
            name = f"{name} #{self._seen[name]}"
        if role is Role.RESULT or columns.only_names_a_timing(label):
            self._parts += [Words(words), Label(label)]
        else:
            self._parts.append(Words(before))
        self._numbers.append(Value(text, name, role, unit[0] if unit else "", counter))
        self._parts.append(self._numbers[-1])
        return unit.end() if unit else 0

    def finish(self, rest: str) -> list[Part]:
        parts = [*self._parts, Words(rest)]
        if any(value.role is Role.ASIDE and "/" in value.unit for value in self._numbers):  # as in "14s 33ms/step"
            parts = [_as_a_timing(part) for part in parts]
        return [part for part in parts if part.text]

    def _by_name(self, key: str, unit: str) -> tuple[str, Role, None]:
        name = key
        if unit and not key:
            is_time = columns.role_of(f"time ({unit})") is Role.LIKELY_CLOCK
            name = unit if "/" in unit else f"{'time' if is_time else columns.UNNAMED} ({unit})"
        elif unit:
            name = f"{key} ({unit})"
        role = columns.role_of(name)
        if role is Role.DOUBTFUL and self._numbers and _THINGS_IN.fullmatch(key):  # "indexed 12 vectors in 0.5 s"
            role = max(role, columns.role_of(f"{self._numbers[-1].name} {name}"))
        if self._section and role is not Role.ASIDE and columns.counter_rank(name, None) is None:
            role = max(role, columns.role_of(f"{self._section} {name}"))
            if columns.lists_timings(self._heading) and not columns.names_a_result(name):
                role = Role.ASIDE
        elif key.casefold() in _PHASES and self._numbers and columns.mentions_time(self._numbers[-1].name):
            role = Role.LIKELY_CLOCK  # "Time 0.31 Data 0.02"
        return name, role, None

    def _by_place(self, before: str, after: str) -> tuple[str, Role, int | None]:
        """For a number without a name."""
        if not self._numbers:
            if self._section:
                return self._section, columns.role_of(self._section), None
            if after.strip() == "/" or after.startswith("]\t"):  # "[12/400]", or XGBoost's "[12]" before a tab
                return "step", Role.RESULT, columns.FRACTION_RANK
            return columns.UNNAMED, Role.RESULT, None
        last = self._numbers[-1]
        name = last.name.partition(" #")[0]
        if after.strip() == "/" and ("epoch" in last.name.casefold() or last.name == "step #2"):
            return "batch", Role.RESULT, None  # "Epoch: [0][3/500]"
        if last.role is not Role.RESULT:
            # "time 4.1 (3.9)" is one timing and its mean, but after "8 ms/it" a bare number may be a result.
            goes_on = self._continues(before) or columns.PER_ITEM.match(after)
            return (name, last.role, None) if goes_on else (columns.UNNAMED, Role.RESULT, None)
        if _AFTER_BRACKETS.fullmatch(before) and (opening := self._opening()):  # "Precision @[IoU=0.5] = 0.82"
            return opening, Role.RESULT, None
        if _NEXT_LIST.fullmatch(before):  # so that [1, 2], [3] is not [1], [2, 3]
            self._lists += 1
            name = f"{name.partition(' (list ')[0]} (list {self._lists})"
        return name, Role.RESULT, None

    def _opening(self) -> str | None:
        words = _OPENING_WORDS.search(self._parts[0].text + self._parts[1].text)
        return words[0] if words and columns.names_a_result(words[0]) else None

    def _continues(self, before: str) -> bool:
        """Whether a number is more of the timing or memory figure before it."""
        if not self._numbers or self._numbers[-1].role is Role.RESULT:
            return False
        if not before and self._numbers[-1].unit.endswith("/"):
            return True
        return bool(_SAME_QUANTITY.fullmatch(before)) or (self._is_in_a_list and before.strip() in (",", "|", ""))

    def _has_timing(self) -> bool:
        return any(value.role is not Role.RESULT for value in self._numbers)


def _has_units_to_its_end(rest: str) -> bool:
    """Such as "0.02 days/ns 900 MB", where each number is followed by its unit and by nothing else."""
    for after in re.split(N, rest)[1:]:
        if not (unit := columns.UNIT.match(after)):
            return False
        if after[unit.end() :] != " ":
            return not after[unit.end() :].strip() or bool(columns.AFTER_A_UNIT.match(after, unit.end()))
    return False


def _as_a_timing(part: Part) -> Part:
    if isinstance(part, Value) and part.role is Role.LIKELY_CLOCK and part.name.startswith("time ("):
        return part._replace(role=Role.ASIDE)
    return part


def _split_key(before: str, *, follows_value: bool) -> tuple[str, str, str]:
    """The words before a number's name, that name, and all from there to the number."""
    if not follows_value and (box := _KEY_IN_A_BOX.fullmatch(before)):
        return "", box[1], before
    if _SAME_QUANTITY.fullmatch(before) and "(" in before and len(before) < 3:
        return before, "", ""
    text = before.rstrip(_AFTER_KEY)
    while (bare := _WRAPPER.sub("", f"{text}(", count=1)) == text[: len(bare)] and len(bare) < len(text):
        text = bare.rstrip(_AFTER_KEY)
    start = max(len(text) - _LONGEST_KEY, 0)
    remark = _REMARK_AFTER_KEY.search(text, start)
    found = [*_BEFORE_KEY.finditer(text, start, remark.start() if remark else len(text))]
    start = found[-1].end() if found else start
    if (text[start - 1] == "=" if start else follows_value) and (word := _UNIT_OR_VALUE.match(text[start:])):
        start += word.end()  # "phase=train loss=", "1.2eV temp"
    if (login := _LOGIN.search(text)) and login.end() > start:  # a password is recognized only within its URL
        start = login.end()
    key = text[start:].lstrip("-*> ").strip(" '\"#")
    key = key.rstrip(". ") if key.endswith("..") else key
    if not any(map(str.isalpha, key)):
        return before, "", ""
    return text[:start], key, before[start:]


def is_throttled_progress(shape: str, parts: list[Part]) -> bool:
    """Such as "done 132/3334. ETA=0:02:14", which the clock prints, at whatever count the work has reached."""
    values = [part for part in parts if isinstance(part, Value)]
    if not any(value.role is Role.ASIDE and _ETA.search(value.name) for value in values):
        return False
    if not (count := _COUNT.search(shape)) or columns.names_a_result(shape):
        return False
    results = "".join(value.text for value in values if value.role is not Role.ASIDE)
    return results == count[1] + count[2] and columns.only_names_a_timing(shape[count.start() :])
