import pytest

from workbench.execution.controls import scheduler


@pytest.mark.parametrize(("looks", "runs_beside"), [([0.5, 1.0, 1.5], True), ([0.5, 9.0, 9.5], False)])
def test_a_pause_of_the_whole_process_is_not_taken_for_a_task_that_waits_in_c(looks, runs_beside, monkeypatch):
    now = 0.0
    monkeypatch.setattr(scheduler, "monotonic", lambda: now)
    turns = scheduler.Scheduler(lambda task: task.index, patience=1.2)
    waiting = turns.add()
    for now in looks:  # noqa: B007
        turns.reconsider()
    assert (waiting.ready is None) == runs_beside
