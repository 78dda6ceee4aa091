"""Live updates wait for the browser, and only the newest is kept."""

import functools
import itertools

import ipywidgets as w
import pytest

from tests.widgets.screen import parts, press, text_of
from workbench.widgets import pacing
from workbench.widgets.assets import Assets


class Link:
    """A browser that answers when it is told to, and a clock that stands still."""

    def __init__(self, monkeypatch):
        self.now, self._unanswered = 0.0, []
        Assets.ensure_sent()
        monkeypatch.setattr(Assets._shared.receipt_channel, "send", self._unanswered.append)
        monkeypatch.setattr(pacing, "monotonic", lambda: self.now)

    def answer(self):
        for receipt in [self._unanswered.pop() for _ in list(self._unanswered)]:
            Assets._shared.receipt_channel._handle_custom_msg(receipt, [])


@pytest.fixture
def link(monkeypatch):
    return Link(monkeypatch)


@pytest.mark.parametrize(("on_any_thread", "at_once"), [(False, [0]), (True, [0, 99])])
def test_stale_updates_are_dropped(link, on_any_thread, at_once):
    pacer, shown = pacing.Pacer(on_any_thread=on_any_thread), []
    for number in range(100):
        pacer.offer(functools.partial(shown.append, number))
    link.answer()
    assert shown == at_once
    pacer.flush()
    assert shown == [0, 99]


@pytest.mark.parametrize(("in_a_cell", "times"), [(False, [0, 15, 45]), (True, [0, 1, *range(3, 50, 4)])])
def test_without_answers_updates_go_on_but_rarely(link, monkeypatch, in_a_cell, times):
    monkeypatch.setattr(pacing, "a_cell_is_running", lambda: in_a_cell)
    pacer, shown = pacing.Pacer(), []
    for link.now in range(50):
        pacer.offer(lambda: shown.append(link.now))
    assert shown == times


def test_a_reloaded_page_gets_the_next_update_at_once(link):
    pacer, shown = pacing.Pacer(), []
    pacer.offer(lambda: shown.append("lost"))
    Assets._shared.receipt_channel._handle_custom_msg({}, [])
    pacer.offer(lambda: shown.append("seen"))
    assert shown == ["lost", "seen"]


@pytest.mark.slow
def test_a_browser_that_lags_gets_one_live_update_and_then_the_result(link, bench_for, monkeypatch):
    monkeypatch.setattr("workbench.execution.monitor.Monitor.update_if_due", lambda self, so_far: self.update(so_far))
    bench, sent = bench_for(itertools.count().__next__, runs=30), []
    for part in parts(bench):
        if isinstance(part, w.HTML | w.Label):
            part.observe(lambda change: sent.append(change.new), "value")
    press(bench, "Run")
    study = bench.wait()
    assert study.summary in text_of(bench)
    assert sum('data-test="verdict"' in text for text in sent) == 2
    assert sum(text.startswith("Run ") for text in sent) == 1
