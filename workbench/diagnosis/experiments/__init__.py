"""The experiments, in the order in which they are made. To add one, write its file and list it here."""

from workbench.diagnosis.causes import Cause
from workbench.diagnosis.evidence import Experiment, ProcessExperiment
from workbench.diagnosis.experiments import (
    carryover,
    clock,
    fills,
    generators,
    guards,
    layout,
    processes,
    residue,
    sanitizer,
    streams,
    threads,
)

EXPERIMENTS = (
    Experiment("hold the clock", clock.run, 0.5),
    Experiment("guard bands", guards.run, crash_means=Cause.OUT_OF_BOUNDS),
    Experiment("fill fresh allocations", fills.run, crash_means=Cause.UNINITIALIZED_MEMORY),
    Experiment("pin the generators", generators.run),
    Experiment("restore the arguments", carryover.arguments),
    Experiment("restore other state", carryover.hidden_state),
    ProcessExperiment("replay in fresh processes", processes.replay, start=processes.start),
    Experiment("hold everything still", residue.run, 4),
    Experiment("schedule the threads", threads.run, 2),
    Experiment("serialise and delay streams", streams.run, 2),
    ProcessExperiment("fresh processes with other hash seeds", processes.hash_seeds, 0.5, start=processes.start),
    ProcessExperiment("compute-sanitizer", sanitizer.run, 0.5, start=sanitizer.start),
    Experiment("move the arguments", layout.alignment, 0.25, is_essential=False),
    Experiment("shrink the batch", layout.batch_size, 0.25, is_essential=False),
)
