"""Files of arrays, checkpoints and tables, known by their content. No code from a file is run."""

from workbench.targets.array_files.checkpoint import Checkpoint, read_checkpoint
from workbench.targets.array_files.reading import Tensors, TensorsInFile, kind_of, read_arrays

__all__ = ["Checkpoint", "Tensors", "TensorsInFile", "kind_of", "read_arrays", "read_checkpoint"]
