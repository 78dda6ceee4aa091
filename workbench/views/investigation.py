"""Several results in one report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, ValuesView
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path
from workbench.core.result import Result
from workbench.views.page import Page, page_of
from workbench.views.report import write_pages


def report(results: Iterable[Result] | Mapping[str, Result], path: PathLike, *, title: str | None = None) -> Path:
    """Write several results as one HTML file that needs no network: every verdict first, then the evidence.

    Results that name a cause or a place lead, and the others follow in the order given.
    The keys of a dict, such as "before" and "after", stand before the results' own titles.

    Examples
    --------
    >>> before, after = repeat(np.random.random, runs=5), repeat(np.ones, (3,), runs=5)
    >>> report({"before": before, "after": after}, "fix.html", title="Why the loss drifts").name
    'fix.html'
    """
    if title is not None and not isinstance(title, str):
        raise WorkbenchError(f"title={brief(title)} is not allowed: give a str.")
    if isinstance(results, Mapping):
        named = zip(results, map(page_of, _checked(results.values())), strict=True)
        pages = [replace(page, title=f"{name}: {page.title}") for name, page in named]
    else:
        pages = [page_of(result) for result in dict.fromkeys(_checked(results))]
    return write_investigation(pages, path, title)


def write_investigation(pages: Iterable[Page], path: PathLike, title: str | None = None) -> Path:
    target = as_path(path)
    if target.suffix.lower() in (".wb", ".ipynb", ".py"):
        raise WorkbenchError(f"A report is HTML, and must not take the place of {target}: name an .html file.")
    ordered = sorted(pages, key=lambda page: not page.explains)
    return write_pages(ordered, target, title or ordered[0].title)


def _checked(results: Any) -> list[Result]:
    # Not any iterable: a str or an array would be taken apart, and the error would name a piece of it.
    is_several = isinstance(results, list | tuple | set | Iterator | ValuesView)
    given = list(results) if is_several else [results]
    if not given:
        raise WorkbenchError("There is no result to report. Give at least one, as in report([study], path).")
    for result in given:
        if not isinstance(result, Result):
            raise WorkbenchError(
                f"{brief(result)} is not a result. Give a list of what repeat, diagnose and the other functions "
                "return; open a saved one with load."
            )
    return given
