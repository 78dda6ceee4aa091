"""Keeps apart the ways in which an order can change: within streams, between them, and in finishing."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench.measure.traces.identity import Codes, Identity, Positions
from workbench.measure.traces.subsequence import common_subsequence

ASPECTS = {
    "work": "the work",
    "start_order": "the start order",
    "within_stream": "the order within a stream",
    "interleaving": "the interleaving of streams",
    "stream_assignment": "which launches share a stream",
    "finishing_order": "the finishing order",
}


@dataclass(frozen=True)
class RunLaunches:
    codes: Codes
    lanes: Codes | None
    """Each launch's stream, numbered by first use, since a file's own numbers mean nothing in another run."""
    finishing: Codes | None
    """The codes in the order of their ends."""
    tied: np.ndarray
    """Whether each launch has the start time of a neighbour."""

    def key(self) -> tuple[bytes | None, ...]:
        parts = self.codes, self.lanes, self.finishing, self.tied
        return tuple(None if part is None else part.tobytes() for part in parts)


def has_moves(a: Codes, b: Codes, identity: Identity) -> bool:
    """Whether the launches that both runs have are in another order."""
    if identity.same(a, b):
        return False
    if identity.same(np.sort(a), np.sort(b)):
        return True
    (in_order, _), _ = common_subsequence(a, b, identity)
    return len(in_order) < len(identity.pair_up(a, b)[0])


def stream_changes(
    a: RunLaunches, b: RunLaunches, identity: Identity, *, start_order_changed: bool
) -> dict[str, bool | None]:
    """Which aspects of the streams changed. None where a run does not know its streams."""
    if a.lanes is None or b.lanes is None:
        return dict.fromkeys(("within_stream", "interleaving", "stream_assignment"))
    if not a.lanes.any() and not b.lanes.any():
        return {"within_stream": start_order_changed, "interleaving": False, "stream_assignment": False}
    within, kept = False, 0
    labels_a, labels_b = np.full(len(a.codes), -1, np.int32), np.full(len(b.codes), -1, np.int32)
    couples = _couple(a.codes, _by_lane(a.lanes), b.codes, _by_lane(b.lanes), identity)
    for label, (in_a, in_b) in enumerate(couples):
        codes_a, codes_b = a.codes[in_a], b.codes[in_b]
        left, right = identity.pair_up(codes_a, codes_b)
        if has_moves(codes_a, codes_b, identity):
            within = True
        elif len(left) < max(len(in_a), len(in_b)):  # among repeats, pair those that keep the order
            (left, right), _ = common_subsequence(codes_a, codes_b, identity)
        labels_a[in_a[left]] = labels_b[in_b[right]] = label
        kept += len(left)
    reassigned = kept < len(identity.pair_up(a.codes, b.codes)[0])
    turns_differ = not np.array_equal(labels_a[labels_a >= 0], labels_b[labels_b >= 0])
    return {
        "within_stream": within,
        "interleaving": start_order_changed and (turns_differ or not (within or reassigned)),
        "stream_assignment": reassigned,
    }


def _by_lane(lanes: Codes) -> list[Positions]:
    return np.split(np.argsort(lanes, kind="stable"), np.cumsum(np.bincount(lanes))[:-1])


def _couple(
    a: Codes, lanes_a: list[Positions], b: Codes, lanes_b: list[Positions], identity: Identity
) -> list[tuple[Positions, Positions]]:
    """Which stream of one run is which of the other: those with equal sequences, then those that share most."""
    chains = identity.chains
    waiting = defaultdict(list)
    for lane in reversed(lanes_b):
        waiting[chains[b[lane]].tobytes()].append(lane)
    couples, single_a = [], []
    for lane in lanes_a:
        candidates = waiting[chains[a[lane]].tobytes()]
        equal = (at for at in reversed(range(len(candidates))) if identity.same(a[lane], b[candidates[at]]))
        if (at := next(equal, None)) is not None:
            couples.append((lane, candidates.pop(at)))
        else:
            single_a.append(lane)
    single_b = sorted((lane for lanes in waiting.values() for lane in lanes), key=lambda lane: lane[:1].tolist())
    if single_a and single_b:
        contents = _contents(chains[a], single_a).join(_contents(chains[b], single_b), on="chain")
        shared = contents.group_by("lane", "lane_right").agg(shared=pl.min_horizontal("len", "len_right").sum())
        free_a, free_b = dict(enumerate(single_a)), dict(enumerate(single_b))
        for left, right, _ in shared.sort(-pl.col("shared").cast(pl.Int64), "lane", "lane_right").iter_rows():
            if left in free_a and right in free_b:
                couples.append((free_a.pop(left), free_b.pop(right)))
    return couples


def _contents(chains: Codes, lanes: list[Positions]) -> pl.DataFrame:
    numbers = np.repeat(np.arange(len(lanes)), [len(lane) for lane in lanes])
    return pl.DataFrame({"lane": numbers, "chain": chains[np.concatenate(lanes)]}).group_by("lane", "chain").len()
