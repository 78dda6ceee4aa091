"""Files of arrays, checkpoints and tables, known by their content. No code from a file is run."""

from workbench.targets.array_files.checkpoint import Checkpoint, read_checkpoint
from workbench.targets.array_files.entries import Entry, quoted
from workbench.targets.array_files.raw import is_binary, read_raw
from workbench.targets.array_files.reading import Tensors, TensorsInFile, kind_of, read_arrays
from workbench.targets.array_files.roles import Role
from workbench.targets.array_files.settings_files import settings_in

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
