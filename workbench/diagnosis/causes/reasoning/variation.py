"""Names the variation that timing leaves: another order, another rounding, or a race.

Size alone decides nothing. Each leaf is tried on other inputs, since rounding needs inexact sums and a race does not.

    The values that vary are copies of inputs                      race
    Exact sums end it, and it is small                             rounding
    Exact sums still lose whole addends                            race
    Float64 shrinks it, or it stays small on perturbed inputs      rounding
    It is large, but the first value to differ does so slightly    rounding, magnified
    It is large on every input                                     race, if there is more to go by than its size
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from workbench.core.leaf import Leaf
from workbench.diagnosis.causes.evidence import Evidence
from workbench.diagnosis.known_causes import Cause
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, output_names, varying_paths
from workbench.execution.samples import Samples
from workbench.execution.separation import reordered, same_items

ROUNDING, ORDER, RACE, UNKNOWN = Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER, Cause.RACE, Cause.UNKNOWN

_SHRINKAGE = 1e4
_LEAST_RUNS = 12
_FLOAT16_MANTISSA, _FLOAT32_MANTISSA = 10, 23
_ENDS_WHEN_EXACT = "The variation is in the last digits, and ends when the addends sum exactly."


class InputChange(enum.Enum):
    EXACT = "exactly summable inputs"
    PERTURBED = "perturbed inputs"
    ZERO = "zero inputs"
    WIDER = "float64 inputs"


class InputTrial(NamedTuple):
    change: InputChange
    outcomes: list[Outcome]

    def varies(self, path: str) -> bool:
        return path in varying_paths(self.outcomes)


class FloatInputs(NamedTuple):
    """The floats that the call reads."""

    are_exact: bool
    """Whether all are small whole numbers, which sum exactly as they are."""
    addend: float
    """The size of a typical value, in the array where that is least."""
    quantum: float
    """The least step among the exactly summable inputs."""
    mantissa_bits: int


class Trials(Protocol):
    """What the rules may ask of the function. Each answer costs runs, so they ask only when they must."""

    is_concurrent: bool
    """Whether anything ran in parallel."""
    has_own_parallel_code: bool
    """Whether the user wrote a kernel or started a thread, and did not only call libraries."""
    has_one_schedule: bool
    """Whether all runs were made under the same controls."""

    @property
    def inputs(self) -> FloatInputs: ...

    def are_inputs(self, values: np.ndarray) -> np.ndarray: ...

    def on(self, change: InputChange, path: str) -> InputTrial | None:
        """None unless the change could be made, left numbers in this leaf, and had runs enough to tell."""

    @property
    def first_difference(self) -> tuple[str, list[Leaf]] | None:
        """Where a traced run first differs from another, and the two values."""


class Explanation(NamedTuple):
    cause: Cause
    reason: str
    trial: InputTrial | None = None
    is_direct: bool = False
    """Whether the race itself was seen, and not only a variation too large for anything else."""


def explain(outcomes: list[Outcome], paths: list[str], trials: Trials) -> Iterator[Evidence]:
    """The causes for which `outcomes` vary at `paths`."""
    rules = _Rules(outcomes, trials)
    moved = reordered(outcomes, paths)
    found: dict[tuple[Cause, str, str, bool], list[str]] = defaultdict(list)
    made = {}
    for path in sorted(paths, key=lambda path: not rules.is_float(path)):  # floats may explain what is made of them
        explanations = rules.of_order(path, moved[path]) if path in moved else rules.of_values(path, bool(moved))
        for cause, reason, trial, is_direct in explanations:
            name = trial.change.value if trial else "compare the items, not their places" if path in moved else ""
            found[cause, reason, name, is_direct].append(path)
            made[name] = trial
    for (cause, reason, name, is_direct), where in found.items():
        treated = Count.at(trial.outcomes, where) if (trial := made[name]) else None
        baseline, subject = Count.at(outcomes, where), output_names(where)
        yield Evidence(reason, baseline, treated, cause, subject, name, outputs=tuple(where), is_direct=is_direct)


class _Rules:
    def __init__(self, outcomes: list[Outcome], trials: Trials) -> None:
        self._outcomes, self._trials = outcomes, trials
        self._is_amplified = False

    def is_float(self, path: str) -> bool:
        return any(path in each.leaves and each.leaves[path].format.kind == "float" for each in self._outcomes)

    def of_order(self, path: str, keeps_bits: bool) -> Iterator[Explanation]:
        samples = Samples.of(self._outcomes, path)
        if samples is not None and samples.changed_share < 0.5:  # such as a ranking by sums that are nearly tied
            exact = self._trials.on(InputChange.EXACT, path)
            if exact and not exact.varies(path) and (first := self._first_divergence) and first.cause == ROUNDING:
                yield first._replace(trial=exact)
                return
        yield Explanation(ORDER, "Every run holds the same items, in other places.")
        if not keeps_bits:
            yield Explanation(ROUNDING, "Once sorted, the items still differ, in their last digits only.")

    def of_values(self, path: str, beside_order: bool) -> Iterator[Explanation]:
        samples = Samples.of(self._outcomes, path)
        guess = self._judge(path, samples)
        if guess.cause in (RACE, UNKNOWN) and self._trials.is_concurrent:
            guess = self._second_look(path, samples, guess, beside_order)
        yield guess
        if guess.cause == RACE and (exact := self._rounds_elsewhere(path)) is not None:
            yield Explanation(
                ROUNDING, "Beside the race, there is variation in the last digits, which exact inputs end.", exact
            )

    def _judge(self, path: str, samples: Samples | None) -> Explanation:
        """From the most telling sign to the least: copied inputs, exact sums, higher precision, other inputs."""
        if not self._trials.is_concurrent:
            return self._judge_without_timing(path)
        if samples is not None and self._is_chosen_from_inputs(samples):
            return Explanation(
                RACE,
                "The values that vary are copies of different inputs, not sums: the last writer wins.",
                is_direct=True,
            )
        is_small = not self._exceeds_rounding(self._outcomes, path)
        exact = self._trials.on(InputChange.EXACT, path)
        if exact is not None and not exact.varies(path):
            if is_small or (
                samples is not None and samples.is_float and not self._exceeds_rounding_in_float32(samples)
            ):
                return Explanation(ROUNDING, _ENDS_WHEN_EXACT, exact)
        elif self._loses_contributions(samples, exact, path):
            return Explanation(
                RACE, "Whole contributions are lost or swapped, even where no sum is rounded.", exact, True
            )

        wider = self._trials.on(InputChange.WIDER, path)
        if wider is not None and self._shrinks(samples, wider, path):
            return Explanation(ROUNDING, "In float64 the variation is gone, or over 10,000 times smaller.", wider)
        perturbed = self._trials.on(InputChange.PERTURBED, path)
        is_small_exact = exact is None or not self._exceeds_rounding(exact.outcomes, path)
        if perturbed is None:
            if is_small and is_small_exact:
                return Explanation(ROUNDING, "Only the last digits vary.", exact)
        elif not self._exceeds_rounding(perturbed.outcomes, path):
            if exact is not None and not exact.varies(path):
                return Explanation(ROUNDING, "Exact addends end the variation; the given inputs magnify it.", exact)
            if is_small or is_small_exact:
                return Explanation(ROUNDING, "On other inputs too, only the last digits vary.", perturbed)
        if exact is not None and not exact.varies(path):
            return Explanation(
                UNKNOWN, "Exact inputs end the variation, but it is far too large for rounding alone.", exact
            )
        return Explanation(
            RACE, "The variation is far beyond rounding, on every kind of input tried.", perturbed or exact
        )

    def _judge_without_timing(self, path: str) -> Explanation:
        """Addresses can order a sum too, as in a set of objects. But other inputs also move the heap, so that a
        variation may end by luck: it must first be seen again on inexact ones."""
        if not self._exceeds_rounding(self._outcomes, path):
            perturbed, exact = self._trials.on(InputChange.PERTURBED, path), self._trials.on(InputChange.EXACT, path)
            is_seen_again = (
                perturbed and perturbed.varies(path) and not self._exceeds_rounding(perturbed.outcomes, path)
            )
            if is_seen_again and exact and not exact.varies(path):
                return Explanation(ROUNDING, _ENDS_WHEN_EXACT, exact)
        return Explanation(UNKNOWN, "It varies with everything fixed, though nothing was seen to run in parallel.")

    def _second_look(self, path: str, samples: Samples | None, guess: Explanation, beside_order: bool) -> Explanation:
        """A large variation need not be a race: it may have grown from a small one, or come from outside."""
        is_diffuse = samples is not None and samples.changed_share > 0.5
        if samples is not None and samples.share_of_new_values < 0.5 and self._trials.on(InputChange.WIDER, path):
            is_diffuse = False  # few values, which float64 did not calm either
        rests_on_size = self._rests_on_size(guess, path)
        may_be_grown = guess.cause == UNKNOWN or self._is_amplified or rests_on_size
        may_be_grown |= is_diffuse and self.is_float(path) and not guess.is_direct
        if (may_be_grown or not beside_order) and (first := self._first_divergence) is not None:
            if first.cause == ROUNDING and may_be_grown:
                self._is_amplified |= is_diffuse
                return first
            if first.cause == ORDER and not beside_order:
                return first
            if first.cause == RACE and guess.cause == UNKNOWN and self._trials.on(InputChange.WIDER, path):
                return first
        if samples is not None and self._trials.has_one_schedule and self._is_entropy(samples, path, guess.is_direct):
            return Explanation(
                UNKNOWN, "The values never repeat, whatever the inputs. A clock or a seed in a kernel could do that."
            )
        if rests_on_size and self._first_divergence is None:
            reason = "The variation is large. The evidence cannot tell a race from rounding that later steps magnify."
            return Explanation(UNKNOWN, reason, guess.trial)
        return guess

    def _rests_on_size(self, guess: Explanation, path: str) -> bool:
        """Whether it accuses a library of a race, though the variation was not seen to stay large in float64."""
        if guess.cause != RACE or guess.is_direct or self._trials.has_own_parallel_code:
            return False
        wider = self._trials.on(InputChange.WIDER, path)
        return wider is None or not self._exceeds_rounding(wider.outcomes, path)

    def _exceeds_rounding(self, outcomes: list[Outcome], path: str) -> bool:
        if (samples := Samples.of(outcomes, path)) is None:
            return path in varying_paths(outcomes)
        return bool(
            samples.beyond_rounding(
                self._trials.inputs.addend, max(self._trials.inputs.mantissa_bits, _FLOAT32_MANTISSA)
            ).any()
        )

    def _exceeds_rounding_in_float32(self, samples: Samples) -> bool:
        return bool(samples.beyond_rounding(self._trials.inputs.addend, _FLOAT32_MANTISSA).any())

    def _is_chosen_from_inputs(self, samples: Samples) -> bool:
        """The control is the values nearby: among millions of inputs, any value may be one by chance."""
        if not samples.is_float or samples.format.width < 32 or self._trials.inputs.are_exact:
            return False
        values = np.unique(samples.values[:, samples.varies][:, :32])
        values = values[np.isfinite(values) & (values != 0)]
        ulps = np.ldexp(1.0, np.frexp(values)[1] - 1 - samples.mantissa_bits)
        nearby = np.setdiff1d(values[:8, None] + ulps[:8, None] * np.arange(-16, 17), values)
        found = self._trials.are_inputs(np.concatenate([values, nearby]))
        chance = (found[values.size :].sum() + 1) / (nearby.size + 2)
        return bool(found[: values.size].all() and chance**values.size < 1e-3)

    def _loses_contributions(self, samples: Samples | None, exact: InputTrial | None, path: str) -> bool:
        if samples is None or not samples.is_float:
            return False
        least_step = self._trials.inputs.quantum**2 / 16
        if self._trials.inputs.are_exact:
            return samples.changes_in_whole_steps(least_step)
        on_exact = None if exact is None else Samples.of(exact.outcomes, path)
        if on_exact is None or not on_exact.changes_in_whole_steps(least_step):
            return False
        # Spare digits that inexact inputs leave too come from a narrower type inside, not from exact sums.
        return not samples.changes_in_whole_steps(0) or bool(samples.beyond_rounding(0, _FLOAT16_MANTISSA).any())

    def _shrinks(self, samples: Samples | None, wider: InputTrial, path: str) -> bool:
        after = Samples.of(wider.outcomes, path)
        if samples is None or after is None or not samples.is_float:
            return not wider.varies(path)
        if not wider.varies(path):  # wider arrays lie elsewhere and are timed otherwise, which can end any fault
            return not self._exceeds_rounding(self._outcomes, path)
        return bool(after.spread.max() * _SHRINKAGE < samples.spread.max())

    def _rounds_elsewhere(self, path: str) -> InputTrial | None:
        """The exact trial, if it calms a part of the variation of a leaf that also races."""
        exact, perturbed = self._trials.on(InputChange.EXACT, path), self._trials.on(InputChange.PERTURBED, path)
        if exact is None or perturbed is None or min(len(exact.outcomes), len(perturbed.outcomes)) < _LEAST_RUNS:
            return None
        both = Samples.of(perturbed.outcomes + exact.outcomes, path)
        if both is None or not both.is_float:
            return None
        inexact, on_exact = (
            both.rows(slice(*ends)) for ends in ([len(perturbed.outcomes)], [len(perturbed.outcomes), None])
        )
        tolerance = 64 * np.fmax(np.abs(inexact.low), np.abs(inexact.high)) * 2.0**-inexact.mantissa_bits
        calmed = inexact.varies & (inexact.spread <= tolerance) & ~on_exact.varies
        if calmed.sum() >= max(8, inexact.varies.sum() / 20):
            return exact
        # A race that is rare leaves most runs alone. They then differ in their last digits, or not at all if exact.
        gaps, exact_gaps = (np.diff(np.sort(each.values, axis=0), axis=0) for each in (inexact, on_exact))
        rounds = (((gaps > 0) & (gaps <= tolerance)).mean(axis=0) > 0.3) & ((exact_gaps == 0).mean(axis=0) > 0.5)
        return exact if self._trials.has_one_schedule and rounds.sum() > inexact.varies.sum() / 2 else None

    def _is_entropy(self, samples: Samples, path: str, is_direct: bool) -> bool:
        if len(samples.bits) < 8:
            return False
        steps = np.diff(samples.values[:, samples.varies], axis=0)
        if (steps > 0).all():
            return True
        if is_direct or samples.share_of_new_values < 1:
            return False
        zero = self._trials.on(InputChange.ZERO, path)
        left = samples if zero is None else Samples.of(zero.outcomes, path)
        if left is None or left.share_of_new_values < 1:
            return False
        return not left.changes_in_whole_steps(0) if left.is_float else bool(left.spread.max() > 1 << 24)

    @property
    def _first_divergence(self) -> Explanation | None:
        if self._trials.first_difference is None:
            return None
        where, leaves = self._trials.first_difference
        samples = Samples.of_leaves(leaves)
        if samples is not None and not samples.beyond_rounding(self._trials.inputs.addend).any():
            return Explanation(
                ROUNDING, f"The first value to differ, {where}, does so in its last digits. Later steps magnify that."
            )
        if same_items(leaves):
            return Explanation(ORDER, f"The first value to differ, {where}, holds the same items in another order.")
        return Explanation(RACE, f"The first value to differ, {where}, is far beyond rounding already, in float64 too.")
