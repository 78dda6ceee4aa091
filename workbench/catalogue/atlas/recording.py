"""The atlas that ships in `data/atlas/`."""

from __future__ import annotations

from pathlib import Path

from workbench.catalogue.atlas.atlas import Atlas
from workbench.catalogue.atlas.survey import run
from workbench.core.installation import bundled
from workbench.measure.loading import load


def recorded() -> Atlas:
    """The whole atlas as an H100 measured it. This needs no GPU.

    Examples
    --------
    >>> recorded().table.filter(call="cumsum(x)")["verdict"].item()
    'fixed'
    """
    return load(bundled("data") / "atlas" / "atlas.wb")


def record(folder: Path) -> None:
    """Measure the whole atlas, and write it into `folder` as a result, a table and a report."""
    atlas = run()
    if atlas.stopped:
        raise KeyboardInterrupt
    folder.mkdir(parents=True, exist_ok=True)
    export(load(atlas.save(folder / "atlas.wb")), folder)


def export(atlas: Atlas, folder: Path) -> None:
    atlas.measurements.write_csv(folder / "atlas.csv", float_scientific=True, float_precision=2)
    atlas.to_html(folder / "atlas.html")
