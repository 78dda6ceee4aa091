"""The experiments, in the order in which they are made. To add one, write its file and list it here.

The order matters. What one finds is held still in those after it, and "hold everything still" judges only the
variation that the ones before it leave unexplained.
"""

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Experiment, ProcessExperiment
from workbench.diagnosis.causes.experiments import (
    clock,
    delays,
    fills,
    generators,
    guards,
    layout,
    leftover_state,
    processes,
    remaining_variation,
    sanitizer,
    shared_memory,
    streams,
    threads,
)

EXPERIMENTS = (
    Experiment("hold the clock", clock.run, 0.5),
    Experiment("guard bands", guards.run, crash_means=Cause.OUT_OF_BOUNDS),
    Experiment("fill fresh allocations", fills.run, crash_means=Cause.UNINITIALIZED_MEMORY),
    Experiment("fill shared memory", shared_memory.run, 0.5),
    Experiment("fill shared memory within kernels", shared_memory.within_kernels, 0.5, may_be_impossible=True),
    Experiment("pin the generators", generators.run),
    Experiment("restore the arguments", leftover_state.arguments),
    Experiment("restore other state", leftover_state.hidden_state),
    ProcessExperiment("replay in fresh processes", processes.replay, start=processes.start),
    Experiment("hold everything still", remaining_variation.run, 4),
    Experiment("schedule the threads", threads.run, 2),
    Experiment("serialise and delay streams", streams.run, 2),
    Experiment("delay warps", delays.run, 3, crash_means=Cause.RACE, may_be_impossible=True),
    ProcessExperiment("fresh processes with other hash seeds", processes.hash_seeds, 0.5, start=processes.start),
    ProcessExperiment("compute-sanitizer", sanitizer.run, 0.5, start=sanitizer.start),
    Experiment("move the arguments", layout.alignment, 0.25, is_essential=False),
    Experiment("shrink the batch", layout.batch_size_and_layout, 0.25, is_essential=False),
)
