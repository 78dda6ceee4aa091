"""`workbench lab` never replaces a user's copy of a notebook, so what released ones import must stay."""

import inspect
import pkgutil

from tests.released.promises import broken, extend, signature_lines

CASES = {
    "nvbit": "experiment reported_runs",
    "gpgpusim": "EARLY_HOST LATE_HOST Simulation.inner_loop Simulation.simulator TWO_STREAMS VERSIONS compare cycles "
    "instructions log scorecard simulate trace",
    "cub": "costs plot_onset result trade",
    "checksum": "LOGGED against_the_host arguments fixed_low_bits launch logged result",
    "kokkos": "LAYERS costs plot_locks result tally",
    "pipeline": "WIDTH arguments average average_or_zero embed result sum_messages sum_messages_exactly",
}


def test_counted_is_where_the_notebooks_look_for_it():
    from workbench.measure.wording import counted

    assert (counted(1, "start order"), counted(1200, "launch")) == ("1 start order", "1,200 launches")


def promises():
    for name in (f"{case}:{name}" for case, names in CASES.items() for name in names.split()):
        value = pkgutil.resolve_name(f"workbench.cases.{name}")
        yield from signature_lines(name, value if callable(value) else None)
        if inspect.ismethod(value) and name.endswith(":result"):
            yield from (f"{name} {experiment!r}" for experiment in value.__self__.by_name)


def test_the_cases_keep_what_the_notebooks_use():
    assert broken("cases.txt", promises()) == set()


if __name__ == "__main__":
    extend("cases.txt", promises())
