"""Shows what a task prints. Jupyter has no cell for output that follows a click."""

from __future__ import annotations

import functools
import itertools
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TextIO

import ipywidgets as w
from IPython import get_ipython
from markupsafe import Markup

from workbench.widgets.base import set_visible
from workbench.widgets.pacing import Pacer

_MOST_WRITES, _MOST_LINES, _LONGEST_WRITE, _MOST_CHARACTERS = 2000, 200, 4000, 20_000
_REFRESH_SECONDS = 0.5


class _Diverted:
    """Stands in for `sys.stdout` or `sys.stderr` while any task runs."""

    sinks: ClassVar[dict[int, deque[str]]] = {}
    """By the thread that prints."""
    lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, stream: TextIO) -> None:
        self.stream, self._is_terminal = stream, get_ipython() is None

    def write(self, text: str) -> int:
        if (sink := self.sinks.get(threading.get_ident())) is None:
            return self.stream.write(text)
        sink.append("" + text[-_LONGEST_WRITE:])  # refuses bytes, as a text stream does
        return self.stream.write(text) if self._is_terminal else len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("stream"), name)


class Printed(w.HTML):
    def __init__(self) -> None:
        super().__init__()
        self.add_class("wb-printed")
        set_visible(self, False)

    @contextmanager
    def from_this_thread(self) -> Iterator[None]:
        """Another thread draws, so that it costs a run no time, and a run that hangs still shows its last words."""
        writes, ended = deque[str](maxlen=_MOST_WRITES), threading.Event()

        def refresh() -> None:
            pacer = Pacer()
            while not ended.wait(_REFRESH_SECONDS):
                if (html := _as_html(writes)) != self.value:
                    pacer.offer(functools.partial(self._show, html))

        self._show("")
        drawer = threading.Thread(target=refresh, name="workbench-printed", daemon=True)
        drawer.start()
        try:
            with _diverted_to(writes):
                yield
        finally:
            ended.set()
            drawer.join()
            self._show(_as_html(writes))

    def _show(self, html: str) -> None:
        self.value = html
        set_visible(self, bool(html))


def _as_html(writes: deque[str]) -> str:
    text = "".join(writes.copy())
    lines = text[-_MOST_CHARACTERS:].rstrip().split("\n")
    is_cut = len(writes) == _MOST_WRITES or len(lines) > _MOST_LINES or len(text) > _MOST_CHARACTERS
    # A progress bar returns to the start of its line.
    last = (line.rstrip("\r").rpartition("\r")[2] for line in lines[-_MOST_LINES:])
    counts = ((line, len(list(same))) for line, same in itertools.groupby(last))
    shown = "\n".join(line + (f"  ({count} times)" if line and count > 1 else "") for line, count in counts)
    if not shown:
        return ""
    return Markup("<span>{}</span><div><pre>{}</pre></div>").format(
        "the end of what it printed" if is_cut else "printed", shown.encode(errors="backslashreplace").decode()
    )


@contextmanager
def _diverted_to(sink: deque[str]) -> Iterator[None]:
    with _Diverted.lock:
        _Diverted.sinks[threading.get_ident()] = sink
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) is not None and not isinstance(stream, _Diverted):
                setattr(sys, name, _Diverted(stream))
    try:
        yield
    finally:
        with _Diverted.lock:
            del _Diverted.sinks[threading.get_ident()]
            for name in ("stdout", "stderr"):
                if not _Diverted.sinks and isinstance(stream := getattr(sys, name), _Diverted):
                    setattr(sys, name, stream.stream)
