"""The parts of a field whose name is known: a cell of a table, or a value in JSON."""

from __future__ import annotations

import re

from workbench.formats.logs import columns, lines
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Part, Value, Words
from workbench.formats.logs.shapes import CLOCK, DATE, MARK, NUMBER

_QUANTITY = re.compile(rf"({NUMBER}(?:[,.:]?{NUMBER})*)( ?[^\W\d_]{{0,7}}%?(?:/\w+)?)")
_CLOCK = re.compile(rf"{CLOCK}(?:,{NUMBER})?")
_DATE = re.compile(DATE)


def parts_of(name: str, text: str, role: Role | None = None) -> list[Part]:
    role = columns.role_of(name) if role is None else role
    if not text:
        return []
    if quantity := _QUANTITY.fullmatch(text):
        number, unit = quantity.groups()
        if not unit:
            return [Value(number, name, role)]
        if columns.UNIT.fullmatch(unit):
            with_unit = f"{name} ({unit.strip()})"
            return [Value(number, with_unit, max(role, columns.role_of(with_unit)), unit)]
        return [Value(text, name, role)]
    if _CLOCK.fullmatch(text):
        return [Value(text, name, Role.ASIDE if columns.may_be_a_date(name) else Role.LIKELY_CLOCK)]
    if _DATE.fullmatch(text):
        return [Value(text, name, Role.ASIDE if columns.may_be_a_date(name) else Role.DOUBTFUL)]
    if columns.names_an_identity(name) or (role is Role.ASIDE and MARK.search(text)):
        return [Value(text, name, Role.ASIDE)]
    if ("/" in text or name.endswith(("dir", "directory", "folder"))) and (folders := _folders(name, text)):
        rest = text[len(folders) :]
        return [Value(folders, columns.PATH, Role.ASIDE), *parts_of(name, rest)]
    parts = lines.parts_of(text)
    if all(part.role is Role.RESULT for part in parts if isinstance(part, Value)) and text.count(" ") < 3:
        return [Value(text, name, Role.RESULT)]
    return [Value(part.text, name, Role.RESULT) if isinstance(part, Words) else part for part in parts]


def _folders(name: str, text: str) -> str:
    """What a setting for where things are saved says about the place."""
    probe = f"saved {name.rpartition('/')[2]}="
    found = [part for part in lines.parts_of(probe + text) if isinstance(part, Value) and part.name == columns.PATH]
    return found[0].text if found and text.startswith(found[0].text) else ""
