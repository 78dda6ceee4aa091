"""Views of a `Study`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from plotly.graph_objects import Figure

from workbench.core.errors import WorkbenchError
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.leaf import element_name
from workbench.measure.study import Study
from workbench.measure.wording import environment_changes, percent
from workbench.views import leaves, order_charts, run_charts, spread_charts
from workbench.views.chart import Chart, draw
from workbench.views.diff import examples, first_elements, plot_bits, plot_positions
from workbench.views.page import Block, Bullets, Code, Page, Plot, Section, Table, Text, Tone

__all__ = ["page", "plot_bits", "plot_error", "plot_order", "plot_positions", "plot_runs", "plot_ulp"]

_PLOTTED_LEAVES = 3
_LISTED_ROWS = 12


def page(study: Study, leads: Sequence[str] = ()) -> Page:
    """The figures are of the arrays at the paths `leads`, and then of those that changed most."""
    return Page(
        title=study.title,
        verdict=study.summary,
        tone=_tone(study),
        provenance=study.provenance,
        facts=_facts(study),
        notes=study.notes,
        sections=lambda: _sections(study, leads),
    )


def plot_ulp(study: Study, output: str | None = None) -> Figure:
    leaf = leaves.choose(study.outputs, output)
    charts = ulp_chart(study, leaf), spread_charts.absolute(leaf)
    return draw(study.provenance, *charts[: 2 if leaf.spread.changed else 1])


def plot_runs(study: Study) -> Figure:
    return draw(study.provenance, run_charts.distinct(study), run_charts.times(study))


def plot_error(study: Study, output: str | None = None) -> Figure:
    if output is None:
        output = max(study.accuracy, key=lambda accuracy: accuracy.max_ulp).path
    leaf = leaves.choose(study.outputs, output)
    if not (charts := error_charts(study, leaf)):
        raise WorkbenchError(f"{leaf.name} is text, which has no error. Choose a numeric output.")
    return draw(study.provenance, *charts)


def plot_order(study: Study) -> Figure:
    assert study.order is not None
    return order_charts.plot(study.order, study.provenance)


def ulp_chart(study: Study, leaf: LeafStatistics) -> Chart:
    """Elements by their spread; for a single value, runs by their distance from the first."""
    # The table holds a run's largest distance over all leaves, so it serves only if no other leaf changed.
    alone = all(other is leaf or not other.spread.changed for other in study.outputs)
    if leaf.size == 1 and alone and not leaf.reshaped:
        return spread_charts.ulp_by_run(leaf, study.table.filter(pl.col("nan_mismatches") == 0)["max_ulp"])
    return spread_charts.ulp_by_element(leaf)


def error_charts(study: Study, leaf: LeafStatistics) -> list[Chart]:
    """Empty where this leaf has no reference."""
    charts = spread_charts.error_ulps, spread_charts.error_sizes
    return [chart(leaf, found) for found in study.accuracy if found.path == leaf.path for chart in charts]


def _tone(study: Study) -> Tone:
    if not study.reproducible:
        return "caution" if study.inconclusive else "differs"
    return "same" if study.runs > 1 else "neutral"


def _facts(study: Study) -> dict[str, str]:
    facts = {}
    if study.distinct == 1:
        facts["digest"] = study.digest
    elif first := _first_difference(study):
        facts["first change"] = first
    if study.distinct > 1 and sum(leaf.size for leaf in study.outputs) > 1 and study._has_elements_to_count:
        facts["elements changed"] = percent(study.varying_fraction)
    facts |= leaves.facts(study.outputs, "spread")
    if study.accuracy:
        facts["absolute error"] = f"{max(leaf.max_absolute for leaf in study.accuracy):.3g}"
    if study.source != "simulated":
        facts["median time"] = run_charts.duration(median_seconds(study))
    return facts


def median_seconds(study: Study) -> float:
    return float(np.median(study.table["seconds"].to_numpy()))


def _first_difference(study: Study) -> str:
    row = study.table.filter(pl.col("result") != 0).row(0, named=True)
    shapes = {leaf.path: leaf.shape for leaf in study.outputs}
    if row["first_path"] is None or not (row["first_path"] or shapes[""]):
        return f"run {row['run']:,}"
    return f"run {row['run']:,}, {element_name(row['first_path'], shapes[row['first_path']], row['first_index'])}"


def _sections(study: Study, leads: Sequence[str]) -> Iterator[Section]:
    changed = [leaf for leaf in leaves.most_changed_first(study.outputs, leads) if leaf.spread.changed]
    plotted = [leaf for leaf in changed if leaf.format.kind != "text"][:_PLOTTED_LEAVES]
    if study.workers:
        yield Section("Workers", _workers(study))
    if study.distinct > 1:
        yield Section("Bitwise differences", [*_bit_plots(study, plotted), _two_runs(study, leads)])
    if plotted:
        caption = "Spread is an element's maximum minus its minimum, over all runs."
        yield Section("Spread", [Plot(partial(plot_ulp, study, leaf.path), caption) for leaf in plotted])
    if study.accuracy:
        caption = "Error is distance from the right answer; spread is distance between runs."
        yield Section("Error against the reference", [Plot(partial(plot_error, study), caption)])
    if study.order is not None:
        yield Section("Order of arrival", [Plot(partial(plot_order, study))])
    yield Section("Runs", [Plot(partial(plot_runs, study)), _results(study)])
    yield Section("Outputs", [leaves.table(study.outputs, leads)])
    yield Section("To repeat this", [Code(study.code), *_parameters(study)])


def _workers(study: Study) -> list[Block]:
    names = {"gpu_id": "GPU", "unlike_run_0": "runs unlike run 0", "digest": "commonest digest"}
    frame = study.worker_table.sort("unlike_run_0", descending=True, maintain_order=True)
    frame = frame if frame["gpu_id"].count() else frame.drop("gpu_id")
    caption = "A worker with more than one distinct result varies by itself."
    blocks: list[Block] = [Table(frame.rename(names, strict=False), caption, monospace=["GPU", names["digest"]])]
    first, *others = study.workers
    changes = [
        f"Worker {worker.number} against worker {first.number}: {change}."
        for worker in others
        if (change := environment_changes(first.provenance, worker.provenance))
    ]
    return [*blocks, Bullets(changes)] if changes else blocks


def _bit_plots(study: Study, plotted: list[LeafStatistics]) -> Iterator[Plot]:
    for leaf in plotted:
        yield Plot(partial(plot_bits, study, leaf.path), "Each run against run 0, over all elements.")
        if leaf.size > 1:
            yield Plot(partial(plot_positions, study, leaf.path))


def _two_runs(study: Study, leads: Sequence[str]) -> Block:
    try:
        diff = study.diff()
    except WorkbenchError as error:
        return Text(str(error))
    if leads and leads[0] in diff.table["path"]:
        return examples(diff, leads[0], _LISTED_ROWS)
    return first_elements(diff, _LISTED_ROWS)


def _results(study: Study) -> Table:
    groups = study.table.group_by("digest", maintain_order=True).agg(
        pl.len().alias("runs"),
        pl.col("run").first().alias("first in run"),
        pl.col("differing").first().alias("elements unlike run 0"),
        pl.col("max_ulp").first().alias("max ULP from run 0"),
        pl.col("structure_change").first().alias("change of structure"),
    )
    frame = groups.sort("runs", descending=True, maintain_order=True)
    frame = frame if study.structure_changes else frame.drop("change of structure")
    return Table(frame, "Distinct results, commonest first.", _LISTED_ROWS, monospace=["digest"])


def _parameters(study: Study) -> list[Table]:
    rows = [(name, str(value)) for name, value in study.parameters.items()]
    return [Table(pl.DataFrame(rows, ["parameter", "value"], orient="row"))] if rows else []
