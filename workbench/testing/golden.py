"""The assertion that a result is still the one that was recorded."""

from __future__ import annotations

import dataclasses

from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path
from workbench.measure import wording
from workbench.measure.study import Study
from workbench.testing import digest_file, running, verdict
from workbench.testing.digest_file import GoldenDigest

DEFAULT_FILE = "determinism-digests.txt"


def assert_golden(study: Study, name: str, path: PathLike = DEFAULT_FILE, *, update: bool = False) -> None:
    """Raise an AssertionError unless the study's digest is the one that the file at `path` holds for `name`.

    With `update`, record the digest instead. The file has a line for each name and device. A device that has
    no line of its own must match another device's.

    Examples
    --------
    >>> assert_golden(repeat(np.ones, (3,), runs=5), "ones", update=True)
    >>> assert_golden(repeat(np.zeros, (3,), runs=5), "ones")
    Traceback (most recent call last):
    AssertionError: ...
    """
    __tracebackhide__ = True
    if not isinstance(study, Study):
        raise WorkbenchError(f"study is a {type(study).__name__}. Give what assert_deterministic or repeat returned.")
    if not isinstance(name, str) or not name:
        raise WorkbenchError(f"name={brief(name)} is not allowed: give a text that names the check.")
    if not study.reproducible:
        raise AssertionError(f"{name} has no one digest to hold it to. {study.summary}")
    file, now = as_path(path), GoldenDigest(name, study.digest, dataclasses.replace(study.provenance, date=""))
    if update:
        changed = digest_file.record(file, now)
        running.record(f"golden digest {now.digest} {'recorded in' if changed else 'unchanged in'} {file.name}")
        return
    remedy = "run pytest with --determinism-update" if running.test else "call assert_golden with update=True"
    known = [entry for entry in digest_file.read(file) if entry.name == name]
    if not known:
        raise AssertionError(f"{file} has no golden digest for {name}. To record one, {remedy}.")
    known = [entry for entry in known if entry.key == now.key] or known
    matching = [entry for entry in known if entry.digest in (study.digest, study.verbatim_digest)]
    if not matching:
        changes = wording.environment_changes(known[0].provenance, now.provenance)
        lines = {
            "golden": f"{known[0].digest}, recorded on {known[0].provenance.device}",
            "now": f"{now.digest}, {wording.identical_in(study.runs)}",
            "changed since": changes or "neither the device nor a recorded version: look at the code and its inputs",
            "if that is right": f"{remedy}, and commit {file.name}",
        }
        raise AssertionError(verdict.message(f"{name} no longer gives its golden digest.", lines))
    running.record(f"matches the golden digest {matching[0].digest}")
