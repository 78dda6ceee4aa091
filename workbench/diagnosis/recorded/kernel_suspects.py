"""The suspects among kernels: an operation, compiled code, a kernel of the user's, or an autotuner's choice."""

from __future__ import annotations

import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from workbench.core.cuda.cxx_names import short_name
from workbench.core.errors import WorkbenchError
from workbench.core.phrases import listed
from workbench.diagnosis.audit.rows import Row, Symptom
from workbench.diagnosis.audit.sanitizer import Reading
from workbench.diagnosis.by_values import cause_of_replay
from workbench.diagnosis.known_causes import ADVICE, Cause
from workbench.diagnosis.recorded import kernel_lines
from workbench.diagnosis.recorded.clues import Clues, Suspect
from workbench.diagnosis.recorded.runs import Pair, Run, Treatment
from workbench.execution.controls.libraries import PINNED_CUDNN
from workbench.execution.controls.listing_order import Line
from workbench.execution.controls.torch_cudnn_timings import pinning_library
from workbench.execution.injection.logs import Entry
from workbench.execution.program_runner import ProgramRunner
from workbench.measure.location import Location

_FOR_OPERATIONS = ("wb-deterministic-torch", "torch-deterministic", "one-thread")
_RESUMED = "torch_dynamo_resume_in_"
_BY_TIMING = "by timing, anew in each process, and they round differently"
_PARTIAL_SUMS = "Give each block a partial sum of its own, and add those up in a fixed order."


class KernelSuspects(Clues):
    def __init__(self, runner: ProgramRunner, pair: Pair, replay: Callable[[], Sequence[Row]]) -> None:
        """`replay` gives the kernels that vary by themselves, at the price of a run."""
        super().__init__(runner, pair)
        self._replay = replay

    def of_the_operation(self, first: Location) -> Iterator[Suspect]:
        name, where = first.operation or "", self._in_the_source(first)
        for_cudnn = []
        if "conv" in name and PINNED_CUDNN in self._pair.a.treatment.controls:
            for_cudnn = ["cudnn-no-atomics"]
        elif "conv" in name:
            yield from self._cudnns_choice(where)
            for_cudnn = ["cudnn-deterministic"]
        cause, does = (Cause.ROUNDING_ORDER, "adds in any order")
        if not self._is_rounding:
            cause, does = Cause.RACE, "has writes that conflict"
        explanation = f"`{name or first.module}` {does}: it gives different results from equal inputs."
        if name and not name.startswith("aten."):
            yield from self.replayed()
        for remedy in (*for_cudnn, *_FOR_OPERATIONS):
            hides_it = remedy == "one-thread" and (self._case.uses.gpu or not self._is_rounding)
            if not hides_it:
                yield from self._with_remedy(remedy, cause, explanation, "", where)

    def unrecorded(self) -> Iterator[Suspect]:
        """Those that the logs or the source point to, among the kernels that no recorded operation launches."""
        if self._pair.a.uses_xla:
            yield from self._of_xla()
            return
        yield from self._compiled_atomics()
        yield from self.differing_choices()
        if self._case.uses.gpu and kernel_lines.lines_matching(kernel_lines.ATOMIC_ADD, self._files):
            yield from self.replayed()

    def unlogged_choices(self) -> Iterator[Suspect]:
        """Inductor also times matrix products, and whether to pad them."""
        if self._case.uses.uses_on_gpu("torch") and self._pair.a.logged["compiled"]:
            yield from self._of_inductor("`torch.compile` chooses among kernels")

    def replayed(self) -> Iterator[Suspect]:
        if not self._case.uses.gpu or self._pair.a.uses_xla:
            return
        for row in self._replay():
            yield from self._of_the_kernel(row)

    def sanitized(self, reading: Reading, rows: Sequence[Row]) -> Suspect:
        cause, culprit = reading.cause, reading.culprit_among(rows)
        assert cause is not None
        where = self._at_the_kernel(culprit) if culprit else None
        return Suspect(
            cause, reading.conclusion, ADVICE[cause].remedy, where, reading.title, Treatment(), is_proven=True
        )

    @cached_property
    def _files(self) -> list[str]:
        return [*self._python_files, *kernel_lines.cuda_files(self._folder)]

    def _cudnns_choice(self, convolution: Location) -> Iterator[Suspect]:
        if not any(each.settings.get("cudnn.benchmark") == "True" for each in self._pair.a.recording.processes):
            return
        place = f" at {convolution.file}:{convolution.line}" if convolution.line else ""
        explanation = f"With `cudnn.benchmark`, cuDNN chooses among algorithms {_BY_TIMING}. It shows first{place}."
        where = self._at(kernel_lines.lines_matching(kernel_lines.CUDNN_BENCHMARK, self._python_files)) or convolution
        remedies = ["pin-cudnn"] if _can_pin_cudnn() else []
        if not remedies or convolution.phase != "backward":  # where a failed pin rather points to atomics
            remedies.append("cudnn-first-choice")
        for remedy in remedies:
            yield from self._with_remedy(remedy, Cause.PROCESS_DEPENDENT, explanation, "", where)

    def differing_choices(self) -> Iterator[Suspect]:
        a, b = _choices(self._pair.a), _choices(self._pair.b)
        differing = [each for each in self._pair.a.logged["choice"] if a[each["tuning"]] != b[each["tuning"]] != []]
        if of_triton := [each for each in differing if each["tuner"] == "Triton"]:
            kernels, lines = _quoted(each["kernel"] for each in of_triton), _lines_of(of_triton)
            explanation = f"Triton's autotuner chooses among the configurations of {kernels} {_BY_TIMING}"
            edit = "Keep one configuration, or pin the choices."
            yield from self._pinning(f"{explanation}{self._among(lines)}.", edit, self._at(lines))
        elif differing:
            kernels = _quoted(each["kernel"] for each in differing)
            yield from self._of_inductor(f"`torch.compile` chooses among the configurations of {kernels}")

    def _of_inductor(self, start: str) -> Iterator[Suspect]:
        lines = kernel_lines.lines_matching(kernel_lines.COMPILE, self._python_files)
        explanation = f"{start} {_BY_TIMING}{self._among(lines)}. Its cache hides that until it is emptied."
        edit = "Pin the choices, or set `torch._inductor.config.deterministic = True`."
        yield from self._pinning(explanation, edit, self._at(lines))

    def _pinning(self, explanation: str, edit: str, where: Location | None) -> Iterator[Suspect]:
        return self._with_remedy("pin-autotuning", Cause.PROCESS_DEPENDENT, explanation, edit, where)

    def _of_xla(self) -> Iterator[Suspect]:
        """XLA's flag removes both causes, so only the pin tells them apart."""
        lines = _lines_of(each for each in self._pair.a.logged["compiled"] if not each["is_atomic"])
        explanation = f"XLA chooses among kernels {_BY_TIMING}."
        explanation += f" It tunes products and convolutions{self._among(lines)}." if lines else ""
        yield from self._pinning(explanation, "Pin the choices.", self._at(lines))
        lines = _lines_of(each for each in self._pair.a.logged["compiled"] if each["is_atomic"])
        subject = "A scatter, such as `.at[].add` or the gradient of an index," if lines else "One of XLA's kernels"
        explanation = f"{subject} adds in any order{self._among(lines)}."
        yield from self._with_remedy("xla-deterministic", Cause.ROUNDING_ORDER, explanation, "", self._at(lines))

    def _compiled_atomics(self) -> Iterator[Suspect]:
        atomics = [each for each in self._pair.a.logged["compiled"] if each["is_atomic"]]
        forward = [each for each in atomics if not each["is_backward"]]
        backward = [each for each in atomics if each["is_backward"]]
        is_in_forward = self._first is not None and self._first.phase == "forward"
        if candidates := forward if is_in_forward else backward or forward:
            entry = candidates[0]
            others = [line for line in _lines_of(atomics) if line != (entry["file"], entry["line"])]
            explanation = f"Compiled, `{entry['operation']}` adds with atomics, in any order."
            if others:
                explanation += f" So does the code at {listed(self._places(others))}."
            for remedy in ("wb-deterministic-torch", "torch-deterministic"):
                yield from self._with_remedy(remedy, Cause.ROUNDING_ORDER, explanation, "", self._at_compiled(entry))

    def _in_the_source(self, first: Location) -> Location:
        """An operation that compiled code calls was recorded at the start of that code, or at its call."""
        logged = self._pair.a.logged
        entries = [each for each in logged["compiled"] if each["operation"] == first.operation]
        calls = {(os.path.basename(file), line) for file, line in _lines_of(logged["compiled_call"])}
        is_compiled = (
            (os.path.basename(first.file or ""), first.line) in calls
            or (first.function or "").startswith(_RESUMED)
            or any(each["function"] == first.function for each in entries)
        )
        return (self._at_compiled(entries[0]) if entries and is_compiled else None) or first

    def _at_compiled(self, entry: Entry) -> Location | None:
        where = self._at(_lines_of([entry]) or _lines_of(self._pair.a.logged["compiled_call"]))
        phase = "backward" if entry["is_backward"] else "forward"
        return where and dataclasses.replace(
            where, operation=entry["operation"], phase=phase, library_line=entry["library_line"]
        )

    def _of_the_kernel(self, row: Row) -> Iterator[Suspect]:
        name = _name_of(row)
        source = kernel_lines.kernel_source(name, self._files)
        atomics = source.atomics if source else []
        cause, reason = cause_of_replay(row.values, has_type=row.has_type)
        if row.symptom is Symptom.READS_SHARED:
            cause, reason = Cause.UNINITIALIZED_MEMORY, "It reads shared memory that nothing wrote."
        where = self._at(atomics) if len(atomics) == 1 else self._at_the_kernel(row)
        where = where and dataclasses.replace(where, kernel=name)
        adds = f"`{name}` adds floats with atomics, in any order{self._among(atomics)}."
        if where is None and not self._case.uses.libraries:
            adds += " Its source was not found below the working folder."
        if others := [each for each in map(_name_of, self._replay()) if each != name]:  # one remedy treats them all
            adds += f" Replays also differ in {_quoted(others)}."
        if atomics or cause is Cause.ROUNDING_ORDER:
            for remedy in ("exact-atomics",) if source else ("wb-deterministic", "exact-atomics"):
                edit = _PARTIAL_SUMS if remedy == "exact-atomics" else ""
                yield from self._with_remedy(remedy, Cause.ROUNDING_ORDER, adds, edit, where)
        if cause is Cause.ROUNDING_ORDER:
            explanation = (
                adds if atomics else f"`{name}` adds in any order: it gives different results from equal inputs."
            )
            yield Suspect(cause, explanation, _PARTIAL_SUMS, where, "replays", Treatment(), is_proven=True)
        elif cause in (Cause.RACE, Cause.UNINITIALIZED_MEMORY):
            explanation = f"`{name}` gives other results from equal inputs. {reason}"
            where = self._at_the_kernel(row)
            yield Suspect(cause, explanation, ADVICE[cause].remedy, where, "replays", Treatment(), is_proven=True)

    def _at_the_kernel(self, row: Row) -> Location | None:
        """Give its definition, or else its launch."""
        if source := kernel_lines.kernel_source(_name_of(row), self._files):
            return self._at([source.definition])
        return self._at([(row.place.file, row.place.line)] if row.place.file and row.place.line else [])


def _can_pin_cudnn() -> bool:
    """Builds the library here, so that no recorded run starts a compiler."""
    try:
        pinning_library()
    except WorkbenchError:
        return False
    return True


def _name_of(row: Row) -> str:
    return short_name(row.place.kernel or "")


def _choices(run: Run) -> dict[str, list[str]]:
    """Give for each tuning what the processes chose, by their ranks."""
    configs = defaultdict(list)
    for entry in run.logged["choice"]:
        configs[entry["tuning"]].append(entry["config"])
    return configs


def _lines_of(entries: Iterable[Entry]) -> list[Line]:
    return list(dict.fromkeys((each["file"], each["line"]) for each in entries if each["file"]))


def _quoted(names: Iterable[str]) -> str:
    return listed([f"`{name}`" for name in dict.fromkeys(names)], 2)
