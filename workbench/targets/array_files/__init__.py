"""Files of arrays, checkpoints and tables, known by their content. Each format is read by its own library."""

from workbench.targets.array_files.reading import Tensors, TensorsInFile, kind_of, read_arrays

__all__ = ["Tensors", "TensorsInFile", "kind_of", "read_arrays"]
