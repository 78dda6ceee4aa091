"""The alignment against plain dynamic programming, and against planted edits."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.measure.traces.making import trace_of
from workbench.measure.traces import myers, subsequence
from workbench.measure.traces.identity import Identity

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
words = st.text("abc", max_size=14)
# Neighbours are within 1% of each other, but the ends are not.
launches = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([1000, 1008, 1016, 1024, 5000])), max_size=10)


def matches(first, second):
    return first[0] == second[0] and abs(first[1] - second[1]) <= 0.01 * max(first[1], second[1])


def longest_common(a, b, match):
    row = [0] * (len(b) + 1)
    for x in a:
        above = row[:]
        for j, y in enumerate(b):
            row[j + 1] = max(above[j + 1], row[j], above[j] + match(x, y))
    return row[-1]


def with_work(run):
    return trace_of([name for name, _ in run], instructions=np.array([work for _, work in run], np.int64))


def check_is_sound(order, a, b, match):
    table = order.alignment
    assert sorted(table["reference_position"].drop_nulls()) == list(range(len(a)))
    assert sorted(table["position"].drop_nulls()) == list(range(len(b)))
    assert table.filter(status="same")["position"].is_sorted()
    for status, i, j in table.select("status", "reference_position", "position").rows():
        assert (i is None, j is None) == (status == "extra", status == "missing")
        if status == "same":
            assert match(a[i], b[j])
        elif status == "moved":
            assert match(a[i], b[j]) or (len(a) == len(b) and all(map(match, sorted(a), sorted(b))))
        elif status == "changed":
            assert a[i][0] == b[j][0]
            assert not match(a[i], b[j])
    differing = [at for at in range(max(len(a), len(b))) if at >= min(len(a), len(b)) or not match(a[at], b[at])]
    assert order.first_divergence == min(differing, default=None)
    assert (order.verdict == "identical") == (not differing) == (order.distinct_orders == 1)


@pytest.mark.slow
@seeded
@given(words, words)
def test_names_align_with_the_fewest_marks(a, b):
    order = wb.compare_traces([trace_of(a), trace_of(b)])
    check_is_sound(order, a, b, str.__eq__)
    counts = order.table.row(1, named=True)
    assert counts["same"] == longest_common(a, b, str.__eq__)
    assert (counts["missing"], counts["extra"]) == (
        (Counter(a) - Counter(b)).total(),
        (Counter(b) - Counter(a)).total(),
    )
    assert (order.verdict == "different-work") == (sorted(a) != sorted(b))


@pytest.mark.slow
@seeded
@given(launches, launches)
def test_work_within_a_tolerance_aligns_soundly(a, b):
    check_is_sound(wb.compare_traces([with_work(a), with_work(b)]), a, b, matches)


@pytest.mark.slow
@seeded
@given(launches.flatmap(lambda run: st.tuples(st.just(run), st.permutations(run))))
def test_a_permutation_is_never_different_work(runs):
    order = wb.compare_traces(map(with_work, runs))
    check_is_sound(order, *runs, matches)
    assert order.verdict != "different-work"


@seeded
@given(*[st.lists(st.integers(0, 6), max_size=25)] * 2)
def test_myers_finds_the_longest_under_a_tolerance(a, b):
    codes = np.arange(7, dtype=np.int32)
    neighbours = Identity(codes * 0, codes, np.maximum(codes - 1, 0), np.minimum(codes + 1, 6))
    left, right = myers.longest_common(np.array(a, np.int32), np.array(b, np.int32), neighbours)
    assert len(left) == longest_common(a, b, lambda x, y: abs(x - y) <= 1)
    assert all(abs(a[i] - b[j]) <= 1 for i, j in zip(left, right, strict=True))
    assert (np.diff(left) > 0).all()
    assert (np.diff(right) > 0).all()


@pytest.mark.slow
@seeded
@given(*[st.text("abc", max_size=60)] * 2)
def test_the_piecewise_search_is_sound(a, b):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(myers, "MAX_EDITS", 0)
        patch.setattr(subsequence, "WINDOW", 8)
        order = wb.compare_traces([trace_of(a), trace_of(b)])
    check_is_sound(order, a, b, str.__eq__)
    assert (order.verdict == "different-work") == (sorted(a) != sorted(b))


def counts_of(a, b):
    order = wb.compare_traces([a, b])
    return order.table.select("moved", "changed", "missing", "extra").row(1)


def named(numbers):
    return trace_of([f"kernel {number}" for number in numbers])


def test_planted_moves_in_a_long_loop_are_counted_exactly():
    run = [position % 7 for position in range(30_000)]
    other = run[:]
    for at in range(100, 29_000, 1000):
        other.insert(at + 500, other.pop(at))
    assert counts_of(named(run), named(other)) == (29, 0, 0, 0)


def test_a_long_insertion_does_not_derail_what_follows():
    rng = np.random.default_rng(0)
    run, inserted = rng.integers(20, size=30_000).tolist(), rng.integers(20, size=9000).tolist()
    other = [*run[1:5000], *inserted, *run[5000:], run[0]]
    moved, changed, missing, extra = counts_of(named(run), named(other))
    assert (changed, missing, extra) == (0, 0, 9000)
    assert moved <= 2


def test_changes_among_repeats_of_one_launch_stay_in_their_place():
    work = np.full(50, 1000)
    other = work.copy()
    other[[5, 20]] = 2000, 3000
    order = wb.compare_traces([trace_of("k" * 50, instructions=run) for run in (work, other)])
    assert order.marks.drop("run").rows() == [("changed", 5, 5), ("changed", 20, 20)]


@pytest.mark.parametrize("length", [20, 200])
def test_a_shuffle_of_close_and_jittering_counts_is_a_reordering(length):
    rng = np.random.default_rng(0)
    for _ in range(20):
        work = rng.uniform(1e6, 2e6, length)
        runs = (run * rng.uniform(0.9985, 1.0015, length) for run in (work, rng.permutation(work)))
        assert (
            wb.compare_traces(trace_of("k" * length, instructions=run.astype(int)) for run in runs).verdict
            == "reordered"
        )


def test_slowly_growing_work_hides_neither_a_change_nor_a_move():
    ramp = (1e6 * 1.001 ** np.arange(2000)).astype(int)
    changed = ramp.copy()
    changed[100] = ramp[900]
    reference, *others = (trace_of("k" * 2000, instructions=run) for run in (ramp, changed, np.roll(ramp, -1)))
    assert [counts_of(reference, other) for other in others] == [(0, 1, 0, 0), (1, 0, 0, 0)]
    assert any("lower tolerance" in caveat for caveat in wb.compare_traces([reference, others[0]]).caveats)
