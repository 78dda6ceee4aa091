"""Moves this process into a view of the file system in which every write goes to a scratch folder.

Paths stay the same, and nothing is copied until it is written. Root needs only a mount namespace. Any other user also
needs a user namespace, and there Linux refuses an overlay on a folder that has mounts below it. Such a folder is made
read-only, and its subfolders get overlays of their own.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from workbench.execution.isolation.messages import Folders, MethodUnsuitable
from workbench.execution.isolation.system_calls import call
from workbench.execution.isolation.write_guard import Action, Write, is_of_the_system

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _MOVE, _RECURSIVE, _PRIVATE = 1, 32, 0x1000, 0x2000, 0x4000, 0x40000
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # mount takes the same bits
_MOST_SUBFOLDERS = 64
_ROOT = Path("/")


class Overlay:
    def __init__(self, folders: Folders, changes: Path, scratch: Path) -> None:
        self._folders, self._changes, self._scratch = folders, changes, scratch
        self._view = scratch / "root"
        self._wanted = [folders.working, *folders.named, Path.home().resolve(), Path("/var/tmp")]
        self._user = os.geteuid(), os.getegid()
        self._has_user_namespace = self._has_read_only_folders = False
        self._devices: set[int] = set()
        self.layers: dict[Path, Path] = {}
        """For each folder with an overlay, the folder that receives its writes."""
        try:
            self._enter()
        except OSError as error:
            raise MethodUnsuitable(f"no overlay can be mounted ({error.strerror})") from error
        if os.stat(folders.working).st_dev not in self._devices:
            raise MethodUnsuitable("no overlay can be mounted on the working folder")

    @property
    def needs_guard(self) -> bool:
        """Whether some write may fail here that would work for real."""
        return self._has_user_namespace or self._has_read_only_folders

    def check(self, write: Write) -> None:
        if (path := write.target()) is None or self._folders.is_left_alone(path):
            return
        changed = path if write.follows_link and path.exists() else path.parent
        if self._is_real(changed) and not os.access(f".{changed}", os.W_OK, dir_fd=self._real_root):
            return  # it fails for real too
        if path.parent.stat().st_dev not in self._devices:
            raise MethodUnsuitable(f"no overlay can be mounted on {path.parent}")
        if not self._has_user_namespace:
            return
        if write.action is Action.MOVE and path.is_dir() and self._is_real(path):
            raise MethodUnsuitable(f"the program renames the folder {path}, which an overlay allows only to root")
        copied = [path] if write.action is Action.MOVE or changed == path else []
        for part in [*copied, *path.parents]:
            if ((status := part.lstat()).st_uid, status.st_gid) != self._user:
                raise MethodUnsuitable(f"an overlay cannot copy {part}, which has another owner or group")
            if part in self.layers:
                return

    def _is_real(self, path: Path) -> bool:
        return os.access(f".{path}", os.F_OK, dir_fd=self._real_root)

    def _enter(self) -> None:
        self._unshare()
        call("mount", None, _ROOT, None, _RECURSIVE | _PRIVATE, None)
        self._real_root = os.open(_ROOT, os.O_PATH)
        self._mounts = _mounts()
        self._view.mkdir()
        self._bind(_ROOT)
        self._cover(_ROOT)
        self._pass_through()
        os.chdir(self._view)
        with suppress(OSError):  # under a plain chroot, the program could make no user namespace of its own
            call("mount", ".", _ROOT, None, _MOVE, None)
        os.chroot(".")
        os.chdir(self._folders.working)

    def _unshare(self) -> None:
        try:
            call("unshare", _NEW_MOUNTS)
        except PermissionError:
            call("unshare", _NEW_USER | _NEW_MOUNTS)
            self._has_user_namespace = True
            user, group = self._user  # they stay the same, since mpirun refuses root
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                Path("/proc/self", name).write_text(text)

    def _pass_through(self) -> None:
        """Outer folders come first, so that the closest one decides."""
        folders = self._folders
        named = [path if path.is_dir() else _nearest_folder(path) for path in (folders.working, *folders.named)]
        in_caches = {path for path in named if any(path.is_relative_to(cache) for cache in folders.left_alone)}
        for path in sorted({*folders.left_alone, *in_caches}):
            if path in in_caches:
                self._cover(path)
            elif path.is_dir():
                self._bind(path)
        for path in [Path("/run"), *_listening_sockets()]:  # a socket cannot be reached through an overlay
            if path.parts[1] != "run" or path not in self._mounts:
                with suppress(OSError):
                    self._bind(path)

    def _cover(self, folder: Path) -> None:
        """Protect what the view shows at `folder`, and all that is mounted below it."""
        below = [mount for mount in self._mounts if mount != folder and mount.is_relative_to(folder)]
        nearest = [mount for mount in below if not any(parent in below for parent in mount.parents)]
        if is_of_the_system(folder) or not self._mounts.get(folder, True) or not os.path.exists(folder):
            inner = nearest
        elif not folder.is_dir():
            self._make_read_only(folder)
            inner = []
        elif self._mount_overlay(folder):
            inner = [mount for mount in nearest if os.path.exists(mount)]
            for mount in inner:
                self._bind(mount)
        else:
            self._make_read_only(folder)
            self._has_read_only_folders = True
            inner = self._subfolders(folder, nearest) if below else []
        for path in inner:
            self._cover(path)

    def _subfolders(self, folder: Path, mounts: list[Path]) -> list[Path]:
        """Of a folder such as a cluster's /home, only those that matter."""
        paths: set[Path] = set()
        with suppress(PermissionError), os.scandir(folder) as entries:
            paths = {Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)}
        if len(paths) > _MOST_SUBFOLDERS:
            paths = set()
        inside = [path for path in [*mounts, *self._wanted] if path != folder and path.is_relative_to(folder)]
        return sorted(paths | {folder / path.relative_to(folder).parts[0] for path in inside})

    def _mount_overlay(self, folder: Path) -> bool:
        name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
        upper, work = self._changes / name, self._scratch / f"work-{name}"
        work.mkdir(exist_ok=True)
        self._prepare_upper(folder, upper)
        paths = {"lowerdir": folder, "upperdir": upper, "workdir": work}
        layers = ",".join(key + "=" + re.sub(r"([\\,:])", r"\\\1", str(path)) for key, path in paths.items())
        # Without `volatile`, the end of each run would wait for the whole disk to be flushed.
        options = ",userxattr" if self._has_user_namespace else ",redirect_dir=on,metacopy=off,index=off"
        for more in (f"{options},volatile", options, ""):
            with suppress(OSError):
                call("mount", "overlay", self._in_view(folder), "overlay", 0, layers + more)
                self.layers[folder] = upper
                self._devices.add(self._in_view(folder).stat().st_dev)
                return True
        return False

    def _prepare_upper(self, folder: Path, upper: Path) -> None:
        """In a user namespace, an overlay cannot copy a folder that has another owner. So it finds them made."""
        paths = {folder}
        for wanted in self._wanted if self._has_user_namespace else ():
            paths |= {path for path in (wanted, *wanted.parents) if path.is_relative_to(folder)}
        for path in sorted(filter(os.path.isdir, paths)):
            if not (copy := upper / path.relative_to(folder)).exists():
                copy.mkdir()
                copy.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXU)

    def _bind(self, path: Path) -> None:
        call("mount", path, self._in_view(path), None, _BIND | _RECURSIVE, None)

    def _make_read_only(self, path: Path) -> None:
        self._bind(path)
        flags = _REMOUNT | _BIND | _READ_ONLY | (os.statvfs(path).f_flag & _LOCKED_FLAGS)
        call("mount", None, self._in_view(path), None, flags, None)

    def _in_view(self, path: Path) -> Path:
        return self._view / path.relative_to(_ROOT)


def _mounts() -> dict[Path, bool]:
    """Whether each mount point can be written to."""
    rows = (line.split() for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return {_unescaped(row[4]): row[5].startswith(b"rw") for row in rows}


def _unescaped(path: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), path)))


def _listening_sockets() -> list[Path]:
    with suppress(OSError):
        names = set(re.findall(rb" (/.*)", Path("/proc/net/unix").read_bytes()))
        paths = (Path(os.path.realpath(os.fsdecode(name))) for name in names)
        return [path for path in paths if not is_of_the_system(path) and os.path.exists(path)]
    return []


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.parents if os.path.isdir(parent))
