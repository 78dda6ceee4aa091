"""Which CuPy calls vary, from what size, by how much, and what the switch costs. See docs/atlas.md."""

from workbench.catalogue.atlas.atlas import Atlas
from workbench.catalogue.atlas.entries import names
from workbench.catalogue.atlas.recording import record, recorded
from workbench.catalogue.atlas.survey import run

__all__ = ["Atlas", "names", "record", "recorded", "run"]
