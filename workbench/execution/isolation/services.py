"""Keeps a run from acting beyond this process tree, where no isolation reaches: trackers, schedulers and daemons."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from workbench.core.errors import WorkbenchError

_OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_SILENT": "true",  # its closing chart is drawn from a random sample
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "offline",
}
_REMOTE_LAUNCHERS = ("srun", "sbatch", "qsub", "bsub", "ssh", "pdsh", "docker", "kubectl")


def offline_trackers(environment: Mapping[str, str]) -> dict[str, str]:
    variables = {name: value for name, value in _OFFLINE.items() if environment.get(name) != "disabled"}
    if environment.get("MLFLOW_TRACKING_URI", "file").partition(":")[0] not in ("file", "sqlite"):
        variables["MLFLOW_TRACKING_URI"] = ""  # its default is in the working folder
    return variables


class RemoteLaunchers:
    """Stands in for the programs that have another process, or another machine, do the work."""

    def __init__(self, program: str, environment: Mapping[str, str], scratch: Path) -> None:
        if Path(program).name in _REMOTE_LAUNCHERS:
            raise _refusal(Path(program).name)
        path, folder = environment.get("PATH", os.defpath), scratch / "bin"
        self._called = scratch / "remote-launcher"
        self.variables: dict[str, str] = {}
        for name in _REMOTE_LAUNCHERS:
            if shutil.which(name, path=path):
                folder.mkdir(exist_ok=True)
                (folder / name).write_text(f"#!/bin/sh\nprintf {name} > {shlex.quote(str(self._called))}\nkill 0\n")
                (folder / name).chmod(0o700)
                self.variables = {"PATH": os.pathsep.join([str(folder), path])}

    def require_unused(self) -> None:
        if self._called.exists():
            raise _refusal(self._called.read_text())


def _refusal(name: str) -> WorkbenchError:
    return WorkbenchError(
        f"The command uses {name}, and what that starts would write to your real files, so it was not started. "
        f"Put workbench inside, as in `{name} ... workbench run -- COMMAND`, or give --in-place or in_place=True."
    )
