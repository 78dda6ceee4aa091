"""A page as a notebook card, as notebook output with figures, and as one offline HTML file."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup, escape
from rapidfuzz.distance import Prefix

from workbench.core.credentials import without_secrets
from workbench.core.files import replacing
from workbench.core.phrases import numbered
from workbench.core.privacy import anonymous, scrub, table_without_secrets
from workbench.core.provenance import Provenance
from workbench.views import palette
from workbench.views.page import Block, Page, Plot, Section, StaticBlock, Table, Text

_CODE_SPAN = re.compile(r"`([^`\n]+)`")
_LONG_WORD = re.compile(r"\S{28}")
_SMALL_NUMBER = re.compile(r"\b\d(\.\d+)?e-\d+\b")
_INDENT = re.compile(r" *(\d+  +)?")  # with the line's number, if it has one
_DEEPEST_INDENT = 10
_SHORT_CELL = 16
_SENTENCE_WORDS = 8


def card(page: Page) -> str:
    """The verdict, source and key figures as static HTML. It draws no figure and holds no script."""
    return str(_parts().card(_without_secrets(page)))


def fragment(*blocks: StaticBlock) -> str:
    """Blocks as static HTML."""
    return "".join(str(_parts().block(_without_secrets(block))) for block in blocks)


def write_report(page: Page, path: Path) -> Path:
    return write_pages([page], path, page.title)


def write_pages(pages: Sequence[Page], path: Path, title: str) -> Path:
    """Write every card, and then every page's evidence, to one file that needs no network and names no folder."""
    pages = [_without_folders(dataclasses.replace(page, sections=page.all_sections())) for page in pages]
    blocks = (block for page in pages for section in page.all_sections() for block in section.blocks)
    scripts = figure_scripts() if any(isinstance(block, Plot) for block in blocks) else ""
    template = _environment().get_template("report.html.j2")
    text = template.render(
        title=scrub(title), pages=pages, provenances=list(_provenances(pages)), figure_scripts=scripts
    )
    with replacing(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))
    return path


def figure_element(figure_json: str) -> str:
    """The place of a figure in an HTML file. `figure_scripts`, once at the file's end, draws them all."""
    return str(_parts().figure(figure_json))


def figure_scripts() -> Markup:
    from plotly.offline import get_plotlyjs

    from workbench.views.theme import CONFIG

    return Markup(_parts().figure_scripts(get_plotlyjs(), CONFIG))


def style_sheet(name: str) -> str:
    return _environment().get_template(name).render()


def show(page: Page) -> None:
    """Display the whole page in a notebook, with figures as outputs of their own so that they export."""
    from IPython.display import display

    pieces: list[Any] = [card(page)]
    for section in page.all_sections():
        pieces.append(Markup("<h4>{}</h4>").format(section.title))
        for block in section.blocks:
            if not isinstance(block, Plot):
                pieces.append(fragment(block))
            else:
                pieces += [block.draw(), fragment(Text(block.caption))] if block.caption else [block.draw()]
    for is_html, group in itertools.groupby(pieces, key=lambda piece: isinstance(piece, str)):
        if is_html:
            display({"text/html": "".join(group), "text/plain": page.title}, raw=True)
        else:
            display(*group)


def _provenances(pages: Sequence[Page]) -> Iterator[tuple[Provenance, str]]:
    """Each once, with the results that it is of."""
    every = [page.provenance for page in pages]
    for at, provenance in enumerate(every):
        if provenance not in every[:at]:
            numbers = [number for number, other in enumerate(every, 1) if other == provenance]
            yield provenance, numbered("Result", numbers)


def _without_folders(part: Any) -> Any:
    """A report is passed around, and a path may stand in any key, label or text output."""
    return _cleaned(part, scrub, _table_without_folders)


def _without_secrets(part: Any) -> Any:
    """A notebook keeps what it shows."""
    return _cleaned(part, without_secrets, _table_without_secrets)


def _cleaned(part: Any, clean_text: Callable[[str], str], clean_table: Callable[[Table], Table]) -> Any:
    clean = functools.partial(_cleaned, clean_text=clean_text, clean_table=clean_table)
    if isinstance(part, str):
        return clean_text(part)
    if isinstance(part, list | tuple):
        return type(part)(map(clean, part))
    if isinstance(part, Mapping):
        return {clean(key): clean(value) for key, value in part.items()}
    if isinstance(part, Table):
        return clean_table(part)
    if isinstance(part, Page | Section | Block):
        return dataclasses.replace(part, **{name: clean(value) for name, value in vars(part).items()})
    return part


def _table_without_secrets(table: Table) -> Table:
    given, caption = table.frame.head(table.max_rows), without_secrets(table.caption)
    shown = table_without_secrets(given, [name for pair in table.contrast for name in pair])
    if shown.equals(given):
        return dataclasses.replace(table, caption=caption)
    caption = f"{caption} Tokens and passwords are left out, so values that differ may look alike.".lstrip()
    return dataclasses.replace(table, frame=pl.concat([shown, table.frame.slice(table.max_rows)]), caption=caption)


def _table_without_folders(table: Table) -> Table:
    table = _table_without_secrets(table)
    given, caption = table.frame.head(table.max_rows), scrub(table.caption)
    outputs = [pl.col(name).map_elements(anonymous, pl.String) for pair in table.contrast for name in pair]
    shown = given.with_columns(outputs)
    if not shown.equals(given):
        caption = f"{caption} Folders, host and user names are left out, so values that differ may look alike.".lstrip()
    texts = (column for column in shown if column.dtype in (pl.String, pl.List(pl.String)))
    shown = shown.with_columns(pl.Series(c.name, _without_folders(c.to_list()), c.dtype) for c in texts)
    return dataclasses.replace(table, frame=pl.concat([shown, table.frame.slice(table.max_rows)]), caption=caption)


def _prose(text: str) -> Markup:
    return _numbers_unbroken(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(text))))


def _numbers_unbroken(html: str) -> Markup:
    """A browser would break 6.2e-04 at its hyphen."""
    return Markup(_SMALL_NUMBER.sub(r'<span style="white-space:nowrap">\g<0></span>', str(html)))


def _breakable(cell: str) -> Markup:
    """A kernel's name may be broken before its template's arguments, so that a table keeps to the page."""
    return _numbers_unbroken(escape(cell).replace(Markup("&lt;"), Markup("<wbr>&lt;")))


def _wrapping(cell: str) -> str:
    """A style that lets a long name break anywhere, or it would push the other columns off the page."""
    return ";overflow-wrap:anywhere;min-width:14em" if _LONG_WORD.search(Markup(escape(cell)).striptags()) else ""


def _keeping_together(cell: str) -> str:
    """A style that keeps a count such as "3 of 12", or a shape, on one line."""
    is_short_figure = len(cell) <= _SHORT_CELL and " " in cell and any(map(str.isdigit, cell))
    return ";white-space:nowrap" if is_short_figure else ""


def _ends_in_sentences(table: Table) -> bool:
    """On a phone, such a column would lie out of sight, and leave tall and empty rows in view."""
    if table.frame.width < 3 or table.frame.dtypes[-1] != pl.String or table.contrast:
        return False
    cells = table.frame.to_series(-1).head(table.max_rows).drop_nulls()
    return any(len(cell.split()) >= _SENTENCE_WORDS for cell in cells)


def _hanging(code: str) -> Markup:
    """A line that wraps goes on to the right of where it began, so that it does not pass for a new statement."""
    span = Markup('<span style="display:inline-block;padding-left:{0}ch;text-indent:-{0}ch">{1}</span>')
    lines = []
    for line in code.split("\n"):
        indent = len(line) - len(_INDENT.sub("", line, count=1))
        lines.append(span.format(min(indent, _DEEPEST_INDENT) + 2, line) if line else "")
    return Markup("\n").join(lines)


def _cells(table: Table) -> list[tuple[str, ...]]:
    columns = {column.name: _column_text(column) for column in table.frame.head(table.max_rows)}
    for left, right in table.contrast:
        pairs = list(zip(columns[left], columns[right], strict=True))
        columns[left], columns[right] = [_marked(a, b) for a, b in pairs], [_marked(b, a) for a, b in pairs]
    return list(zip(*columns.values(), strict=True))


def _marked(text: str, other: str) -> str:
    shared = Prefix.similarity(text, other)
    if shared == len(text):
        return text
    return Markup('{}<b style="color:{}">{}</b>').format(text[:shared], palette.ORANGE, text[shared:])


def _column_text(column: pl.Series) -> list[str]:
    # NumPy prints the shortest decimal that reads back as the same float32; Python would widen it first.
    values = column.to_numpy() if column.dtype.is_float() else column.to_list()
    return ["" if null else _cell_text(value) for value, null in zip(values, column.is_null(), strict=True)]


def _cell_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(_cell_text(item) for item in value)
    return f"{value:,}" if isinstance(value, int) else str(value)


def _parts() -> Any:
    return _environment().get_template("parts.html.j2").module


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("workbench.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["palette"] = palette
    environment.filters |= {
        "breakable": _breakable,
        "cells": _cells,
        "ends_in_sentences": _ends_in_sentences,
        "hanging": _hanging,
        "keeping_together": _keeping_together,
        "kind": lambda block: type(block).__name__,
        "numeric": lambda dtype: dtype.is_numeric(),
        "prose": _prose,
        "wrapping": _wrapping,
    }
    return environment
