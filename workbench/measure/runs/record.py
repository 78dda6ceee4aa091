"""Begins a recording, of this process or of a program."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.core import devices
from workbench.core.errors import WorkbenchError, require_choice
from workbench.core.files import PathLike, as_path
from workbench.core.privacy import scrub_command
from workbench.core.usercode import UserCode
from workbench.execution.injection import session
from workbench.execution.injection.agent import Mode
from workbench.execution.recorder import surroundings
from workbench.execution.recorder.recorder import Recorder, require_unrecorded
from workbench.formats.runs.layout import KERNELS, Level, Window
from workbench.formats.runs.writing import claim

_PYTHON = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|pytest|.*\.py")


@contextmanager
def record(folder: PathLike, level: str = "module", steps: Any = None) -> Iterator[Recorder]:
    """Record fingerprints of what the block computes, for `compare_runs`. It runs once, and for real.

    PyTorch's modules and optimizers are recorded by themselves. For other code, call `add(name, array)` and `step()`
    on what `with` gives.

    Parameters
    ----------
    folder
        A new or empty one. Under a launcher, all ranks name the same.
    level
        "step": the batch, the model's output, the loss, gradients, parameters, learning rate and generators.
        "module": also each module's inputs, outputs and their gradients. "operation": also all that each of
        PyTorch's operations reads and writes.
    steps
        The steps to record at that level, such as `range(700, 702)` or "700:702". The others are recorded at "step".

    Examples
    --------
    >>> for name, rate in [("run_a", 0.5), ("run_b", 0.25)]:
    ...     with record(name) as run:
    ...         for step in range(5):
    ...             run.add("velocity", np.full(100, 1.0 if step < 3 else rate))
    ...             run.step()
    >>> compare_runs("run_a", "run_b").first.step
    3
    """
    with recording_here(as_path(folder), level_of(level), Window.of(steps)) as recorder:
        yield recorder


def level_of(level: str) -> Level:
    return Level(require_choice("level", level, [each.value for each in Level]))


@contextmanager
def recording_here(folder: Path, level: Level, window: Window, user: UserCode | None = None) -> Iterator[Recorder]:
    require_unrecorded()
    folder = folder.absolute()
    claim(folder, level, window, None, *surroundings.rank_and_ranks())
    for_spawned_processes = session.recording(folder, level, window, os.environ)
    with Recorder(folder, level, window, user) as recorder:
        for name, value in for_spawned_processes.items():
            recorder.callback(_set_variable, name, os.environ.get(name))
            os.environ[name] = value
        yield recorder


def recording_variables(
    folder: Path, level: Level, window: Window, words: Sequence[str], given: Mapping[str, str]
) -> dict[str, str]:
    """Begin the recording of a program, and give what to add to its environment."""
    folder = folder.absolute()
    claim(folder, level, window, _shareable(words), *surroundings.rank_and_ranks())
    variables = session.recording(folder, level, window, given)
    is_python = any(_PYTHON.fullmatch(Path(word).name) for word in words)
    if devices.driver_version() is None or (is_python and level is not Level.OPERATION):
        return variables
    try:
        (folder / KERNELS).mkdir(exist_ok=True)
    except OSError as error:
        raise WorkbenchError(f"Cannot record in {folder}: {error.strerror}.") from error
    injection = session.Injection(kept=folder / KERNELS)
    if injection.why_no_kernels is None:
        return injection.variables(Mode.DIGESTS) | variables
    if not is_python:
        print(f"workbench: kernels are not recorded. {injection.why_no_kernels}", file=sys.stderr)
    return variables


def _shareable(words: Sequence[str]) -> list[str]:
    """Give the command without secrets and folders, and as far as possible so that it still runs here."""
    here = f"{Path.cwd()}{os.sep}"
    program = Path(words[0]).name if os.path.isabs(words[0]) and not words[0].startswith(here) else words[0]
    return scrub_command(re.sub(rf"(^|=){re.escape(here)}", r"\1./", word) for word in [program, *words[1:]])


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
