"""A copy of the file system for where no overlay can be mounted. It starts out as little more than symbolic links.

The write guard holds each write until `check` has put a real copy in place of the links on its path. A write that
does not go through the mirror, because the program has an absolute path of its own, stops the run before it is made.
"""

from __future__ import annotations

import os
import re
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from workbench.execution.isolation.messages import Folders, MethodUnsuitable
from workbench.execution.isolation.named_paths import names_an_output, paths_in
from workbench.execution.isolation.write_guard import Action, Write

# Scripts are copied, since they find their folder by resolving their own path.
_MOST_ENTRIES, _MOST_FILE_BYTES, _MOST_BYTES = 10_000, 1 << 20, 64 << 20
_MOST_LINKS = 40


class Mirror:
    def __init__(self, folders: Folders, changes: Path) -> None:
        self._folders, self._root = folders, changes / "root"
        self.layers = {Path("/"): self._root}
        self.needs_guard = True
        if not self._root.exists():
            self._link_entries(self._root)
            self._copy_small_files()
        os.chdir(self.inside(folders.working))

    def inside(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def redirected(self, words: list[str], environment: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """The command, with its absolute paths leading into the mirror. A program is started from where it is."""

        def redirect(text: str) -> str:
            for path in sorted(set(paths_in(text)), key=len):
                if path.startswith("/") and self._is_protected(Path(os.path.realpath(path))):
                    text = re.sub(rf"(?<![\w./-]){re.escape(path)}", lambda found: f"{self._root}{found[0]}", text)
            return text

        variables = {name: redirect(text) for name, text in environment.items() if names_an_output(name)}
        return [words[0], *map(redirect, words[1:])], environment | variables | {"PWD": os.getcwd()}

    def _is_protected(self, path: Path) -> bool:
        return path in self._folders.named or path.is_relative_to(self._folders.working)

    def check(self, write: Write) -> None:
        if (path := write.target()) is not None and self._is_cache(path):
            return
        self._copy_along(write)
        path = write.target()
        if path is None or path.is_relative_to(self._root):
            return
        if os.access(path if write.follows_link and path.exists() else path.parent, os.W_OK):
            raise MethodUnsuitable(f"a copy of the folder does not help, since the program would change {path}")

    def _is_cache(self, path: Path) -> bool:
        return not path.is_relative_to(self._root) and self._folders.is_left_alone(path)

    def _real(self, path: Path) -> Path:
        return "/" / path.relative_to(self._root)

    def _is_stand_in(self, path: Path) -> bool:
        return path.is_relative_to(self._root) and path.is_symlink() and path.readlink() == self._real(path)

    def _copy_along(self, write: Write) -> None:
        """Walk the path as the kernel will, and replace each of our links on it."""
        here, pending, links = Path("/"), deque(write.path.parts[1:]), 0
        while pending and links < _MOST_LINKS:
            name = pending.popleft()
            here = here.parent if name == ".." else here / name
            if self._is_stand_in(here):
                self._copy(here, Action.OPEN if pending else write.action)
            elif here.is_symlink() and (pending or write.follows_link):
                pending.extendleft(reversed((here.parent / here.readlink()).parts[1:]))
                here, links = Path("/"), links + 1
        if write.action is Action.MOVE and here.is_relative_to(self._root) and not here.is_symlink():
            self._copy_below(here)  # under another name, its links would not be known as ours

    def _copy_below(self, folder: Path) -> None:
        for parent, folders, files in os.walk(folder):
            for path in (Path(parent, name) for name in folders + files):
                if self._is_stand_in(path):
                    self._copy(path, Action.OPEN)

    def _copy(self, link: Path, action: Action) -> None:
        real = self._real(link)
        if real.is_dir():
            link.unlink()
            self._link_entries(link)
        elif real.is_file() and action in (Action.OPEN, Action.MOVE):
            unfinished = shutil.copy2(real, self._root.with_name("unfinished"))
            os.replace(unfinished, link)
        elif real.is_file() and action is Action.OVERWRITE:
            link.unlink()
            link.touch(real.stat().st_mode)

    def _link_entries(self, folder: Path) -> None:
        """Make this folder of the mirror. The user's own links are made to stay within the mirror."""
        real = self._real(folder)
        folder.mkdir()
        try:
            names = os.listdir(real)
        except PermissionError:  # it may still be passed through
            paths = (path for path in (self._folders.working, *self._folders.named) if real in path.parents)
            names = list({path.relative_to(real).parts[0] for path in paths})
        for name in names:
            target = real / name
            if os.path.islink(target):
                target = target.readlink()
                target = self.inside(target) if target.is_absolute() else target
            (folder / name).symlink_to(target)

    def _copy_small_files(self) -> None:
        working = self.inside(self._folders.working)
        self._copy_along(Write(Action.ENTER, working))
        pending, entries, size = deque([working]), 0, 0
        while pending and entries < _MOST_ENTRIES:
            for link in filter(self._is_stand_in, sorted(pending.popleft().iterdir())):
                entries += 1
                with suppress(PermissionError, FileNotFoundError):
                    if link.is_dir():
                        if self._is_worth_entering(self._real(link), _MOST_ENTRIES - entries):
                            self._copy(link, Action.OPEN)
                            pending.append(link)
                    elif (more := link.stat().st_size) <= min(_MOST_FILE_BYTES, _MOST_BYTES - size):
                        self._copy(link, Action.OPEN)
                        size += more

    def _is_worth_entering(self, folder: Path, entries_left: int) -> bool:
        if folder.name.startswith(".") or self._folders.is_left_alone(folder) or (folder / "pyvenv.cfg").exists():
            return False
        with os.scandir(folder) as entries:
            return all(count < entries_left for count, _ in enumerate(entries))
