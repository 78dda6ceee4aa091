"""Views of a `Diff`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl
from plotly.graph_objects import Figure
from rapidfuzz.distance import Prefix

from workbench.core.folds.statistics import LeafStatistics
from workbench.core.phrases import listed
from workbench.measure.comparing.diff import Diff, FileFinding, has_distances
from workbench.measure.comparing.gaps import QUICK_ELEMENTS
from workbench.measure.study import Study
from workbench.views import bit_charts, leaves, spread_charts
from workbench.views.chart import Chart, draw
from workbench.views.page import Page, Plot, Section, StaticBlock, Table, Text, Tone, page_of
from workbench.views.sides import short_pair

_CARD_ELEMENTS = 8
_LISTED = 1000
_SHOWN_LOGS = 3
_LONGEST_NAME, _LONGEST_VALUE = 72, 28


def page(diff: Diff, lead: str | None = None) -> Page:
    """The figures and examples are of the array at the path `lead`: by default, the one ranked first."""
    changes, table = diff.structure_changes, diff.table
    if lead is None and table.height:
        lead = table["path"][0]
    has_ranking = table.height > 1
    highlights: list[StaticBlock] = []
    if diff.comparisons:
        highlights.append(
            _files(
                diff.comparisons, _LISTED, f"Each against {diff.labels[0]}. The details below are of {diff.labels[1]}."
            )
        )
    if unequal := [file for file in diff.files if file.verdict != "equal"]:
        highlights.append(_files(unequal, _CARD_ELEMENTS, "The files that are not equal."))
    if has_ranking:
        highlights.append(_ranking(diff, table, _CARD_ELEMENTS))
    if lead is not None:
        highlights.append(examples(diff, lead, 3 if has_ranking else _CARD_ELEMENTS))
    if diff.settings:
        highlights.append(_settings(diff, _card_settings(diff)))
    return Page(
        title=" against ".join(diff.labels),
        verdict=diff.summary,
        tone=_tone(diff),
        provenance=diff.provenance,
        facts=leaves.facts(diff.outputs, "difference") if diff.outputs and not has_ranking else {},
        notes=[*_notes(diff), *(f"{change}." for change in changes[:_CARD_ELEMENTS] if len(changes) > 1 or diff.files)],
        highlights=highlights,
        sections=lambda: _sections(diff, table, lead),
    )


def _tone(diff: Diff) -> Tone:
    if verdicts := {file.verdict for file in diff.comparisons}:
        return "differs" if "different" in verdicts else "caution" if "inconclusive" in verdicts else "same"
    return "same" if diff.equal else "caution" if diff.inconclusive else "differs"


def _notes(diff: Diff) -> Iterator[str]:
    yield from diff.notes
    if diff.ignored:
        yield f"Ignored: {listed(diff.ignored)}."
    remarks = [file for file in diff.files if file.read_as == "bytes" and file.verdict == "equal" and file.detail]
    for file in remarks[:_CARD_ELEMENTS]:
        yield f"{file.name} has equal bytes. {file.detail}"
    if diff.doubtful and diff.inconclusive:
        yield "Give such a key to `--ignore` if it is no result, or to `--compare` if it is one."


def plot_bits(result: Diff | Study, output: str | None = None) -> Figure:
    return draw(result.provenance, bit_charts.flips(chosen_leaf(result, output)))


def plot_positions(result: Diff | Study, output: str | None = None) -> Figure:
    return draw(result.provenance, positions_chart(result, chosen_leaf(result, output)))


def plot_ulp(diff: Diff, output: str | None = None) -> Figure:
    leaf = chosen_leaf(diff, output)
    charts = spread_charts.ulp_by_element(leaf, "difference"), spread_charts.absolute(leaf, "difference")
    return draw(diff.provenance, *charts[: 2 if has_distances(leaf) else 1])


def chosen_leaf(result: Diff | Study, output: str | None) -> LeafStatistics:
    """For None, the array that the result's own table has first."""
    if output is None and isinstance(result, Diff) and result.differing:
        output = result.table["path"][0]
    return leaves.choose(result.outputs, output)


def positions_chart(result: Diff | Study, leaf: LeafStatistics) -> Chart:
    """A diff of recordings covers only their kept excerpts; a study's statistics cover the whole output."""
    held = result.a if isinstance(result, Diff) and result.is_excerpt else []
    return bit_charts.positions(leaf, next((part for part in held if part.path == leaf.path and part.is_excerpt), None))


def first_elements(diff: Diff, count: int, name: str = "output") -> Table:
    scope = " in the kept excerpt" if diff.is_excerpt else ""
    caption = f"The first {count} of {diff.differing:,} differing elements{scope}." if diff.differing > count else ""
    named = pl.col("element").str.replace("^output", name.replace("$", "$$"))
    return side_by_side(diff, diff.elements(0, count).with_columns(named), caption)


def examples(diff: Diff, path: str, count: int) -> Table:
    """Every differing element if they are few, and otherwise the worst of the array at `path`."""
    leaf, kept = next((leaf, a) for leaf, a in zip(diff.outputs, diff.a, strict=True) if leaf.path == path)
    is_slow = diff.gaps is None and kept.size > QUICK_ELEMENTS  # it may have to be read from a GPU
    if diff.differing <= count and not kept.is_excerpt:
        return first_elements(diff, count)
    if is_slow:
        only = replace(diff, a=[kept], b=[b for b in diff.b if b.path == path], differing=leaf.spread.changed)
        return first_elements(only, count)
    rows = diff._widest_elements(path, count)
    where = f" in {short_name(diff, leaf.name)}" if path else ""
    if kept.is_excerpt and path not in diff.cut_tensors:
        where += " in the kept excerpt"
    worst = "The worst" if rows.height == 1 else f"The {rows.height} worst"
    caption = f"{worst} of {leaf.spread.changed:,} differing elements{where}, by absolute difference."
    if rows.height == leaf.spread.changed:
        caption = f"{'The only difference' if rows.height == 1 else 'All differences'}{where}."
    return side_by_side(diff, rows, caption)


def side_by_side(diff: Diff, elements: pl.DataFrame, caption: str = "") -> Table:
    """Rows of `diff.elements`, with the digits that differ marked."""
    a, b = _side_names(diff)
    names = {"element": "element", "a": a, "b": b, "a_hex": f"{a}, hex", "b_hex": f"{b}, hex"}
    elements = elements.with_columns(
        pl.Series("element", [short_name(diff, name) for name in elements["element"]], pl.String)
    )
    frame = elements.select(*names, "ulp", leaves.rounded(elements["absolute"])).rename(names | {"ulp": "ULP"})
    pairs = [(a, b), (names["a_hex"], names["b_hex"])]
    if elements.height and not elements["a_hex"].count():  # text has neither bits nor distances to show
        frame, pairs = frame.select("element", a, b), pairs[:1]
    return Table(frame, caption, max_rows=frame.height, monospace=list(names.values()), contrast=pairs)


def _side_names(diff: Diff) -> tuple[str, str]:
    """As headings, which must differ from each other and from the other columns'."""
    a, b = short_pair(*diff.labels)
    a, b = (f"{label} " if label in ("element", "setting", "ULP", "absolute") else label for label in (a, b))
    return a, b if b != a else f"{b} again"


def _card_settings(diff: Diff) -> int:
    return 3 if diff.differing else _CARD_ELEMENTS


def short_name(diff: Diff, path: str) -> str:
    """In a folder, the file and the dotted key, as `--ignore` takes them."""
    if diff.files and (found := re.fullmatch(r"output\['([^']*)'\](.*)", path)):
        key = re.sub(r"""\[(['"])(.*?)\1\]|\[(\d+)\](?=\[['"])""", r".\2\3", found[2]).removeprefix(".")
        path = f"{found[1]}: {key}" if key else found[1]
    return _short(path)


def _short(name: str) -> str:
    """A long one loses Lightning's options in a key, and then the upper folders of its file."""
    if len(name) > _LONGEST_NAME:
        name = re.sub(r"\{'.*?\}", "{…}", name)
    if len(name) > _LONGEST_NAME:
        name = re.sub(r"^(output\[')?[^':]+/(?=[^/':]+/[^/':]+[':])", r"\1…", name)
    return name


def _where_they_differ(a: str | None, b: str | None) -> list[str | None]:
    """Long values are cut to the stretch around their first difference."""
    values = [a, b]
    if all(len(value or "") <= _LONGEST_VALUE for value in values):
        return values
    start = max(Prefix.similarity(a or "", b or "") - _LONGEST_VALUE // 2, 0)
    end = start + _LONGEST_VALUE
    return [value and f"{'…' if start else ''}{value[start:end]}{'…' if end < len(value) else ''}" for value in values]


def _settings(diff: Diff, rows: int) -> Table:
    a, b = _side_names(diff)
    cells = [
        (_short(change.key).replace(":", ": ", 1), *_where_they_differ(change.a, change.b)) for change in diff.settings
    ]
    frame = pl.DataFrame(cells, dict.fromkeys(("setting", a, b), pl.String), orient="row").fill_null("(absent)")
    caption = "Settings, paths, dates, timings and generator states that differ. They do not count."
    return Table(frame, caption, rows, monospace=frame.columns)


def _files(files: list[FileFinding], rows: int, caption: str = "") -> Table:
    cells = [(file.name, file.read_as or "", file.verdict, file.detail) for file in files]
    frame = pl.DataFrame(cells, dict.fromkeys(("file", "read as", "verdict", "detail"), pl.String), orient="row")
    return Table(frame if any(file.read_as for file in files) else frame.drop("read as"), caption, rows, ["file"])


def _sections(diff: Diff, table: pl.DataFrame, lead: str | None) -> Iterator[Section]:
    for name, drift in list(diff.logs.items())[-_SHOWN_LOGS:]:
        log_page = page_of(drift)
        plots = [block for section in log_page.all_sections() for block in section.blocks if isinstance(block, Plot)]
        yield Section(name, [Text(log_page.verdict), *log_page.highlights, *plots[:1]])
    if others := list(diff.logs)[:-_SHOWN_LOGS]:
        yield Section("Other logs", [Text(f"Not plotted: {listed(others)}. Compare two of them alone for a plot.")])
    if lead is not None:
        leaf = chosen_leaf(diff, lead)
        positions = [plot_positions] if leaf.size > 1 else []
        distances = [plot_ulp] if has_distances(leaf) else []
        plots = [Plot(partial(plot, diff, lead)) for plot in (plot_bits, *positions, *distances)]
        yield Section("Bitwise differences", plots)
    if diff.structure_changes:
        yield Section(
            "Differences in structure", [Table(pl.DataFrame({"finding": diff.structure_changes}), "", _LISTED)]
        )
    if len(diff.settings) > _card_settings(diff):
        yield Section("Settings", [_settings(diff, _LISTED)])
    if diff.files:
        yield Section("Files", [_files(diff.files, _LISTED)])
    if table.height > _CARD_ELEMENTS:
        yield Section("Ranking", [_ranking(diff, table, _LISTED)])
    elif diff.outputs:
        yield Section("Outputs", [leaves.table(diff.outputs, table["path"].to_list())])


def _ranking(diff: Diff, table: pl.DataFrame, rows: int) -> Table:
    relative = pl.when(pl.col("nan_mismatches") > 0).then(math.nan).otherwise("relative_to_largest")
    frame = table.select(
        pl.Series("output", [short_name(diff, f"output{path}") for path in table["path"]], pl.String),
        leaves.rounded(table.select(relative.alias("relative gap")).to_series()),
        pl.Series("changed", [f"{row['differing']:,} of {row['elements']:,}" for row in table.iter_rows(named=True)]),
        *([pl.col("nan_mismatches").alias("NaN mismatches")] if diff.nan_mismatches else []),
        pl.col("max_ulp").alias("max ULP"),
        leaves.rounded(table["max_absolute"].alias("max absolute")),
    )
    caption = "Ranked by the widest gap, relative to the largest value in that array."
    if diff.nan_mismatches:
        caption += " NaN mismatches come first, and are left out of the distances."
    return Table(frame, caption, rows, ["output"])
