"""Views of a `Sweep`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from plotly.graph_objects import Figure

from workbench.measure.study import Study
from workbench.measure.sweep import Sweep, describe
from workbench.views import bar_table, palette
from workbench.views.bar_table import BarColumn
from workbench.views.page import Code, Page, Plot, Section, Table, Tone
from workbench.views.run_charts import duration
from workbench.views.study import plot_bits, plot_ulp

_CARD_ROWS = 12


def page(sweep: Sweep) -> Page:
    return Page(
        title=sweep.title,
        verdict=sweep.summary,
        tone=_tone(sweep),
        provenance=sweep.provenance,
        notes=list(dict.fromkeys(note for study in sweep.studies for note in study.notes)),
        highlights=[settings_table(sweep, _CARD_ROWS)],
        sections=lambda: _sections(sweep),
    )


def plot(sweep: Sweep) -> Figure:
    studies, labels = sweep.studies, setting_labels(sweep)
    colours = [palette.TONES[_setting_tone(study, studies[0])] for study in studies]
    seconds = [_median_seconds(study) for study in studies]
    time = "ms a run<br>of the model" if sweep.source == "simulated" else "ms a run<br>(median)"
    distinct, spread = [study.distinct for study in studies], [study.max_ulp for study in studies]
    return bar_table.plot(
        sweep.provenance,
        f"{sweep.title} at each setting",
        labels,
        BarColumn("distinct<br>results", distinct, colours),
        BarColumn("ULP spread<br>between runs", spread),
        BarColumn("ULP from the<br>first setting", sweep.ulp_from_first, palette.PURPLE),
        BarColumn(time, [1e3 * each for each in seconds], palette.GREY),
    )


def setting_labels(sweep: Sweep) -> list[str]:
    """One for each setting that ran, leaving out what all of them share."""
    first = sweep.settings[0]
    names = [name for name in first if any(row[name] != first[name] for row in sweep.settings)] or list(first)
    return [describe({name: row[name] for name in names}) for row in sweep.settings[: len(sweep.studies)]]


def settings_table(sweep: Sweep, max_rows: int) -> Table:
    studies = sweep.studies
    time = "time of the model" if sweep.source == "simulated" else "median time"
    errors = [max((leaf.max_ulp for leaf in study.accuracy), default=None) for study in studies]
    frame = pl.DataFrame(
        [
            pl.Series("setting", setting_labels(sweep)),
            pl.Series("runs", [study.runs for study in studies]),
            pl.Series("distinct", [study.distinct for study in studies]),
            pl.Series("spread, ULP", [study.max_ulp for study in studies], pl.UInt64),
            pl.Series("from the first, ULP", sweep.ulp_from_first, pl.UInt64),
            *([pl.Series("error, ULP", errors, pl.UInt64)] if any(study.accuracy for study in studies) else []),
            pl.Series("digest of run 0", [study.digest for study in studies]),
            pl.Series(time, [duration(_median_seconds(study)) for study in studies]),
        ]
    )
    return Table(frame, max_rows=max_rows, monospace=["digest of run 0"])


def _tone(sweep: Sweep) -> Tone:
    if not sweep.reproducible:
        return "caution" if sweep._inconclusive else "differs"
    return "same" if sweep.invariant else "caution"


def _setting_tone(study: Study, first: Study) -> Tone:
    if not study.reproducible:
        return "caution" if study.inconclusive else "differs"
    return "same" if study.digest == first.digest else "caution"


def _median_seconds(study: Study) -> float:
    return float(np.median(study.table["seconds"].to_numpy()))


def _sections(sweep: Sweep) -> Iterator[Section]:
    caption = (
        "In the first chart, red varies from run to run, amber is inconclusive or unlike the first setting, "
        "and green matches it."
    )
    whole_table = [settings_table(sweep, 500)] if len(sweep.studies) > _CARD_ROWS else []
    yield Section("Settings", [Plot(partial(plot, sweep), caption), *whole_table])
    widest, label = max(zip(sweep.studies, setting_labels(sweep), strict=True), key=lambda row: row[0].max_ulp)
    if widest.max_ulp:
        plots = [Plot(partial(plot_bits, widest)), Plot(partial(plot_ulp, widest))]
        yield Section(f"The widest spread: {label}", plots)
    yield Section("To repeat this", [Code(sweep.code)])
