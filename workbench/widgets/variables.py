"""Gives a name in the notebook to what has none, so that a shown line of code can be pasted."""

from __future__ import annotations

import re
from typing import Any

from IPython import get_ipython

import workbench
from workbench.core.phrases import listed
from workbench.execution.targets.expressions import expression, find_expression, unused_name


class NotebookVariables:
    def __init__(self) -> None:
        self._made: dict[str, Any] = {}

    def name(self, value: Any, stem: str) -> str:
        """Code for `value`: the user's own names where it has them, or else a new variable such as `args_1`."""
        if (shell := get_ipython()) is not None and find_expression(value) is None:
            name = unused_name(stem)
            self._made[name] = value
            shell.push({name: value})
        return expression(value, stem)

    def explained(self, code: str) -> str:
        """With the import that the notebook lacks, and a word on our variables."""
        if (shell := get_ipython()) is None or not code:
            return code
        if used := [name for name in self._made if re.search(rf"\b{name}\b", code)]:
            code += f"  # the widget has defined {listed(used)}"
        return code if shell.user_ns.get("wb") is workbench else f"import workbench as wb\n{code}"

    def drop(self) -> None:
        """They may hold large arrays."""
        if (shell := get_ipython()) is not None:
            shell.drop_by_id(self._made)
        self._made = {}
