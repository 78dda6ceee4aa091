"""Kernels in the JSON traces of TensorFlow and JAX, where only an event's track tells that it ran on a GPU."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

Event = dict[str, Any]

_TENSORFLOW_STREAM = re.compile(r"gpu:(\d+)/stream:(\d+|all)\b", re.IGNORECASE)
_XLA_DEVICE = re.compile(r"/device:gpu:(\d+)", re.IGNORECASE)
_XLA_STREAM = re.compile(r"stream #(\d+)", re.IGNORECASE)
_DEVICE = re.compile(r"(?<![a-z])[gt]pu(?![a-z])(?!.*memcpy)", re.IGNORECASE)
_COPY = re.compile(r"mem(?:cpy|set)(?:[dhap](?:2|to)[dhap]|other|unknown|\b)", re.IGNORECASE)
_SIZES = re.compile(r"\b(grid|block):(\d+),(\d+),(\d+)")
_SIGNS_OF_A_KERNEL = {"KernelName", "kernel_name", "kernel_details"}
XLA_MOST_EVENTS = 1_000_000
"""Its export to JSON drops the later ones."""


class Tracks:
    """Gets the events that are not PyTorch's kernels. A track may be named before or after its events."""

    def __init__(self) -> None:
        self.format = "kineto"
        self.events = 0
        self._names: dict[tuple[str, str | None], str] = {}
        self._tracks: dict[tuple[str, str], list[tuple[Any, ...]]] = defaultdict(list)
        self._unknown: str | None = None

    def name(self, event: Event, args: Event) -> None:
        if (kind := str(event.get("name")).lower()) in ("process_name", "thread_name"):
            thread = str(event.get("tid")) if kind == "thread_name" else None
            self._names[str(event.get("pid")), thread] = str(args.get("name"))

    def add(self, event: Event, category: str, args: Event) -> None:
        self.events += 1
        process, name = str(event.get("pid")), event.get("name")
        if _COPY.match(str(name)):
            return
        if not _SIGNS_OF_A_KERNEL.isdisjoint(args) or "kernel" in category:
            self._unknown = self._unknown or str(name)
        title = self._names.get((process, None))
        if _DEVICE.search(title) if title else category in ("none", "op") and "cpu" not in process.lower():
            row = name, event.get("ts"), event.get("dur"), args.get("correlation_id"), args.get("kernel_details")
            self._tracks[process, str(event.get("tid"))].append(row)

    def kernels(self) -> Iterator[Event]:
        """In the form of PyTorch's."""
        streams = {track: stream for track in self._tracks if (stream := self._stream(*track))}
        numbered = {device for device, number in streams.values() if number != "all"}
        for track, (device, number) in streams.items():
            if number == "all" and device in numbered:  # it repeats the others
                continue
            for name, start, duration, correlation, details in self._tracks[track]:
                sizes = {which: list(xyz) for which, *xyz in _SIZES.findall(str(details))}
                args = {"device": device, "stream": number, "correlation": correlation, **sizes}
                yield {"name": name, "ts": start, "dur": duration, "args": args}

    def unread(self) -> str | None:
        """Where there are no `kernels`: the name of an event that may be one all the same."""
        titled = ((self._names.get((pid, None)), rows) for (pid, _), rows in self._tracks.items())
        return self._unknown or next(
            (str(rows[0][0]) for title, rows in titled if _DEVICE.search(title or "gpu")), None
        )

    def _stream(self, process: str, thread: str) -> tuple[str, str] | None:
        """A track's device and stream. Other tracks of a device hold the operations and steps around its kernels."""
        title = self._names.get((process, None), "")
        if found := _TENSORFLOW_STREAM.search(title):
            self.format = "tensorflow"
            return found[1], found[2].lower()
        device, stream = _XLA_DEVICE.search(title), _XLA_STREAM.match(self._names.get((process, thread), ""))
        if stream or any(details is not None for *_, details in self._tracks[process, thread]):
            self.format = "xla"
            return device[1] if device else process, stream[1] if stream else thread
        return None
