"""Which values in a checkpoint are results, and which only say how, where or when the run was made.

A value of unknown meaning is a result, and so is every array that is no generator's state.
"""

from __future__ import annotations

import datetime
import enum
import functools
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from workbench.formats.logs.columns import is_a_timing, may_be_a_timing


class Role(enum.Enum):
    RESULT = enum.auto()
    DOUBTFUL = enum.auto()
    """It may be a result or not, as `time` and `out` may."""
    SETTING = enum.auto()


_FEW_NUMBERS = 16  # a longer list is an array

# These match a name's words in lower case, with a space between them.
_SETTINGS = re.compile(
    r"(?!(?:best|final|optimal|found|sampled) )(?:.* )?"
    r"(?:args|arguments|argv|config|cfg|hparams|hyper ?param(?:eter)?s|settings|options|opts)|namespace"
)
_RESULT = re.compile(
    r"(?:.* )?(?:best|final|current|cur|last|running)(?: .*)?"
    r"|(?:.* )?(?:loss(?:es)?|acc|accs|accuracy|accuracies|scores?|metrics?|err|errors?|rewards?|results?|history|ppl"
    r"|perplexity|f1|auc|auroc|bleu|psnr|ssim|m?iou|m?ap|r?mse|mae|wer|fid|top ?[15]|energy|residual|checksum)(?: \d+)?"
    r"|(?:global |completed |consumed (?:train )?)(?:steps?|epochs?|iter|iterations?|samples)"
    r"|step|epoch|iter|iteration"
)
_PATH = re.compile(r"(?:.* )?(?:(?:dir|file)?path|(?:log|out|work|save)?dir|dirname|directory|folder|cwd)")
_PERHAPS_PATH = re.compile(
    r"(?:.* )?(?:checkpoints?|ckpts?|file|filename|root|out|output|log|run|resume|save|to|from|url|uri|prefix|script)"
)
_DATA_FILE = re.compile(r"\b(?:image|img|sample|audio|video|match|nearest|first|worst)\b")  # which one may be a result
_RECORD_FILES = ("path", "file", "filename", "filepath", "file path")
_CHECKPOINTS = re.compile(r"(?:.* )?(?:checkpoints?|ckpts?)(?: paths| files)?")
_KEPT_CHECKPOINTS = re.compile(r"(?:.* )?(?:models|checkpoints|ckpts)")
_CLOCK = re.compile(
    r"(?=.*(?:date|time|stamp|\bts|created|saved|written|started|ended|finished|modified|\bnow|when))"
    r"(?:(?:date|time|datetime|timestamp|stamp|ts|created|creation|saved?|written|start(?:ed)?|end(?:ed)?|finish(?:ed)?"
    r"|modified|updated|at|on|utc|now|when|run|wall|last|current|unix|train|training)(?: |$))+"
)
_ORIGIN = re.compile(
    r"(?:.* )?(?:(?:run|job|wandb|mlflow|experiment|exp|save|load|checkpoint|thread|process) (?:id|name)|uuid|hostname"
    r"|pid|(?:git|commit) (?:commit|hash|sha|branch)|[a-z]+ version|(?:hub|hf|api|auth|access) (?:token|key)|password)"
)
_PERHAPS_ORIGIN = ("host", "user", "username", "device", "version", "command", "cmd", "cmdline", "command line")

_PATH_TEXT = re.compile(r"(?:\w+:/|~|\.{1,2})?/[^\n]+|[\w.@+-]+(?:/[\w.@+=:,-]*)*/[\w.@+=:,-]*")
_FOLDER_NAME = re.compile(r"[\w.-]+")
_CHECKPOINT_FILE = re.compile(r".*[/\\].*\.(?:ckpt|pth?|safetensors)")
_DATE_TEXT = re.compile(r"\d{4}[-/_.]?\d\d[-/_.]?\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d:\d\d")
_DATE_AND_TIME = re.compile(r"20\d\d-?\d\d-?\d\d[T _-]\d\d[:-]?\d\d")


def names_settings(name: str) -> bool:
    """Of a key, a class or a file that holds other values, such as `hyper_parameters` or `TrainingArguments`."""
    words = _words(name)
    return _SETTINGS.fullmatch(words) is not None or is_a_timing(words)


def names_results(name: str) -> bool:
    """Scripts keep their best score and their step among their arguments too."""
    return _RESULT.fullmatch(_words(name)) is not None


def holds_scores_by_path(name: str, value: Any) -> bool:
    """As Lightning keeps the scores of its best checkpoints."""
    if not (isinstance(value, Mapping) and _KEPT_CHECKPOINTS.fullmatch(_words(name))):
        return False
    return all(map(_is_checkpoint_path, value))


def _is_checkpoint_path(key: Any) -> bool:
    return isinstance(key, str | PurePath) and _CHECKPOINT_FILE.fullmatch(str(key)) is not None


def role_of(name: str, value: Any, *, in_settings: bool, in_list: bool) -> Role:
    """For a scalar, a text, an array, or a list that holds only scalars and texts. `name` is empty if it has none."""
    words, is_array = _words(name), isinstance(value, np.ndarray | bytes | bytearray)
    if isinstance(value, np.ndarray) and not value.ndim and value.dtype.kind in "iufUS":
        value = value.item()
    if isinstance(value, bytes) and value.isascii():  # as HDF5 gives its strings
        value, is_array = value.decode(), is_array and not value.decode().isprintable()
    if isinstance(value, np.ndarray | bytes | bytearray):
        return Role.RESULT
    items = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
    is_numeric = any(_is_number(item) or isinstance(item, list | tuple) for item in items)
    if not name:
        return _role_without_name(value)
    names_data = _DATA_FILE.search(words) or (in_list and words in _RECORD_FILES and not _is_checkpoint_path(value))
    if (_is_circumstance(words, value) and not names_data) or (is_numeric and is_a_timing(words)):
        return Role.SETTING
    if in_settings and not is_array:
        is_result = is_numeric and (len(items) > _FEW_NUMBERS or names_results(name))
        return Role.RESULT if is_result else Role.SETTING
    is_text = isinstance(value, str) or (words in ("args", "argv") and not is_numeric and not is_array)
    if is_text and not in_list and (names_settings(name) or words in _PERHAPS_ORIGIN):  # such as a config's text
        return Role.SETTING
    if isinstance(value, str) and _PERHAPS_PATH.fullmatch(words) and _FOLDER_NAME.fullmatch(value) and not names_data:
        return Role.DOUBTFUL  # such as out="run_a"
    is_duration = any(isinstance(item, float | np.floating | datetime.timedelta) for item in items)
    is_doubtful = is_duration and may_be_a_timing(words) and not names_results(words.rpartition(" ")[0])
    return Role.DOUBTFUL if is_doubtful else Role.RESULT


def _is_circumstance(words: str, value: Any) -> bool:
    """A path, a date, or where the run was made."""
    if isinstance(value, list | tuple):  # the order of a data set's files is a result
        return bool(_CHECKPOINTS.fullmatch(words)) and all(isinstance(item, str | PurePath) for item in value)
    if isinstance(value, PurePath) or _ORIGIN.fullmatch(words):
        return True
    if _is_number(value):
        return bool(_CLOCK.fullmatch(words)) and _is_unix_time(value)
    if _PATH.fullmatch(words) or is_a_timing(words):
        return True
    if _PERHAPS_PATH.fullmatch(words) and (value is None or _PATH_TEXT.fullmatch(str(value))):
        return True
    return bool(_CLOCK.fullmatch(words) and _DATE_TEXT.search(str(value)))


def _role_without_name(value: Any) -> Role:
    if isinstance(value, str | PurePath):
        is_circumstance = _PATH_TEXT.fullmatch(str(value)) or _DATE_AND_TIME.search(str(value))
        return Role.SETTING if is_circumstance else Role.DOUBTFUL
    if isinstance(value, float):
        return Role.SETTING if _is_unix_time(value) else Role.DOUBTFUL
    return Role.RESULT


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.number) and not isinstance(value, bool)


def _is_unix_time(value: Any) -> bool:
    """In seconds, milliseconds or nanoseconds, from 2017 to 2049."""
    return any(1.5e9 * unit < abs(value) < 2.5e9 * unit for unit in (1, 1e3, 1e9))


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name.rpartition("@")[2])
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
