"""Compares damaged copies of logs for a while: `python -m tests.measure.logs.fuzz SECONDS [FILE ...]`.

Only WorkbenchError may come out. Each other error is printed with the seed that makes it again.
"""

import random
import sys
import warnings
from contextlib import suppress

import workbench as wb
from tests.measure.logs import writers
from tests.measure.traces.fuzz import damaged, fuzz


def compare_damaged(content, seed, folder):
    """A damaged log equals itself unless it is cut, and its comparison with the whole one can be shown."""
    (whole := folder / "whole").write_bytes(content)
    (path := folder / "damaged").write_bytes(damaged(content, random.Random(seed)))
    with suppress(wb.WorkbenchError):
        itself = wb.compare_logs([path, path])
        assert itself.equal or itself.cut
    with suppress(wb.WorkbenchError), warnings.catch_warnings(action="ignore"):
        wb.read_output(path)
    with suppress(wb.WorkbenchError):
        drift = wb.compare_logs([whole, path][:: 1 if seed % 2 else -1])
        assert drift.within(1e300, 1e300) >= drift.equal
        assert drift._repr_html_()
        assert drift.plot().layout.title.text


if __name__ == "__main__":
    logs = {name: write(writers.run(1)).encode() for name, write in writers.FORMATS.items()}
    sys.exit(fuzz(compare_damaged, logs, sys.argv[1:]))
