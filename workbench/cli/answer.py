"""What a command found, apart from how that is printed."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from workbench.core.result import Result


class ExitCode(enum.IntEnum):
    """The exit code."""

    OK = 0
    DIFFERENT = 1
    ERROR = 2
    INCONCLUSIVE = 3

    @classmethod
    def of(cls, *, differs: bool, decided: bool = True) -> ExitCode:
        """A difference counts however little was seen; sameness only if all was."""
        return cls.DIFFERENT if differs else cls.OK if decided else cls.INCONCLUSIVE


class Successor(NamedTuple):
    """A program that takes this process's place."""

    words: list[str]
    environment: dict[str, str]


@dataclass(frozen=True)
class Answer:
    status: ExitCode
    summary: str
    text: str = ""
    """For the terminal; the summary if empty."""
    details: dict[str, Any] = field(default_factory=dict)
    """For `--json`."""
    result: Result | None = None
    """For `--html` and `--save`."""
    successor: Successor | None = None
