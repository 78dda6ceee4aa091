"""The experiments, in the order in which they are made. To add one, write its file and list it here.

A target gets those whose control its runner can apply. The order matters. What one finds is fixed in those after
it, and "hold everything still" judges only the variation that the ones before it leave unexplained.
"""

from workbench.diagnosis.causes.evidence import Experiment, ProcessExperiment
from workbench.diagnosis.causes.experiments import (
    clock,
    delays,
    file_order,
    fills,
    generators,
    guards,
    layout,
    leftover_files,
    leftover_state,
    native_threads,
    processes,
    remaining_variation,
    sanitizer,
    shared_memory,
    streams,
    threads,
)
from workbench.diagnosis.known_causes import Cause
from workbench.execution.controls.arrangement import Arrangement
from workbench.execution.controls.clock import Clock
from workbench.execution.controls.delays import Delays
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.listing_order import ListingOrder
from workbench.execution.controls.restore import Leftovers, Restore
from workbench.execution.controls.seed import HashSeed, Seed
from workbench.execution.controls.shared_fill import SharedFill
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.controls.threads_at_start import OneThread
from workbench.execution.controls.watch import Tool

EXPERIMENTS = (
    Experiment("hold the clock", clock.run, Clock, 0.5),
    Experiment("list folders in other orders", file_order.run, ListingOrder, 0.5),
    Experiment("guard bands", guards.run, GuardBands, crash_means=Cause.OUT_OF_BOUNDS),
    Experiment("fill fresh allocations", fills.run, Fill, crash_means=Cause.UNINITIALIZED_MEMORY),
    Experiment("fill shared memory", shared_memory.run, SharedFill, 0.5),
    Experiment("fill shared memory within kernels", shared_memory.within_kernels, Delays, 0.5, may_be_impossible=True),
    Experiment("pin the generators", generators.run, Seed),
    Experiment("restore the arguments", leftover_state.arguments, Restore),
    Experiment("restore other state", leftover_state.hidden_state, Restore),
    ProcessExperiment("replay in fresh processes", processes.replay, Restore, start=processes.start),
    Experiment("hold everything still", remaining_variation.run, None, 4),
    Experiment("files left by the run before", leftover_files.run, Leftovers, may_be_impossible=True),
    Experiment("schedule the threads", threads.run, ThreadOrder, 2),
    Experiment("one thread", native_threads.run, OneThread, 2),
    Experiment("serialise and delay streams", streams.run, StreamOrder, 2),
    Experiment("delay warps", delays.run, Delays, 3, crash_means=Cause.RACE, may_be_impossible=True),
    Experiment("other hash seeds", processes.of_a_program, HashSeed),
    ProcessExperiment(
        "fresh processes with other hash seeds", processes.hash_seeds, Restore, 0.5, start=processes.start
    ),
    ProcessExperiment("compute-sanitizer", sanitizer.run, Restore, 0.5, start=sanitizer.start),
    Experiment("compute-sanitizer", sanitizer.of_a_program, Tool, is_essential=False),
    Experiment("move the arguments", layout.alignment, GuardBands, 0.25, is_essential=False),
    Experiment("shrink the batch", layout.batch_size_and_layout, Arrangement, 0.25, is_essential=False),
)
