"""Does a row's result depend on the batch around it, or on where that lies in memory?"""

from workbench.batching.batch import BatchAxis
from workbench.batching.result import Invariance
from workbench.batching.verb import invariance

__all__ = ["BatchAxis", "Invariance", "invariance"]
