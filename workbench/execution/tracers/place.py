"""Where something happens: a line, an operation or a kernel."""

from __future__ import annotations

import linecache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from workbench.core.usercode import UserCode


class Place(NamedTuple):
    file: str | None = None
    line: int | None = None
    function: str | None = None
    text: str = ""
    callers: tuple[str, ...] = ()
    iterations: tuple[int, ...] = ()
    operation: str | None = None
    module: str | None = None
    phase: str | None = None
    kernel: str | None = None
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    library_line: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def branch(self) -> tuple[object, ...]:
        """What is the same in two runs that have taken the same way."""
        return self.file, self.line, self.operation, self.kernel, self.grid, self.block

    def shown(self, user: UserCode) -> Place:
        """Give it with its source line, and with its file named as results name it."""
        if self.file is None:
            return self
        return self._replace(file=user.shown_path(self.file), text=linecache.getline(self.file, self.line or 0).strip())
