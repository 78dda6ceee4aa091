"""Case 4, the checksum: only the first launch matches the host."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from workbench.cases import native
from workbench.cases.experiments import Experiments
from workbench.core.arrays import Array, on_device
from workbench.core.cuda import nvrtc
from workbench.core.devices import Device, require_cupy, resolve_device
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.verb import diagnose
from workbench.measure.repeat import repeat
from workbench.measure.study import Study
from workbench.views import palette, theme

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

LOGGED = (
    *(0x8442A62D, 0x8387062D, 0x0203062D, 0x26AB062D, 0xF224462D, 0x6A21462D),
    *(0xEDEC462D, 0x22EFE62D, 0xC0D4062D, 0x81FA862D, 0x7129E62D),
)
"""The report's eleven launches. Its host computed the first of these every time."""

CHALLENGE = 0x1234ABCD
THREADS = 3 << 13
LAUNCHES = 100

_BLOCK = 256
_WORDS = 1 << 12
_ROUNDS = 64
_WORD_MASK = 0xFFFF_FFFF


def arguments(device: Device = "auto") -> tuple[Array, Array]:
    """A state that holds the challenge, and a memory image."""
    xp: Any = require_cupy("The kernel") if resolve_device(device) == "gpu" else np
    image = np.arange(_WORDS, dtype=np.uint32) ** 3 * np.uint32(0x85EBCA6B)
    return xp.asarray([CHALLENGE, 0, 0], np.uint32), xp.asarray(image)


def launch(state: Array, image: Array) -> Array:
    """One launch as in the report: by the kernel on GPU arrays, and by its CPU reference on NumPy's."""
    if on_device(state):
        sizes = np.uint32(image.size), np.uint32(_ROUNDS)
        nvrtc.kernel("cases/checksum.cu", "checksum")((THREADS // _BLOCK,), (_BLOCK,), (state, image, *sizes))
    else:
        state[0] = on_host(int(state[0]), image)
    return state[0].copy()


def launch_from_the_challenge(state: Array, image: Array) -> Array:
    """The fix: upload the challenge before every launch."""
    state[0] = CHALLENGE
    return launch(state, image)


def on_host(challenge: int, image: np.ndarray) -> int:
    """The verifier's checksum."""
    value = challenge
    for number in range(_ROUNDS):
        value = ((value ^ int(image[value % image.size])) * 0x9E3779B1 + number) & _WORD_MASK
        value ^= value >> 15
    return (challenge + THREADS * value) & _WORD_MASK


def logged() -> Study:
    """The report's values, as a study of eleven runs. Nothing is measured here."""
    values = iter(np.array(LOGGED, np.uint32))
    study = repeat(lambda: next(values), runs=len(LOGGED), keep=1 << 10, progress=False)
    provenance = Provenance("recorded", "the reporter's GPU")
    return dataclasses.replace(study, provenance=provenance, title="the logged launches", code="")


def fixed_low_bits(study: Study) -> int:
    """How many of the lowest bits never changed."""
    flips = study.outputs[0].flips
    return int(np.flatnonzero(flips)[0]) if flips.any() else len(flips)


def against_the_host(study: Study) -> pl.DataFrame:
    """A row per launch, beside the host's checksum applied once, and applied once for each launch so far."""
    image, iterated = arguments("cpu")[1], [CHALLENGE]
    for _ in range(study.runs):
        iterated.append(on_host(iterated[-1], image))
    rows = [(run, int(study.output(run)), iterated[1], iterated[run + 1]) for run in range(study.runs)]
    frame = [(run, *(f"{value:08x}" for value in values)) for run, *values in rows]
    return pl.DataFrame(frame, ["launch", "device", "host_once", "host_iterated"], orient="row")


def plot_against_the_host(study: Study, launches: int = 12) -> Figure:
    """The first launches' checksums, over the host's two predictions."""
    table, title = against_the_host(study).head(launches), "The device's checksum, and the host's"
    figure = theme.figure(title, study.provenance, height=300, xaxis_title="launch")
    looks = {
        "host_once": {"name": "host", "mode": "lines", "line": {"color": palette.GREY, "dash": "dot"}},
        "host_iterated": {"name": "host, fed its own answer", "marker": {"symbol": "circle-open", "size": 14}},
        "device": {"name": "device", "marker": {"size": 7, "color": palette.ORANGE}},
    }
    for column, look in looks.items():
        values = table[column].str.to_integer(base=16)
        figure.add_scatter(y=values, hovertext=table[column], hoverinfo="text+name", **{"mode": "markers"} | look)
    quarters = [0, 1 << 30, 2 << 30, 3 << 30, _WORD_MASK]
    ticks = {"tickvals": quarters, "ticktext": [f"{value:08x} " for value in quarters]}
    return figure.update_yaxes(range=[-(1 << 28), 17 << 28], **ticks).update_layout(colorway=[palette.BLUE])


def _launches(fn: Callable[[Array, Array], Array]) -> Study:
    fn(*arguments("gpu"))  # compiles, on a state of its own
    return repeat(fn, arguments("gpu"), runs=LAUNCHES, keep=1 << 10)


_EXPERIMENTS = Experiments(
    "checksum",
    {
        "launches": lambda: _launches(launch),
        "diagnosis": lambda: diagnose(launch, arguments("gpu")),
        "fixed_launches": lambda: _launches(launch_from_the_challenge),
        "fixed_diagnosis": lambda: diagnose(launch_from_the_challenge, arguments("gpu")),
        "native": lambda: native.audited("checksum"),
    },
    can_run=lambda name: name != "native" or native.has_nvcc(),
)
result, record = _EXPERIMENTS.result, _EXPERIMENTS.record
