"""Holds each system call that would change a file until it has been checked, by seccomp's notifications.

That needs no privilege, works in Docker's default profile, and sees native code and static binaries too.
It guards against accidents, and is no defence against a hostile program.
"""

from __future__ import annotations

import enum
import errno
import fcntl
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import addressof, c_int, create_string_buffer
from pathlib import Path
from typing import NamedTuple

from workbench.execution.isolation.system_calls import call


class Action(enum.Enum):
    OPEN = enum.auto()
    """Or change its size, mode or times. It follows a symbolic link."""
    OVERWRITE = enum.auto()
    """Open it, and drop its content."""
    CREATE = enum.auto()
    """It fails if the name is taken."""
    REMOVE = enum.auto()
    REPLACE = enum.auto()
    """The new name of a file that is moved."""
    MOVE = enum.auto()
    """The old name of a file that is moved, or gets a hard link."""
    ENTER = enum.auto()
    """It becomes the working folder, which changes nothing yet."""


class Write(NamedTuple):
    action: Action
    path: Path
    """Absolute, but not resolved."""

    @property
    def follows_link(self) -> bool:
        return self.action in (Action.OPEN, Action.OVERWRITE, Action.ENTER)

    def target(self) -> Path | None:
        """The file that would change; None if the call changes none, or fails by itself."""
        if self.follows_link:
            path = Path(os.path.realpath(self.path))
        else:
            path = Path(os.path.realpath(self.path.parent), self.path.name)
        exists = os.path.lexists(path)
        if self.action is Action.ENTER or not path.parent.is_dir() or (self.action is Action.CREATE and exists):
            return None
        if self.action in (Action.REMOVE, Action.MOVE) and not exists:
            return None
        if self.follows_link and exists and not (path.is_file() or path.is_dir()):  # a device or a pipe
            return None
        return None if is_of_the_system(path) else path


def is_of_the_system(path: Path) -> bool:
    """Devices, shared memory and the sockets of services. Disks are mounted under /run/media."""
    return path.parts[1:2] in (("dev",), ("proc",), ("sys",), ("run",)) and path.parts[2:3] != ("media",)


class _Argument(NamedTuple):
    """The places, among a call's arguments, of a path and of the folder that it starts from."""

    action: Action
    folder: int | None
    path: int


class _Call(NamedTuple):
    x86_64: int
    aarch64: int | None
    paths: list[_Argument]
    flags: int | None = None


def _plain(action: Action, path: int = 0) -> _Argument:
    return _Argument(action, None, path)


def _at(action: Action, folder: int = 0) -> _Argument:
    return _Argument(action, folder, folder + 1)


_CALLS = {
    "open": _Call(2, None, [_plain(Action.OPEN)], flags=1),
    "openat": _Call(257, 56, [_at(Action.OPEN)], flags=2),
    "creat": _Call(85, None, [_plain(Action.OVERWRITE)]),
    "truncate": _Call(76, 45, [_plain(Action.OPEN)]),
    "chmod": _Call(90, None, [_plain(Action.OPEN)]),
    "fchmodat": _Call(268, 53, [_at(Action.OPEN)]),
    "fchmodat2": _Call(452, 452, [_at(Action.OPEN)]),
    "chown": _Call(92, None, [_plain(Action.OPEN)]),
    "fchownat": _Call(260, 54, [_at(Action.OPEN)]),
    "utime": _Call(132, None, [_plain(Action.OPEN)]),
    "utimes": _Call(235, None, [_plain(Action.OPEN)]),
    "utimensat": _Call(280, 88, [_at(Action.OPEN)]),
    "mkdir": _Call(83, None, [_plain(Action.CREATE)]),
    "mkdirat": _Call(258, 34, [_at(Action.CREATE)]),
    "mknod": _Call(133, None, [_plain(Action.CREATE)]),
    "mknodat": _Call(259, 33, [_at(Action.CREATE)]),
    "symlink": _Call(88, None, [_plain(Action.CREATE, 1)]),
    "symlinkat": _Call(266, 36, [_at(Action.CREATE, 1)]),
    "link": _Call(86, None, [_plain(Action.MOVE), _plain(Action.CREATE, 1)]),
    "linkat": _Call(265, 37, [_at(Action.MOVE), _at(Action.CREATE, 2)]),
    "rename": _Call(82, None, [_plain(Action.MOVE), _plain(Action.REPLACE, 1)]),
    "renameat": _Call(264, 38, [_at(Action.MOVE), _at(Action.REPLACE, 2)]),
    "renameat2": _Call(316, 276, [_at(Action.MOVE), _at(Action.REPLACE, 2)]),
    "rmdir": _Call(84, None, [_plain(Action.REMOVE)]),
    "unlink": _Call(87, None, [_plain(Action.REMOVE)]),
    "unlinkat": _Call(263, 35, [_at(Action.REMOVE)]),
    "chdir": _Call(80, 49, [_plain(Action.ENTER)]),
}
_WITH_HIDDEN_FLAGS = (425, 437)  # io_uring_setup and openat2, without which programs fall back on the calls above
_ARCHITECTURES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}  # its audit code, and seccomp's number

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NO_NEW_PRIVILEGES, _SET_FILTER = 38, 1
_AT_FULL_SPEED, _WITH_LISTENER, _UNINTERRUPTED = 4, 8, 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_WORKING_FOLDER, _LONGEST_PATH = -100, 4096
_OLDEST_LINUX = (5, 5)  # the first that lets a held call go on


class WriteGuard:
    """It covers the thread that makes it, and every process that this thread starts. Another thread must `answer`."""

    def __init__(self) -> None:
        system = os.uname()
        version = tuple(int(part) for part in system.release.split("-")[0].split(".")[:2])
        if system.sysname != "Linux" or system.machine not in _ARCHITECTURES or version < _OLDEST_LINUX:
            raise OSError(0, "it needs Linux 5.5 on x86-64 or aarch64")
        architecture, seccomp = _ARCHITECTURES[system.machine]
        numbered = ((getattr(entry, system.machine), entry) for entry in _CALLS.values())
        self._calls = {number: entry for number, entry in numbered if number is not None}
        instructions = self._filter(architecture)
        code = create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in instructions))
        program = struct.pack("HP", len(instructions), addressof(code))
        call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        flags = _AT_FULL_SPEED | _WITH_LISTENER | (_UNINTERRUPTED if version >= (5, 19) else 0)
        self.descriptor = call("syscall", seccomp, _SET_FILTER, flags, program)

    def answer(self, check: Callable[[Write], None]) -> None:
        """Let the waiting call go on, unless `check` raises; the call then fails."""
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, notification)
        except FileNotFoundError:  # the caller has gone
            return
        ticket, process, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        reply = (-errno.EROFS, 0)
        try:
            for write in _writes(process, self._calls[number], arguments):
                check(write)
            reply = (0, _CONTINUE)
        finally:
            with suppress(FileNotFoundError):
                fcntl.ioctl(self.descriptor, _SEND, struct.pack("QqiI", ticket, 0, *reply))

    def _filter(self, architecture: int) -> list[tuple[int, int, int, int]]:
        """Classic BPF: an operation, how many instructions to skip if it holds and if not, and its operand."""
        allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
        refuse = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
        instructions = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse, (_LOAD, 0, 0, 0)]
        for number in _WITH_HIDDEN_FLAGS:
            instructions += [(_IF_EQUAL, 0, 1, number), refuse]
        for number, entry in self._calls.items():
            body = [notify]
            if entry.flags is not None:
                body = [(_LOAD, 0, 0, 16 + 8 * entry.flags), (_IF_ANY_BIT, 0, 1, _WRITING), notify, allow]
            instructions += [(_IF_EQUAL, 0, len(body), number), *body]
        return [*instructions, allow]


def _writes(process: int, entry: _Call, arguments: list[int]) -> Iterator[Write]:
    flags = 0 if entry.flags is None else arguments[entry.flags]
    if flags & os.O_TMPFILE == os.O_TMPFILE:  # a file without a name
        return
    for action, folder, path in entry.paths:
        if not arguments[path]:  # the times of a file that is open
            continue
        descriptor = _WORKING_FOLDER if folder is None else c_int(arguments[folder]).value
        try:
            name = _string_at(process, arguments[path])
            if not name.startswith("/"):
                start = "cwd" if descriptor == _WORKING_FOLDER else f"fd/{descriptor}"
                name = os.path.join(os.readlink(f"/proc/{process}/{start}"), name)
        except (FileNotFoundError, ProcessLookupError):  # the caller has gone, or its call will fail
            continue
        if not is_of_the_system(Path(name)):  # /dev/stdout would lead to ours
            yield Write(Action.OVERWRITE if flags & os.O_TRUNC else action, Path(name))


def _string_at(process: int, address: int) -> str:
    with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), _LONGEST_PATH, address).partition(b"\0")[0])
