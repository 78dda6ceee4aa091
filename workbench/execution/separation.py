"""Whether two groups of runs differ by more than each does from itself."""

from __future__ import annotations

import dataclasses
import enum
from collections import Counter, defaultdict

import numpy as np

from workbench.core.arrays import on_device_of
from workbench.core.leaf import Leaf
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, family_of, merged, varying_paths
from workbench.execution.samples import Samples, numbers_of

_RUNS_FOR_SINGLE_ELEMENTS = 30  # with fewer, one element in a million would separate by chance
_MOST_ORDERS_CHECKED = 6


class Steadiness(enum.Enum):
    EXACT = enum.auto()
    BUT_FOR_ROUNDING = enum.auto()


def separated(baseline: list[Outcome], treated: list[Outcome]) -> list[str]:
    """The leaves in which every treated run stands clear of the baseline's own variation.

    One treated run is judged leniently, since it only decides whether more are worth making.
    """
    by_element = len(treated) == 1 or len(baseline) + len(treated) >= _RUNS_FOR_SINGLE_ELEMENTS
    return [path for path in varying_paths(baseline + treated) if _separated(baseline, treated, path, by_element)]


def standing_out(baseline: list[Outcome], outcome: Outcome) -> list[str]:
    """The leaves in which one run lies far beyond all that the baseline varies by."""
    return [path for path in varying_paths([*baseline, outcome]) if _separated(baseline, [outcome], path, False)]


def _separated(baseline: list[Outcome], treated: list[Outcome], path: str, by_element: bool) -> bool:
    before, after = ({outcome.digests.get(path) for outcome in group} for group in (baseline, treated))
    if before & after:
        return False
    layouts = [{entry and entry[0] for entry in group} for group in (before, after)]
    if len(before) == 1 or (len(layouts[0]) == 1 and not layouts[0] & layouts[1]):
        return True
    samples = Samples.of(baseline + treated, path)
    if samples is None:
        return False
    if _stands_clear(samples, len(baseline), by_element):
        return True
    if not samples.rows(slice(len(baseline))).beyond_rounding().any():
        return False
    # The baseline may vary in order only. Sorting removes that.
    in_order = Samples.of_leaves([_sorted(outcome.leaves[path]) for outcome in baseline + treated])
    return in_order is not None and _stands_clear(in_order, len(baseline), by_element)


def _stands_clear(samples: Samples, baseline_runs: int, by_element: bool) -> bool:
    baseline, treated = samples.rows(slice(baseline_runs)), samples.rows(slice(baseline_runs, None))
    gap = np.nan_to_num(np.fmax(baseline.low - treated.values, treated.values - baseline.high))
    gap[np.isnan(treated.values) != np.isnan(baseline.low)] = np.inf
    if samples.is_float:
        gap -= 16 * np.nan_to_num(np.abs(baseline.high)) * 2.0**-samples.mantissa_bits
    else:  # float64 drops the low bits of a large integer
        gap[(treated.bits != baseline.bits[0]) & ~baseline.varies & (gap == 0)] = 1
    if (gap > 4 * baseline.spread.max()).any(axis=1).all():
        return True
    return by_element and bool((gap > 2 * baseline.spread).all(axis=0).any())


def _sorted(leaf: Leaf) -> Leaf:
    with on_device_of(leaf.bits):
        if leaf.dtype == "bfloat16":
            return dataclasses.replace(leaf, bits=leaf.bits[np.argsort(numbers_of(leaf))])
        return dataclasses.replace(leaf, bits=np.sort(numbers_of(leaf)).view(leaf.bits.dtype))


def counts(baseline: list[Outcome], treated: list[Outcome]) -> tuple[Count, Count]:
    """How many runs of each group lie over four times as far from the baseline's middle as its typical run does.

    For a stable baseline, that is all which differ from it in any bit.
    """
    outcomes = baseline + treated
    is_odd = np.zeros(len(outcomes), bool)
    for path in varying_paths(outcomes):
        usual, times = Counter(outcome.digests.get(path) for outcome in baseline).most_common(1)[0]
        samples = None if times > len(baseline) / 2 else Samples.of(outcomes, path)
        if samples is None:
            is_odd |= [outcome.digests.get(path) != usual for outcome in outcomes]
            continue
        middle = np.sort(samples.values[: len(baseline)], axis=0)[len(baseline) // 2]
        gaps = np.where(np.isnan(samples.values) != np.isnan(middle), np.inf, np.abs(samples.values - middle))
        distances = np.nan_to_num(gaps, posinf=np.inf).max(axis=1)
        is_odd |= distances > 4 * np.sort(distances[: len(baseline)])[len(baseline) // 2]
    before, after = np.split(is_odd, [len(baseline)])
    return Count(before.size, int(before.sum())), Count(after.size, int(after.sum()))


def differ_between(groups: list[list[Outcome]], path: str) -> Steadiness | None:
    """Whether a leaf is stable within each group and differs between them, and how stable it is."""
    digests = [{outcome.digests.get(path) for outcome in group} for group in groups]
    if all(len(group) == 1 for group in digests):
        return Steadiness.EXACT if len(set().union(*digests)) > 1 else None
    within = [Samples.of(group, path) for group in groups]
    if any(samples is None or samples.beyond_rounding().any() for samples in within):
        return None
    overall = Samples.of([outcome for group in groups for outcome in group], path)
    noise = max(samples.spread.max() for samples in within if samples is not None)
    is_clear = overall is None or (overall.beyond_rounding().any() and overall.spread.max() > 32 * noise)
    return Steadiness.BUT_FOR_ROUNDING if is_clear else None


def is_rounding_scale(outcomes: list[Outcome], path: str) -> bool:
    samples = Samples.of(outcomes, path)
    return samples is not None and not samples.beyond_rounding().any()


def reordered(outcomes: list[Outcome], paths: list[str]) -> dict[str, bool]:
    """The leaves that hold the same items in other places, and for each whether the items keep their bits."""
    distinct = list({outcome.digest: outcome for outcome in outcomes}.values())[:_MOST_ORDERS_CHECKED]
    found: dict[str, bool] = {}
    families = defaultdict(list)
    for path in paths:
        if all(path in outcome.leaves for outcome in distinct):
            leaves = [outcome.leaves[path] for outcome in distinct]
            if (exact := same_items(leaves)) is not None:
                found[path] = exact
            else:
                families[family_of(leaves[0])].append(path)
    for members in (members for members in families.values() if len(members) > 1):
        joined = [merged(outcome.leaves[path] for path in members)[0] for outcome in distinct]
        if (exact := same_items(joined)) is not None:
            found |= dict.fromkeys(members, exact)
    return found


def same_items(leaves: list[Leaf]) -> bool | None:
    """True if all are permutations of the first; False if so but for rounding; None if they are not."""
    first, exact, moved = leaves[0].on_host(), True, False
    for leaf in (leaf.on_host() for leaf in leaves[1:]):
        if (leaf.dtype, leaf.size) != (first.dtype, first.size):
            return None
        changed = first.bits != leaf.bits
        may_match = first.bits.sum(dtype=np.uint64) == leaf.bits.sum(dtype=np.uint64)  # spares most of the sorting
        if may_match and np.array_equal(np.sort(first.bits[changed]), np.sort(leaf.bits[changed])):
            moved |= bool(changed.any())
        elif _nearly_same_items(first, leaf):
            exact, moved = False, True
        else:
            return None
    return exact if moved else None


def _nearly_same_items(first: Leaf, second: Leaf) -> bool:
    if first.format.kind != "float" or first.format.width < 32:  # a half's rounding is as coarse as its values
        return False
    a, b = numbers_of(first), numbers_of(second)
    with np.errstate(invalid="ignore", over="ignore"):
        tolerance = 64 * np.abs(a).max(initial=0, where=np.isfinite(a)) * 2.0**-first.format.mantissa_bits
        steps = np.abs(a - b)
        moved = steps > tolerance
        is_far = moved.any() and np.median(steps[moved]) > 64 * tolerance
        return bool(is_far and (np.abs(np.sort(a[moved]) - np.sort(b[moved])) <= 4 * tolerance).all())
