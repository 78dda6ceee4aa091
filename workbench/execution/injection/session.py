"""Has a program load the library and the agent, and gives back what they log."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from workbench.core import devices
from workbench.core.cuda import nvrtc
from workbench.core.errors import WorkbenchError
from workbench.core.files import cache_path
from workbench.core.frameworks import PACKAGES
from workbench.execution.injection import build
from workbench.execution.injection.agent import LIBRARY, PREFIX, Mode
from workbench.execution.injection.logs import LOCAL_RANK, RANK_VARIABLES
from workbench.formats.runs.layout import Level, Window

_PACKAGE = Path(__file__).parents[2]
_STARTUP = Path(__file__).with_name("startup")
_NO_GRAPHS = "--xla_gpu_enable_command_buffer="


class Injection(ExitStack):
    """A folder for the logs, and the variables that make a program write them.

    Where kernels cannot be watched, `why_no_kernels` says so, and only the agent is loaded.
    """

    def __init__(self, *, with_kernels: bool = True, within: Path | None = None, kept: Path | None = None) -> None:
        """The folder is a temporary one `within` another, unless one is given that is to be `kept`."""
        super().__init__()
        self.folder = kept or Path(self.enter_context(tempfile.TemporaryDirectory(prefix="workbench-", dir=within)))
        self.why_no_kernels: str | None = None
        self.has_driver = devices.driver_version() is not None
        self._variables = {
            f"{PREFIX}FOLDER": str(self.folder),
            f"{PREFIX}RANK_VARIABLES": " ".join([*RANK_VARIABLES, LOCAL_RANK]),
            f"{PREFIX}LIBRARIES": " ".join(dict.fromkeys(PACKAGES.values())),
        }
        try:
            self._variables |= self._prepare_library() if with_kernels else {}
        except WorkbenchError as error:
            self.why_no_kernels = str(error)

    def variables(self, mode: Mode, *, is_paused: bool = False) -> dict[str, str]:
        """A child of our own starts paused, and calls the agent itself."""
        zeroing = {f"{PREFIX}FILL": "0"} if mode is Mode.DIGESTS else {}  # or what nothing wrote would differ
        return self._variables | zeroing | {f"{PREFIX}MODE": Mode.PAUSED if is_paused else mode}

    def program_variables(self, mode: Mode, given: Mapping[str, str]) -> dict[str, str]:
        """To add to the `given` environment of any program."""
        found = self.variables(mode)
        if mode is Mode.ACTIVITY:
            return found
        found |= _loading_the_agent(given)
        return found if mode is Mode.PAUSED else found | visible_kernels(given)

    def skip(self, symbol: str, reason: str) -> None:
        """Have later runs leave this kernel alone."""
        with (self.folder / "skipped").open("a", encoding="utf-8") as file:
            file.write(f"{symbol}\n{reason}\n")

    def clear(self) -> None:
        """Empty the logs of the runs so far."""
        for path in self.folder.glob("[0-9]*"):
            os.truncate(path, 0)  # a child that lives on has its files open

    def _prepare_library(self) -> dict[str, str]:
        build.require_driver()
        variables = _loading_the_library()
        runtime = sys.modules["cupy"].cuda.runtime  # a `Device` would make a context, and take the program's memory
        gpus = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
        for arch in {f"{gpu['major']}{gpu['minor']}" for gpu in gpus}:
            (self.folder / f"sm_{arch}").write_bytes(nvrtc.compile_cubin("injection/chunks.cu", arch, {}))
        return variables


def with_exact_atomics() -> dict[str, str]:
    """To add to an environment, so that each kernel that has PTX is launched with exact atomics, or else is named."""
    build.require_recent_driver()
    return _loading_the_library() | {
        f"{PREFIX}EXACT": str(plans_folder()),
        f"{PREFIX}PYTHON": sys.executable,
        f"{PREFIX}PYTHONPATH": os.pathsep.join([str(_PACKAGE.parent), *_given_python_path()]),
    }


def plans_folder() -> Path:
    """Where the library keeps the answers of `exact_plan`. They hold for this version of all that makes them."""
    sources = [*(_PACKAGE / "core/cuda").rglob("*.py"), Path(__file__).with_name("exact_plan.py")]
    texts = [path.read_text(encoding="utf-8") for path in sorted(sources)]
    kernels = [nvrtc.sources(file) for file in ("exact_atomics/add.cu", "injection/exact/settle.cu")]
    folder = cache_path(repr((texts, kernels, sys.executable, devices.driver_version())), "")
    with suppress(OSError):  # each run then asks anew
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _given_python_path() -> list[str]:
    return [os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]


def _loading_the_library() -> dict[str, str]:
    if os.environ.get(LIBRARY):
        raise WorkbenchError(f"Kernels cannot be watched under another tool, which has set {LIBRARY}. Leave that tool.")
    library = build.build_library(toolkit := build.find_toolkit())
    return {LIBRARY: str(library), f"{PREFIX}CUPTI": str(toolkit.cupti)}


def running_code(code: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """To add to the `given` environment, so that each Python runs the code for a library once it has imported that."""
    return _loading_the_agent(given) | {f"{PREFIX}CODE": json.dumps(code)}


def recording(
    folder: Path, level: Level, window: Window, given: Mapping[str, str], probing: Mapping[str, object] | None = None
) -> dict[str, str]:
    """To add to the `given` environment, so that each Python that imports PyTorch is recorded."""
    with suppress(WorkbenchError):  # that only costs time, and `doctor` tells of it
        build.build_speedups()
    return _loading_the_agent(given) | {f"{PREFIX}RECORD": json.dumps([str(folder), level, window, probing or {}])}


def _loading_the_agent(given: Mapping[str, str]) -> dict[str, str]:
    others = [folder for folder in given.get("PYTHONPATH", "").split(os.pathsep) if folder != str(_STARTUP)]
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.pathsep.join(others)]))}


def visible_kernels(given: Mapping[str, str]) -> dict[str, str]:
    """XLA would put its kernels into graphs, and take so much memory that none is left for a copy."""
    flags = " ".join([_NO_GRAPHS, given.get("XLA_FLAGS", "")]).strip()
    return {"XLA_FLAGS": flags, "XLA_PYTHON_CLIENT_PREALLOCATE": given.get("XLA_PYTHON_CLIENT_PREALLOCATE", "false")}
