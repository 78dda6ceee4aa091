"""Logs the lines at which a script seeds a generator, makes one without a seed, or draws from a global one.

A script imports this before its first line, so it uses only the standard library.
"""

from __future__ import annotations

import enum
import functools
import numbers
import os
import random
import sys
import zlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from workbench.core import lineage
from workbench.core.after_import import once_imported
from workbench.core.watching import watch, watch_compiled_method
from workbench.execution.injection.script_lines import scripts_line

_RANDOM_STATE, _ANY_GENERATOR = "numpy.random.RandomState", "a generator"
_SEEDERS = {
    "random": ("seed",),
    "numpy.random": ("seed", "default_rng"),
    "torch": ("manual_seed",),
    "jax.random": ("key", "PRNGKey"),
}
_OF_COMPILED_CLASSES = {
    "numpy.random": ("MT19937", "_legacy_seeding", _RANDOM_STATE),
    "torch": ("Generator", "manual_seed", "torch.Generator.manual_seed"),
}
"""The class and the method through which a generator of one's own is seeded, and the name that a script calls."""
_DRAWS = {
    "random": "random uniform randint randrange randbytes choice choices sample shuffle gauss triangular betavariate "
    "binomialvariate expovariate gammavariate lognormvariate normalvariate paretovariate vonmisesvariate "
    "weibullvariate",
    "numpy.random": "rand randn random random_sample ranf sample uniform normal randint random_integers bytes choice "
    "shuffle permutation beta binomial chisquare dirichlet exponential f gamma geometric gumbel hypergeometric laplace "
    "logistic lognormal logseries multinomial multivariate_normal negative_binomial noncentral_chisquare noncentral_f "
    "pareto poisson power rayleigh standard_cauchy standard_exponential standard_gamma standard_normal standard_t "
    "triangular vonmises wald weibull zipf",
}
_OF_A_GENERATOR = {"random", "secrets"}
"""The modules through which a new generator asks for entropy. Names and tokens take other ways."""


class Event(enum.StrEnum):
    SEEDED = enum.auto()
    UNSEEDED = enum.auto()
    DRAWN = enum.auto()
    REPLACED = enum.auto()
    """Its name is the seed that the script gave, and may print."""


def without_discarded_entropy(entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """`RandomState(seed)` first makes a generator without a seed, and then seeds that."""
    seeded = {(e["file"], e["line"]) for e in entries if (e["event"], e["name"]) == (Event.SEEDED, _RANDOM_STATE)}
    return [each for each in entries if each["name"] != _ANY_GENERATOR or (each["file"], each["line"]) not in seeded]


class SeedWatcher:
    """Each line is logged once in a process. A seed that is given at one of the `fixed` lines is replaced by `seed`."""

    def __init__(self, log: Callable[..., None], fixed: Sequence[Sequence[Any]], seed: int = 0) -> None:
        self._log, self._fixed, self._replacement = log, [list(line) for line in fixed], seed
        self._seen: set[tuple[Any, ...]] = set()
        self._watch(random)
        watch(random.Random, "seed", functools.partial(self._seed, "random.Random", 1))
        watch(random, "_urandom", self._entropy)
        once_imported({name: self._watch for name in _SEEDERS if name != "random"})

    def _watch(self, module: ModuleType) -> None:
        name = module.__name__
        for function in _SEEDERS[name]:
            watch(module, function, functools.partial(self._seed, f"{name}.{function}", 0))
        if name in _OF_COMPILED_CLASSES:
            owner, method, shown = _OF_COMPILED_CLASSES[name]
            watch_compiled_method(getattr(module, owner), method, functools.partial(self._seed, shown, 1))
        for function in vars(module).keys() & _DRAWS.get(name, "").split():
            watch(module, function, functools.partial(self._draw, name))

    def _seed(self, name: str, position: int, original: Any, *args: Any, **kwargs: Any) -> Any:
        seed = args[position] if len(args) > position else kwargs.get("seed", kwargs.get("a"))
        # A loader seeds its workers from PyTorch's generator, which is watched itself.
        callers = lineage.callers()
        if (line := scripts_line()) is None or callers[-1].startswith("torch.") or "tempfile" in callers:
            return original(*args, **kwargs)
        if seed is None:
            self._note(Event.UNSEEDED, name, line)
        elif isinstance(seed, numbers.Number | str | bytes | list | tuple) or hasattr(seed, "tolist"):
            if line in self._fixed:
                self._note(Event.REPLACED, str(seed), line)
                others = {key: value for key, value in kwargs.items() if key not in ("seed", "a")}
                args, kwargs, seed = (*args[:position], self._replacement), others, self._replacement
            self._note(Event.SEEDED, name, line, zlib.crc32(repr(seed).encode()))
        return original(*args, **kwargs)

    def _entropy(self, original: Any, size: int) -> Any:
        """As `RandomState()` and `SeedSequence()` ask for it, whose calls cannot be wrapped."""
        if _OF_A_GENERATOR.issuperset(lineage.callers()[:-1]) and (line := scripts_line()) is not None:
            self._note(Event.UNSEEDED, _ANY_GENERATOR, line)
        return original(size)

    def _draw(self, name: str, original: Any, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(2)
        if (place := (os.getpid(), id(caller.f_code), caller.f_lasti)) not in self._seen:
            self._seen.add(place)
            if (line := scripts_line()) is not None:
                self._note(Event.DRAWN, name, line)
        return original(*args, **kwargs)

    def _note(self, event: Event, name: str, line: list[Any], seed: int = 0) -> None:
        if (key := (os.getpid(), event, name, *line)) not in self._seen:
            self._seen.add(key)
            self._log("generator", event=event, name=name, file=line[0], line=line[1], seed=seed)
