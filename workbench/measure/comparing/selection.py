"""The keys and files that the user wants left out of a comparison, or compared though they look like settings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from workbench.core.errors import WorkbenchError, brief
from workbench.formats.checkpoints import Role


class Selection:
    def __init__(self, ignore: str | Sequence[str] = (), compare: str | Sequence[str] = ()) -> None:
        self.ignore, self.compare = _patterns("ignore", ignore), _patterns("compare", compare)
        self._used: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.ignore or self.compare)

    def role(self, key: str, path: str, roles: set[Role]) -> Role | None:
        """None for a key to leave out. What is a result on either side is one."""
        is_ignored, is_wanted = (
            self.matching(each, [key, path, f"output{path}"]) for each in (self.ignore, self.compare)
        )
        if is_wanted:
            return Role.RESULT
        return (
            None if is_ignored else next(role for role in (Role.RESULT, Role.DOUBTFUL, Role.SETTING) if role in roles)
        )

    def matching(self, patterns: dict[str, re.Pattern[str]], names: Sequence[str]) -> list[str]:
        matched = [pattern for pattern, regex in patterns.items() if any(map(regex.search, names))]
        self._used.update(matched)
        return matched

    def unused(self) -> list[str]:
        return [pattern for pattern in self.ignore | self.compare if pattern not in self._used]


def _patterns(option: str, given: str | Sequence[str]) -> dict[str, re.Pattern[str]]:
    """A pattern matches whole parts of a key, so "optimizer" takes all below it, and "loss" leaves "best_loss"."""
    patterns = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    compiled = {}
    for pattern in patterns:
        if not isinstance(pattern, str) or not pattern:
            raise WorkbenchError(f"{option}={brief(given)} is not allowed: give a key, or a list of keys.")
        body = ".*".join(map(re.escape, re.split(r"\*+", pattern)))
        compiled[pattern] = re.compile(rf"(?:^|[./:@]){body}(?:$|[./:@\[])", re.IGNORECASE)
    return compiled
