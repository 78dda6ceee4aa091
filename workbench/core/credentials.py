"""Finds tokens and passwords in text: by the name that they are given, by their place, or by their shape."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from enum import Enum, auto

HIDDEN = "…"

_NOUN = (
    "token|key|secrets?|password|passwd|passphrase|pass|pwd|pw|pat|credentials?|creds|auth|authorization|cookie"
    "|sig|signature"
)
_END_OF_A_NAME = re.compile(rf"(?ai:{_NOUN})(?:_?[0-9]{{1,2}}|_(?ai:value|str|string|b64|base64))?(?![\w-])")
_IN_A_NAME = f"{string.ascii_letters}{string.digits}_.-"
_FIRST_OF_TWO_WORDS = ("api ", "access ", "secret ", "private ", "license ")
_LONGEST_NAME = 80
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS = re.compile(
    r"(?:password|passwd|passphrase|secrets?|credentials?|creds|authorization|cookie"
    r"|(?:api|access|auth|secret|private|account)(?:key|token))$"
)
_OF_A_SERVICE = re.compile(
    r"api|access|secret|private|auth|oauth|bearer|refresh|session|security|account|license|subscription|client|app"
    r"|master|admin|user|root|signing|encryption|ssh|db|database|mysql|postgres|pg|redis|smtp|proxy|registry|sas|bot"
    r"|hf|hub|huggingface|wandb|comet|neptune|mlflow|kaggle|ngc|openai|anthropic|aws|azure|github|gitlab|gh|slack"
)
_OF_A_MODEL = re.compile(
    r"pad|padding|eos|bos|unk|sep|cls|mask|eot|eod|eol|sos|blank|special|start|end|stop|next|first|last|prev|per|max"
    r"|min|num|new|top|best|image|img|video|audio|class|placeholder|initializer|delimiter|input|output|target|pred"
    r"|predicted|sampled|generated|draft|prefix|suffix|middle|lang|sort|cache|primary|partition|rng|prng|metric|label"
    r"|text"
)

_QUOTE = r"""(?:'"'"'|\\{0,3}['"])"""  # also as a shell's or JSON's quoting nests it
_ASSIGNS = re.compile(rf"(?:{_QUOTE}\]?)?(?:[ \t]*(?:=>|:=|=(?!=)|:(?!:))[ \t]*| \.{{3,}} +|[ \t]+[|│][ \t]+)")
_NEXT_WORD = re.compile(rf"(?:{_QUOTE},?)?[ \t]+(?:\\\n\s*)?(?!{_QUOTE}?--?[A-Za-z])")
_NEXT_CELL = re.compile(r"(?:\t|\\t)+| {2,}")
_NEXT_IN_PAIR = re.compile(rf"{_QUOTE}, ?(?={_QUOTE}[^'\"\n]*{_QUOTE}[)\]])")
_QUOTED = re.compile(rf"[bfru]?(?P<quote>{_QUOTE})(?![,)\]}}])(?P<value>(?:\\.|[^\\\n])*?)(?:(?P=quote)|$)", re.M)
_LISTED = re.compile(rf"[(\[](?P<value>{_QUOTE}[^\n]{{0,400}}?{_QUOTE}),?[)\]]")
# A comma or a bracket is part of a password, unless the next setting or nothing follows it.
_BARE_WORD = r"""(?:(?![,;&|)\]}]{1,8}(?:[\s'"`]|$|[\w.-]{1,80}[=:])|\\{1,3}['"n])[^\s'"`])+"""
_BARE = re.compile(rf"(?P<value>(?:(?:Bearer|Basic|Token|Negotiate|ApiKey) +)?(?![{{\[]){_BARE_WORD})", re.IGNORECASE)
_REST_OF_THE_LINE = re.compile(r"""(?![{\[])(?P<value>[^\s'"]+(?: (?![\w.-]+:|#)[^\s'"]+)*)""")
_RUNS_TO_THE_END = re.compile(r"(?i:cookie|authorization|^passphrase|^password)$")

_NO_SECRET = re.compile(
    r"(?i:none|null|nil|true|false|yes|no|on|off)|[*.…\s]*|<[^<>]*>|\[[A-Z_]+\]|\$[A-Z_][A-Z\d_]*|\$[({].{0,200}"
    r"|os\.(?:environ|getenv).{0,200}"
)
_NUMBER = re.compile(r"[-+]?(?:\d{1,10}|\d*\.\d+|nan|inf)(?:[eE][-+]?\d+)?(?:[mun]?s|%)?[.,]?")
_WORD_OR_CODE = re.compile(r"[ Ġ▁]?[^\W\d_]{0,5}\W{0,2}|[A-Za-z_][\w.]*[(\[].{0,200}|[a-z_]+(?:\.[a-z_]+)+")
_RANDOM = re.compile(rf"{_QUOTE}?(?P<value>(?=[A-Za-z+-]*\d)(?=[\d+-]*[A-Za-z])[A-Za-z\d+-]{{20,}}=*)(?![\w/])")

_BY_PLACE_OR_SHAPE = [
    re.compile(pattern)
    for pattern in (
        r"""://(?P<value>[^\s/:@'"]*:(?!\d+/)[^\s'"]{1,200}?|[\w.-]{16,})@(?![^\s.@'",]{0,200}@)""",
        r"""\bBearer +(?P<value>(?=[\w.~+/-]*\d|[\w.~+/-]{16})[\w.~+/-]+=*)""",
        r"""(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<value>[\w/-]+)""",
        r"""-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?P<value>(?s:.+?))(?=-----END|\Z)""",
        r"""(?<![A-Za-z\d_-])(?P<value>(?:hf|api_org|gh[pousr]|npm|gsk|r8)_[A-Za-z\d]{30,}"""
        r"""|(?:github_pat_|wandb_v1_|glpat-|nvapi-|pypi-AgE|xox[abeprs]-|AIza|ya29\.|[rs]k_(?:live|test)_)[\w-]{16,}"""
        r"""|sk-(?=[\w-]*[\dA-Z])[\w-]{20,}|A[KS]IA[A-Z\d]{16}\b|dapi[a-f\d]{32}|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*)""",
    )
]
# Programs that take a secret without naming it, and the words that lead up to it.
_LEADS = re.compile(
    r"\b(?:(?:curl|wget)\b[^\n|;&]{0,300}? (?:-[uU] ?|--(?:proxy-)?user[ =])(?=\S{1,80}:)"
    r"|(?:sshpass|(?:docker|podman|helm registry|az|oc) login\b[^\n|;&]{0,300}?) -p ?"
    r"|(?:mysql|mysqldump|mariadb)\b[^\n|;&]{0,300}? -p(?=\S)"
    r"|redis-cli\b[^\n|;&]{0,300}? -a "
    r"""|wandb login(?: --[\w-]+(?:[ =]https?://\S+)?){0,5} (?=['"]?\w)|\blogin\((?=\\*['"][^\s,]{1,200}['"]\)))"""
)


class _Naming(Enum):
    """How sure a name makes it that its value is a secret."""

    SURE = auto()
    LIKELY = auto()  # "token" is also a model's unit of text
    POSSIBLE = auto()  # most keys are a dict's


def without_secrets(text: str) -> str:
    """`text` with "…" in place of each token or password."""
    return hide(text, secret_spans(text))


def secret_spans(text: str) -> list[tuple[int, int]]:
    """Where the secrets in `text` start and end, in order. They may overlap."""
    matches = [match for pattern in _BY_PLACE_OR_SHAPE for match in pattern.finditer(text)]
    after_leads = (_value_at(text, lead.end()) for lead in _LEADS.finditer(text))
    matches += [value for value in after_leads if value and not _NO_SECRET.fullmatch(value["value"])]
    return sorted(match.span("value") for match in [*matches, *_named_values(text)])


def hide(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        if start >= position:
            pieces += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def is_secret(name: str, value: str) -> bool:
    """Whether a setting, variable or option of this name holds a secret, as in ("--api-key", "abc")."""
    return _is_secret(_naming_of_whole(name), value)


def may_name_a_secret(name: str) -> bool:
    return _naming_of_whole(name) is not None


def _naming_of_whole(name: str) -> _Naming | None:
    name = name.rstrip("'\"]")  # the path of a nested value
    endings = (ending for ending in _END_OF_A_NAME.finditer(name) if ending.end() == len(name))
    return next((_naming(*_name_at(name, ending)) for ending in endings), None)


def _named_values(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while ending := _END_OF_A_NAME.search(text, position):
        before, name = _name_at(text, ending)
        position = ending.end()
        separator = _ASSIGNS.match(text, position)
        if not separator and name.startswith("-"):
            separator = _NEXT_WORD.match(text, position)
        if not separator and "_" in name:
            separator = _NEXT_CELL.match(text, position) or _NEXT_IN_PAIR.match(text, position)
        if not separator or not (naming := _naming(before, name)):
            continue
        value = _RANDOM.match(text, separator.end()) if naming is _Naming.POSSIBLE else _value_at(text, separator.end())
        if not value:
            continue
        if value.re is _BARE and separator[0] == ": " and _RUNS_TO_THE_END.search(name):
            value = _REST_OF_THE_LINE.match(text, separator.end()) or value
        if _is_secret(naming, value["value"]):
            position = value.end()
            yield value


def _name_at(text: str, ending: re.Match[str]) -> tuple[str, str]:
    """The character before the name, and the name."""
    before = text[max(ending.start() - _LONGEST_NAME, 0) : ending.start()]
    if before.lower().endswith(_FIRST_OF_TWO_WORDS):
        before = f"{before[:-1]}_"
    start = len(before.rstrip(_IN_A_NAME))
    return before[:start][-1:], before[start:] + ending[0]


def _value_at(text: str, position: int) -> re.Match[str] | None:
    return _QUOTED.match(text, position) or _LISTED.match(text, position) or _BARE.match(text, position)


def _is_secret(naming: _Naming | None, value: str) -> bool:
    if naming is None or _NO_SECRET.fullmatch(value):
        return False
    if naming is _Naming.POSSIBLE:
        return bool(_RANDOM.fullmatch(value))
    return naming is _Naming.SURE or not (_NUMBER.fullmatch(value) or _WORD_OR_CODE.fullmatch(value))


def _naming(before: str, name: str) -> _Naming | None:
    words = [word.lower() for word in _WORDS.findall(name.rpartition(".")[2])]
    if words[-1] in ("value", "str", "string", "b", "base"):
        words.pop()
    *qualifiers, noun = words
    qualifier = qualifiers[-1] if qualifiers else ""
    is_in_a_url = before in ("?", "&")
    if qualifier in ("no", "ask"):
        return None
    if _ALWAYS.search(noun):
        return _Naming.SURE
    if _OF_A_MODEL.fullmatch(qualifier):
        return None
    if noun in ("sig", "signature"):
        return _Naming.SURE if is_in_a_url else None
    if not re.fullmatch(_NOUN, noun):  # "monkey" and "bypass", but also "HFTOKEN"
        return _Naming.POSSIBLE if noun.endswith("token") else None
    if is_in_a_url or _OF_A_SERVICE.fullmatch(qualifier):
        return _Naming.SURE
    if noun == "token" and (name.isupper() or name == "--token") and before != "/":
        return _Naming.SURE
    if noun in ("token", "auth", "pw") or name == "Pwd" or (name.isupper() and qualifier):
        return _Naming.LIKELY
    return _Naming.POSSIBLE
