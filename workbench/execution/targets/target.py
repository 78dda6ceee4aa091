"""What every verb needs of the thing that it runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import Any, ClassVar, NamedTuple

from workbench.core.devices import wait_for_gpu
from workbench.core.errors import WorkbenchError
from workbench.core.privacy import described
from workbench.core.provenance import Provenance


class CannotRun(Exception):
    """The target cannot be run in the way that an experiment asks. The message says why."""

    lacked_time = False
    """Whether more time would help."""

    @staticmethod
    def because_of(error: Exception) -> CannotRun:
        return CannotRun(f"The experiment itself failed, with {described(error)}")


class Call(NamedTuple):
    output: Any
    seconds: float
    is_settled: bool
    """Whether there is a GPU at work, which has been waited for."""


def timed(call: Callable[[], Any]) -> Call:
    started = perf_counter()
    output = call()
    is_settled = wait_for_gpu()
    return Call(output, perf_counter() - started, is_settled)


class Target(ABC):
    noun: ClassVar[str]
    """Such as "a program", for messages."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def __call__(self) -> Any:
        """Run once, and return the output."""

    @abstractmethod
    def code(self, verb: str, **options: str) -> str:
        """The line that calls `wb.<verb>` on it."""

    def bound(self, args: Any, kwargs: Any) -> Target:
        """What one study runs, given a verb's `args` and `kwargs`."""
        if not isinstance(args, tuple | list) or args or kwargs:
            raise WorkbenchError(f"{self.name} is {self.noun}, which takes no args or kwargs. Leave them out.")
        return self

    def repeated(self) -> AbstractContextManager[Any]:
        """Entered around all the runs of a study."""
        return nullcontext()

    def require_results(self) -> None:
        """Raise unless the runs so far gave something to compare."""
        return

    def provenance(self, of_this_process: Provenance) -> Provenance:
        return of_this_process

    @property
    def parameters(self) -> dict[str, Any]:
        """The settings that a study records."""
        return {}

    def block_order(self) -> tuple[int, Callable[[], Any]] | None:
        """For a kernel, the number of its blocks, and what gives the order in which they end in one more run."""
        return None

    @property
    def notes(self) -> list[str]:
        """What a reader must know of the runs so far."""
        return []

    @property
    def inconclusive(self) -> str | None:
        """Why equal outputs would not show that the runs agreed, as a clause. The notes give the details."""
        return None

    @property
    def differences(self) -> list[str]:
        """For a program, those of its streams and files that were not the same in all runs so far."""
        return []

    @property
    def verbatim_digest(self) -> str | None:
        """As `Study.verbatim_digest`."""
        return None

    @property
    def latest_seconds(self) -> float | None:
        """The time of the last run, where that is not the time of the call."""
        return None
