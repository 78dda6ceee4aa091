"""Takes a process's rows as they come, and writes them from a thread of its own once their fingerprints are done."""

from __future__ import annotations

import functools
import linecache
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.fingerprints.fingerprint import Slot, is_done, total_of
from workbench.core.privacy import described, scrub
from workbench.core.usercode import shown_path
from workbench.execution.recorder.speedups import speedups
from workbench.formats.runs.layout import Site
from workbench.formats.runs.writing import SITE_OF, SKETCH, SOURCE_SITE_OF, ProcessFiles, Row, as_csv

_INTERVAL = 0.5
_MOST_WAITING = 1 << 21
_ROWS_AT_ONCE = 1 << 14
_PATIENCE = 20.0
"""Seconds for which a process that ends waits for the GPU's next fingerprint."""


class Total(NamedTuple):
    """A row whose fingerprint is the sum of others."""

    step: int
    site: int
    size: int
    parts: Sequence[Slot]


class Journal:
    """A process that has no rows leaves no files."""

    def __init__(
        self, folder: Path, sites: Sequence[Site], writers: int, identify: Callable[[], Any], stop: Callable[[], Any]
    ) -> None:
        """`identify` is called at the first row, and `stop` at a failure."""
        self._has_failed = self.has_rows = False
        self._stop = stop
        self._files, self._sites, self._identify = ProcessFiles(folder, writers), sites, identify
        self._rows_written, self._source = 0, functools.cache(_source)
        self._as_csv = compiled.as_csv if (compiled := speedups()) else as_csv
        self._rows: deque[Row | Total] = deque()
        self.add_further = self._rows.append
        """Takes one row, without the checks of `add`. That must have had the first, and be called now and then."""
        self._entries: deque[dict[str, Any]] = deque()
        self._written_sites: set[int | None] = {None}
        self._is_closing, self._lock = threading.Event(), threading.Lock()

    def add(self, rows: Sequence[Row | Total]) -> None:
        self._rows.extend(rows)
        if rows and not self.has_rows:
            self.has_rows = True
            self._identify()
            threading.Thread(target=self._keep_writing, name="workbench recorder", daemon=True).start()
        if len(self._rows) > _MOST_WAITING:
            raise MemoryError("the disk does not keep up")

    def add_entry(self, entry: str, **fields: Any) -> None:
        self._entries.append({"entry": entry, **fields})

    def fail(self, error: BaseException) -> None:
        """Stop recording, and let the job go on."""
        if self._has_failed:
            return
        self._has_failed = True
        self._stop()
        self._is_closing.set()
        reason = described(error)
        with suppress(OSError):
            os.write(2, f"workbench: the recording ends here ({reason}). The job goes on.\n".encode())
        with suppress(OSError):
            self._files.append_entries([{"entry": "failure", "reason": reason}])
        if isinstance(error, MemoryError):  # the thread that writes may be stuck
            return
        if not isinstance(error, OSError):  # after a write that failed, a line may be half there
            with suppress(Exception):
                while self._write():
                    pass
        with self._lock:
            self._rows.clear()

    def close(self, **ending: Any) -> None:
        self._is_closing.set()
        if not self.has_rows or self._has_failed:
            return
        try:
            progress = time.monotonic()
            while self._rows:
                if self._write():
                    progress = time.monotonic()
                elif time.monotonic() > progress + _PATIENCE:
                    raise TimeoutError("the GPU did not finish its work")
                else:
                    time.sleep(0.002)
            self.add_entry("end", rows=self._rows_written, **ending)
            self._write()
        except Exception as failure:
            self.fail(failure)

    def _keep_writing(self) -> None:
        try:
            while not self._is_closing.wait(_INTERVAL):
                while self._write() == _ROWS_AT_ONCE:
                    pass
        except Exception as error:
            self.fail(error)

    def _write(self) -> int:
        """Write the rows that are done, up to the first that is not, and count them."""
        with self._lock:
            rows = self._take_finished()
            sites = {*map(SITE_OF, rows), *map(SOURCE_SITE_OF, rows)}
            new_sites = sites - self._written_sites
            entries = [self._entries.popleft() for _ in range(len(self._entries))]
            self._files.append_entries([*entries, *map(self._site_entry, new_sites)])
            self._written_sites |= new_sites
            if rows:
                self._files.append_rows(self._as_csv(rows))
                self._rows_written += len(rows)
            return len(rows)

    def _take_finished(self) -> list[Row]:
        rows: list[Row] = []
        waiting = self._rows
        for _ in range(min(len(waiting), _ROWS_AT_ONCE)):
            row = waiting[0]
            if isinstance(row, Total):
                if not all(starmap(is_done, row.parts)):
                    break
                row = row.step, row.site, row.size, *total_of(row.parts), SKETCH, None, None, None
            elif not is_done(row[3], row[4]):
                break
            rows.append(row)
            waiting.popleft()
        return rows

    def _site_entry(self, number: Any) -> dict[str, Any]:
        site = self._sites[number]
        if site.file is not None:
            file, text = self._source(site.file, site.line)
            site = site._replace(file=file, text=text)
        return {"entry": "site", "site": number} | {name: value for name, value in site._asdict().items() if value}


def _source(file: str, line: int | None) -> tuple[str, str]:
    return shown_path(file), scrub(linecache.getline(file, line or 0).strip())
