"""What experiments report, and what they are told."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from workbench.core.privacy import described
from workbench.diagnosis.outcome import Outcome

Status = Literal["ran", "not needed", "not run"]


class CannotRun(Exception):
    """An experiment cannot be made. The message says why."""

    @staticmethod
    def because_of(error: Exception) -> CannotRun:
        return CannotRun(f"The experiment itself failed, with {described(error)}")


class OutOfTime(CannotRun):
    """The budget is spent, or the user has asked to stop."""

    found: Sequence[Evidence] = ()
    """What the experiment had found by then."""


class Count(NamedTuple):
    runs: int
    differing: int

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> Count:
        return cls.of_digests([outcome.digest for outcome in outcomes])

    @classmethod
    def of_digests(cls, digests: list[str]) -> Count:
        """How many differ from the commonest."""
        return cls(len(digests), len(digests) - max(Counter(digests).values(), default=0))


@dataclass(frozen=True)
class Evidence:
    conclusion: str
    control: Count | None = None
    treatment: Count | None = None
    cause: str | None = None
    subject: str = ""
    """The argument, variable, allocation or output concerned."""
    experiment: str = ""
    """Left empty, it becomes the title of the experiment that reports this."""
    status: Status = "ran"
    outputs: tuple[str, ...] = ()
    """The paths of the leaves that this explains."""
    hold: dict[str, Any] = field(default_factory=dict)
    """Changes to the conditions that keep the cause still in later experiments."""
    yields_to: str | None = None
    """A cause that, if it is found too, explains this one."""
    remedy: str | None = None
    """In place of the cause's usual one."""
    is_sensitivity: bool = False


def not_needed(reason: str) -> Evidence:
    return Evidence(reason, status="not needed")


def not_run(reason: object) -> Evidence:
    return Evidence(str(reason), status="not run")


@dataclass
class Observation:
    """The function as written, in the user's own process."""

    digests: list[str] = field(default_factory=list)
    first_seconds: float = 0.0
    seconds: float = 0.0
    """A typical call."""
    gpu: bool = False
    error: str | None = None
    """What a later call raised."""

    @property
    def runs(self) -> int:
        return len(self.digests)

    @property
    def varies(self) -> bool:
        return len(set(self.digests)) > 1

    @property
    def count(self) -> Count:
        return Count.of_digests(self.digests)

    @property
    def last_new_result(self) -> int:
        """The run that gave the third distinct result, or else the second; 0 if there is none."""
        return self.digests.index(list(dict.fromkeys(self.digests))[:3][-1])


@dataclass
class Knowledge:
    observation: Observation = field(default_factory=Observation)
    evidence: list[Evidence] = field(default_factory=list)
    fatal: set[str] = field(default_factory=set)
    """Treatments that crashed or hung a child, and are not to be tried again."""

    @property
    def causes(self) -> set[str]:
        return {row.cause for row in self.evidence if row.cause}

    @property
    def holds(self) -> dict[str, Any]:
        return {name: value for row in self.evidence for name, value in row.hold.items()}

    def explained_by(self, *causes: str) -> set[str]:
        return {path for row in self.evidence if row.cause in causes for path in row.outputs}
