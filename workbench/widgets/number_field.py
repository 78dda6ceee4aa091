"""An input for a whole number that never stands for another value than the one typed."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets

from workbench.core.errors import require_integer

# Not "1.000" or "1,5", which mean other numbers in other countries.
_PLAIN = re.compile(r"[+-]?(\d{1,40}|\d{1,3}([,_]\d{3}){1,12})")
_SCIENTIFIC = re.compile(r"[+-]?\d{1,20}(\.\d{1,20})?[eE]\+?\d{1,2}")
_POWER = re.compile(r"(\d{1,2}) *\*\* *(\d{1,2})")


def whole_number(typed: Any) -> Any:
    """The int that `typed` spells, as 1000, 1,000, 1e3 or 10**3 do. Anything else is given back as it is."""
    if isinstance(typed, str):
        text = typed.strip()
        if power := _POWER.fullmatch(text):
            return int(power[1]) ** int(power[2])
        if _PLAIN.fullmatch(text) or _SCIENTIFIC.fullmatch(text):
            number = Decimal(text.replace(",", ""))
            return int(number) if number == int(number) else typed
    elif isinstance(typed, np.integer) or (isinstance(typed, float | np.floating) and typed.is_integer()):
        return int(typed)
    return typed


def _shown(value: Any, _widget: object) -> str:
    return f"{value:,}" if type(value) is int else "" if value is None else str(value)


class NumberField(w.Text):
    """`value` is an int, or else what was typed, which is marked in red. `checked` gives the int or raises.

    The browser's own number input reads 1e6 and 1.5 as 1, and a bounded one clips in silence.
    """

    value = traitlets.Any().tag(sync=True, to_json=_shown)

    def __init__(self, name: str, value: int | None, low: int, high: int, tooltip: str = "") -> None:
        """One that starts as None may be left empty."""
        self._name, self._low, self._high, self._is_optional = name, low, high, value is None
        # Sent whole, as the field is left. Keystrokes queue in the browser, and a click on Run would overtake them.
        super().__init__(
            "" if value is None else value,
            placeholder="auto" if value is None else "",
            description=name.replace("_", " "),
            tooltip=f"{tooltip} ({low:,} to {high:,})".lstrip(),
            continuous_update=False,
        )
        self.add_class("wb-number")

    @property
    def _is_left_empty(self) -> bool:
        return self._is_optional and (self.value is None or str(self.value).strip() == "")

    def checked(self) -> int | None:
        if self._is_left_empty:
            return None
        return require_integer(self._name, self.value, self._low, self._high)

    @traitlets.validate("value")
    def _read(self, proposal: Any) -> Any:
        return whole_number(proposal.value)

    @traitlets.observe("value")
    def _mark(self, _change: object) -> None:
        is_legal = type(self.value) is int and self._low <= self.value <= self._high
        (self.remove_class if is_legal or self._is_left_empty else self.add_class)("wb-illegal")
