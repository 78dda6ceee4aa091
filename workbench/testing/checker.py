"""What the plugin's fixture and marker do. It is imported only for a test that uses one of them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import pytest

from workbench.core.errors import WorkbenchError, brief, require_choice
from workbench.measure.study import Study
from workbench.testing.golden import DEFAULT_FILE, assert_golden
from workbench.testing.guard import assert_deterministic

_OPTIONS = (*list(inspect.signature(assert_deterministic).parameters)[3:], "golden")


class Checker:
    """`assert_deterministic` with the options of the test's markers, and with `golden=`."""

    def __init__(self, test: pytest.Item) -> None:
        self._test = test
        self._golden_names: set[str] = set()
        self._defaults: dict[str, Any] = {}
        for marker in reversed(list(test.iter_markers("determinism"))):  # the module's first, the test's own last
            if marker.args:
                raise WorkbenchError(f"The determinism marker takes only keywords, as in runs={marker.args[0]!r}.")
            for name in marker.kwargs:
                require_choice("option", name, _OPTIONS)
            self._defaults = _overridden(self._defaults, dict(marker.kwargs))

    def __call__(self, fn: Callable[..., Any], args: Sequence[Any] = (), **options: Any) -> Study:
        __tracebackhide__ = True
        options = _overridden(self._defaults, options)
        name = self._golden_name(options.pop("golden", False))
        study = assert_deterministic(fn, args, **options)
        if name is not None:
            config = self._test.config
            path = config.rootpath / (config.getini("determinism_digests") or DEFAULT_FILE)
            assert_golden(study, name, path, update=config.getoption("determinism_update"))
        return study

    def repeat_test(self, test: pytest.Function) -> None:
        """Repeat the test's own body, with its fixtures, and compare what it returns."""
        __tracebackhide__ = True
        body = test.obj
        if inspect.iscoroutinefunction(body):
            raise WorkbenchError(f"{test.name} is async, so the marker cannot repeat it. Use the determinism fixture.")
        fixtures = {name: test.funcargs[name] for name in inspect.signature(body).parameters if name in test.funcargs}

        @functools.wraps(body)
        def returning(*values: Any) -> Any:
            __tracebackhide__ = True
            if (output := body(**dict(zip(fixtures, values, strict=True)))) is None:
                raise WorkbenchError(
                    f"{test.name} returned nothing to compare. Return its result, or use the determinism fixture."
                )
            return output

        self(returning, tuple(fixtures.values()))

    def _golden_name(self, golden: Any) -> str | None:
        if golden is False:
            return None
        if golden is not True and not (isinstance(golden, str) and golden):
            raise WorkbenchError(f"golden={brief(golden)} is not allowed: give True, or a name for this check.")
        name = self._test.nodeid + ("" if golden is True else f"::{golden}")
        if name in self._golden_names:
            raise WorkbenchError(f"{name} has two golden checks. Give each a name of its own, as in golden='loss'.")
        self._golden_names.add(name)
        return name


def _overridden(defaults: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """`runs` and `rate` are one choice, so either replaces both."""
    how_often = {"runs", "rate"}
    dropped = how_often if how_often & options.keys() else set()
    return {name: value for name, value in defaults.items() if name not in dropped} | options
