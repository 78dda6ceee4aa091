"""The analysis, on what the injected library logged of programs/faults.cu on an H200."""

import itertools
import shutil

import pytest

import workbench as wb
from tests.diagnosis.audit.record_logs import LOGS
from workbench.diagnosis.audit.verb import Auditing
from workbench.execution.injection.logs import read_logs
from workbench.execution.injection.session import Injection
from workbench.execution.monitor import Monitor
from workbench.execution.outcome import Outcome
from workbench.execution.program_runner import ProgramRunner


class Recorded(ProgramRunner):
    def __init__(self, fault, outputs, change):
        super().__init__(wb.Command(["true"]), Monitor())
        self._injection = self.enter_context(Injection(with_kernels=False))
        self._fault, self._outputs, self._runs, self._change = fault, itertools.cycle(outputs), iter("0121"), change

    def _run(self, conditions):
        for path in (LOGS / self._fault).glob(f"{next(self._runs)}.*") if conditions.controls else ():
            shutil.copy(path, copy := self.injection.folder / f"1.{path.name.partition('.')[2]}")
            if path.suffix == ".kernels":
                copy.write_text(self._change(copy.read_text()))
        return Outcome.of(next(self._outputs))


def audited(fault, outputs, change=str):
    with Recorded(fault, outputs, change) as runner:
        work = Auditing(runner)
        work.run(3)
        return work.result()


def test_a_sound_program():
    audit = audited("none", "a")
    assert (audit.verdict, audit.table["status"].to_list()) == ("reproducible", ["checked"])
    assert "H200" in audit.provenance.device


def test_a_culprit_has_its_name_launch_shape_and_size():
    (row,) = audited("rounding", "abc").culprits.to_dicts()
    assert row["kernel"] == "atomic_sum(float const*, float*)"
    assert (row["launch"], row["grid"], row["block"], row["runs"]) == (1, "4096×1×1", "256×1×1", 12)
    (values,) = (LOGS / "rounding").glob("0.*.values")
    one, other = memoryview(values.read_bytes()).cast("i")[:8], memoryview(values.read_bytes()).cast("i")[8:]
    assert row["max_ulp"] == max(abs(a - b) for a, b in zip(one, other, strict=True)) > 0


def test_variation_that_misses_the_output_is_said_to():
    audit = audited("rounding", "a")
    assert (audit.verdict, audit.output_varies) == ("varies", False)
    assert "did not reach the output" in audit.summary


def test_shared_memory_that_nothing_wrote():
    ((kernel, reason),) = audited("shared", "a").culprits.select("kernel", "reason").rows()
    assert (kernel.partition("(")[0], reason) == ("masked_sum", "it reads shared memory that nothing wrote")


def test_a_graph_is_skipped_and_then_found_by_comparing_runs():
    assert "Not checked: 1 kernel" in audited("graph", "a").summary
    ((kernel, launch),) = audited("graph", "abc").culprits.select("kernel", "launch").rows()
    assert ("CUDA graph" in kernel, launch) == (True, 1)


def test_a_kernel_that_is_given_other_arguments_is_not_blamed():
    audit = audited("seed", "abc")
    assert (audit.verdict, audit.culprits.height) == ("varies", 0)
    assert any("launch 1, of `scale`: it is given other arguments" in note for note in audit.notes)


def test_an_output_that_changes_only_while_it_is_watched_is_inconclusive():
    assert "changed while it was watched" in audited("none", "abaa").inconclusive


def test_a_launch_whose_replay_was_cut_off_is_not_called_checked():
    audit = audited("none", "a", lambda log: log[:-5])
    assert (audit.verdict, audit.table["status"].to_list()) == ("inconclusive", ["skipped"])


def test_a_process_that_could_not_be_watched_is_an_error():
    error = '{"kind":"error","reason":"another tool in the program is using CUPTI"}\n'
    with pytest.raises(wb.WorkbenchError, match="cannot be audited: another tool"):
        audited("none", "a", lambda _: error)


def test_logs_are_read_by_process():
    assert [len(log.entries["launch"]) for log in read_logs(LOGS / "rounding")] == [2, 2, 2]
