"""The generators of `workbench.random`, with their launch shapes laid open."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.parameters import BLOCK, FLOAT_DTYPE, GRID, SEED, SIZE, Parameter
from workbench.catalogue.algorithms.trial import Trial
from workbench.random.distributions import Distribution, Integers, Normal, Uniform
from workbench.random.stretch import Stretch

_LARGEST_EXACT_IN_A_BROWSER = 2**53 - 1
_STRETCH = (
    dataclasses.replace(SIZE, description="Numbers to draw"),
    dataclasses.replace(SEED, description="Chooses the sequence"),
    Parameter("offset", 0, "The position of the first number", low=0, high=_LARGEST_EXACT_IN_A_BROWSER),
)
_HIGH = Parameter("high", 1000, "The numbers run from 0 to one below this", high=_LARGEST_EXACT_IN_A_BROWSER)


def _generator(
    name: str, title: str, method: str, option: Parameter, distribution: Callable[[SimpleNamespace], Distribution]
) -> Algorithm:
    def stretch(p: SimpleNamespace) -> Stretch:
        return Stretch(distribution(p), p.seed, p.size, p.offset)

    return Algorithm(
        name=f"random_{name}",
        title=title,
        group="Random numbers",
        description=f"wb.random.{name}: {method}. Each number depends on the seed and its position alone.",
        guarantee="gpu_to_gpu",
        parameters=(GRID, BLOCK, option, *_STRETCH),
        make_inputs=lambda p, device: (),
        on_gpu=lambda p: Trial(lambda: stretch(p).on_gpu(p.grid, p.block)),
        twin=lambda p, rng: Trial(stretch(p).on_host),
        recorded_settings=({}, {"grid": 1, "block": 32}, {"grid": 1024}),
    )


ALGORITHMS = (
    _generator(
        "uniform",
        "Uniform numbers from Philox",
        "the top bits of Philox4x32-10 as a fraction",
        FLOAT_DTYPE,
        lambda p: Uniform(np.dtype(p.dtype)),
    ),
    _generator(
        "normal",
        "Normal numbers from Philox",
        "the Box-Muller transform in arithmetic that every processor rounds alike",
        FLOAT_DTYPE,
        lambda p: Normal(np.dtype(p.dtype)),
    ),
    _generator(
        "integers",
        "Integers from Philox",
        "a multiplication, with the few words that would bias it drawn again",
        _HIGH,
        lambda p: Integers(np.dtype("int64"), 0, p.high),
    ),
)
