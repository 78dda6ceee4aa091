"""Files of arrays, checkpoints and tables, known by their content. No code from a file is run."""

from workbench.formats.checkpoints.checkpoint import Checkpoint, read_checkpoint
from workbench.formats.checkpoints.entries import Entry, quoted
from workbench.formats.checkpoints.raw import is_binary, read_raw
from workbench.formats.checkpoints.reading import Tensors, TensorsInFile, kind_of, read_arrays
from workbench.formats.checkpoints.roles import Role
from workbench.formats.checkpoints.settings_files import settings_in

__all__ = [
    "Checkpoint",
    "Entry",
    "Role",
    "Tensors",
    "TensorsInFile",
    "is_binary",
    "kind_of",
    "quoted",
    "read_arrays",
    "read_checkpoint",
    "read_raw",
    "settings_in",
]
