"""`seed`: random numbers that repeat from run to run, and still differ between ranks, workers, threads and tasks.

Each thread has a `Stream` of seeds, or none. The patches here hand a new stream to whatever a thread starts, and do
nothing in a thread without one. A script imports this before its first line, so it uses only the standard library.
"""

from __future__ import annotations

import _posixsubprocess
import functools
import multiprocessing.pool
import operator
import os
import random
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from workbench.core import lineage
from workbench.core.after_import import when_imported
from workbench.core.errors import require_integer
from workbench.core.global_generators import GLOBAL_GENERATORS, is_seeded_by_the_program
from workbench.core.lineage import Fixed, Stream
from workbench.core.watching import watch

Replacement = tuple[Any, str, Callable[..., Any]]
"""An owner, the name of its function, and what to call in its place, with that function as the first argument."""

_ENVIRONMENT_OF_FORK_EXEC = 5  # its place among the arguments


def seed(seed: int = 0, *, global_generators: bool = True, new_generators: bool = True) -> ExitStack:
    """Make random numbers repeat from run to run. Call it at the top of a script, or use it in a `with` statement.

    Each rank, worker process, thread and task of a pool gets numbers of its own. A seed that the program gives later
    wins. The system's entropy is left alone, so `secrets`, `uuid4` and `os.urandom` stay unpredictable.

    Parameters
    ----------
    global_generators
        Seed those of Python, NumPy, PyTorch and CuPy. The end of a `with` statement puts them back.
    new_generators
        Seed each that is made without a seed, such as `np.random.default_rng()` and `random.Random()`.

    Examples
    --------
    >>> def noise():
    ...     with seed(0):
    ...         return np.random.default_rng().random(), np.random.default_rng().random()
    >>> noise() == noise(), len(set(noise()))
    (True, 2)
    """
    fixed = Fixed(0)
    if global_generators:
        fixed |= Fixed.GLOBAL_GENERATORS
    if new_generators:
        fixed |= Fixed.NEW_GENERATORS
    return start_stream(require_integer("seed", seed, 0, 2**64 - 1), fixed)


def start_stream(seed: int, fixed: Fixed) -> ExitStack:
    """Gives this thread a stream, until the result is closed."""
    outer = lineage.current()
    path = lineage.path_of_this_process() if outer is None else outer.path
    stream = Stream(seed, path, fixed if outer is None else fixed | outer.fixed)
    with _using(stream) as undo:
        if Fixed.GLOBAL_GENERATORS in fixed:
            for name, generator in GLOBAL_GENERATORS.items():
                if module := sys.modules.get(name):
                    undo.callback(generator.load, module, generator.save(module))
                    _seed_global(module, stream)
        return undo.pop_all()


def system_entropy(read: Callable[[int], bytes | None]) -> list[Replacement]:
    """Leads every request for the system's entropy to `read`, which gives None to let it through."""

    def urandom(original: Callable[..., bytes], size: int, *args: Any, **kwargs: Any) -> bytes:
        drawn = read(size)
        return original(size, *args, **kwargs) if drawn is None else drawn

    # `secrets`, `SystemRandom` and NumPy draw through the name in `random`.
    names = [(os, "urandom"), (os, "getrandom"), (random, "_urandom")]
    return [(owner, name, urandom) for owner, name in names if hasattr(owner, name)]


def unseeded_randoms(read: Callable[[int], bytes | None]) -> list[Replacement]:
    """The same for `random.Random()` and `random.seed()`, which ask the system from C."""

    def chosen(given: Any) -> Any:
        if given is not None or "tempfile" in lineage.callers():  # its names must differ from other runs' too
            return given
        return read(16)

    return [
        (random, "seed", lambda original, a=None, version=2: original(chosen(a), version)),
        (random.Random, "seed", lambda original, self, a=None, version=2: original(self, chosen(a), version)),
    ]


def _read(source: Fixed, count: int) -> bytes | None:
    stream = lineage.current()
    return stream.read(count) if stream and stream.fixed & source else None


def _using(stream: Stream) -> ExitStack:
    undo = ExitStack()
    _PATCHES.acquire()
    undo.callback(_PATCHES.release)
    undo.callback(lineage.switch_to, lineage.switch_to(stream))
    return undo


# Global generators

_as_seeded: dict[str, Any] = {}
"""The state in which we left each."""


def _seed_global(module: ModuleType, stream: Stream) -> None:
    generator = GLOBAL_GENERATORS[module.__name__]
    generator.seed(module, stream.number)
    _as_seeded[module.__name__] = generator.save(module)


# What a thread starts


@dataclass
class _Task:
    """Its seeds do not depend on the worker that takes it."""

    work: Callable[..., Any]
    stream: Stream
    origin: int = field(default_factory=os.getpid)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with _using(self.stream):
            if os.getpid() != self.origin:
                for name in _as_seeded.keys() - _used_before_the_first_task():
                    GLOBAL_GENERATORS[name].seed(sys.modules[name], self.stream.number)
            return self.work(*args, **kwargs)


@functools.cache
def _used_before_the_first_task() -> set[str]:
    """A global generator that the pool's initializer has seeded is left to it."""
    return {
        name for name, state in _as_seeded.items() if not GLOBAL_GENERATORS[name].is_as_saved(sys.modules[name], state)
    }


def _child(kind: str, *, is_a_thread: bool = False) -> Stream | None:
    """Threads share the global generators, so only new ones can tell them apart."""
    stream = lineage.current()
    if stream is None or (is_a_thread and Fixed.NEW_GENERATORS not in stream.fixed):
        return None
    return stream.child(kind)


def _start_thread(original: Callable[..., None], thread: threading.Thread) -> None:
    lineage.streams[thread] = _child("thread", is_a_thread=True) or lineage.current()
    original(thread)


def _submit(original: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if stream := _child("task", is_a_thread=isinstance(pool, ThreadPoolExecutor | multiprocessing.pool.ThreadPool)):
        if args:
            args = (_Task(args[0], stream), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = _Task(kwargs["func"], stream)
    return original(pool, *args, **kwargs)


def _tasks_of_a_map(original: Callable[..., Any], pool: Any, job: int, work: Any, items: Iterable[Any]) -> Any:
    if parent := _child("task", is_a_thread=isinstance(pool, multiprocessing.pool.ThreadPool)):
        return original(pool, job, operator.call, _each_as_a_task(work, items, parent))
    return original(pool, job, work, items)


def _each_as_a_task(work: Any, items: Iterable[Any], parent: Stream) -> Iterator[_Task]:
    for item in items:
        yield _Task(functools.partial(work, item), parent.child("task"))


def _fork_exec(original: Callable[..., int], *args: Any) -> int:
    """Behind `subprocess`, multiprocessing's spawn and joblib."""
    if (stream := _child("process")) is None:
        return original(*args)
    words, start = list(args), f"{lineage.VARIABLE}=".encode()
    if (variables := words[_ENVIRONMENT_OF_FORK_EXEC]) is not None:
        others = [variable for variable in variables if not variable.startswith(start)]
        words[_ENVIRONMENT_OF_FORK_EXEC] = [*others, start + stream.path.encode()]
        return original(*words)
    with _PATCHES.lock:
        os.putenv(lineage.VARIABLE, stream.path)  # a copy of `os.environ` would lack what C code has set
        try:
            return original(*args)
        finally:
            os.putenv(lineage.VARIABLE, os.environ.get(lineage.VARIABLE, ""))


def _posix_spawn(original: Callable[..., int], path: Any, argv: Any, env: Any, /, **options: Any) -> int:
    if stream := _child("process"):
        env = {**(os.environ if env is None else env), lineage.VARIABLE: stream.path}
    return original(path, argv, env, **options)


def _system(original: Callable[..., int], command: Any) -> int:
    if stream := _child("process"):
        command = f"{lineage.VARIABLE}={stream.path} exec /bin/sh -c {shlex.quote(os.fsdecode(command))}"
    return original(command)


_forking = threading.local()


def _before_a_fork() -> None:
    _forking.stream = _child("process")


def _in_the_forked_child() -> None:
    _PATCHES.lock = threading.RLock()
    _as_seeded.clear()
    _used_before_the_first_task.cache_clear()
    if (stream := _forking.stream) is None:
        return
    lineage.switch_to(stream)
    os.environ[lineage.VARIABLE] = stream.path  # for a program that takes its place
    _seed_global(random, stream)  # which Python has just seeded from the system
    # NumPy seeds itself on first use, which would have come only now. PyTorch's state is inherited, as ever.
    numpy_random = sys.modules.get("numpy.random")
    if Fixed.GLOBAL_GENERATORS in stream.fixed and numpy_random and not is_seeded_by_the_program(numpy_random):
        _seed_global(numpy_random, stream)


os.register_at_fork(before=_before_a_fork, after_in_child=_in_the_forked_child)


# New generators


def _numpy_entropy(original: Callable[[int], int], bits: int) -> int:
    drawn = _read(Fixed.NEW_GENERATORS, (bits + 7) // 8)
    return original(bits) if drawn is None else int.from_bytes(drawn) >> (-bits % 8)


def _seed_cupy(original: Callable[..., None], generator: Any, seed: Any = None) -> None:
    if seed is None and (drawn := _read(Fixed.NEW_GENERATORS | Fixed.GLOBAL_GENERATORS, 8)):
        seed = int.from_bytes(drawn) >> 1
    original(generator, seed)


class _Patches:
    """In place while any thread has a use for them."""

    def __init__(self) -> None:
        self.lock, self._users, self._undo = threading.RLock(), 0, ExitStack()

    def acquire(self) -> None:
        with self.lock:
            self._users += 1
            if self._users == 1:
                self._install()

    def release(self) -> None:
        with self.lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def _install(self) -> None:
        replacements: list[Replacement] = [
            (threading.Thread, "start", _start_thread),
            (ThreadPoolExecutor, "submit", _submit),
            (ProcessPoolExecutor, "submit", _submit),
            (multiprocessing.pool.Pool, "apply_async", _submit),
            (multiprocessing.pool.Pool, "_guarded_task_generation", _tasks_of_a_map),
            (_posixsubprocess, "fork_exec", _fork_exec),
            (subprocess, "_fork_exec", _fork_exec),
            (os, "posix_spawn", _posix_spawn),
            (os, "system", _system),
            *unseeded_randoms(functools.partial(_read, Fixed.NEW_GENERATORS)),
        ]
        for replacement in replacements:
            self.replace(*replacement)
        self._undo.callback(when_imported(dict.fromkeys(GLOBAL_GENERATORS, self._on_import)))
        for name in GLOBAL_GENERATORS.keys() & sys.modules.keys():
            self._patch_library(sys.modules[name])

    def replace(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        self._undo.callback(watch(owner, name, replacement))

    def _on_import(self, module: ModuleType) -> None:
        self._patch_library(module)
        if (stream := lineage.current()) and Fixed.GLOBAL_GENERATORS in stream.fixed:
            _seed_global(module, stream)

    def _patch_library(self, module: Any) -> None:
        if module.__name__ == "numpy.random":
            self.replace(module.bit_generator, "randbits", _numpy_entropy)
        elif module.__name__ == "cupy.random":
            self.replace(module.RandomState, "seed", _seed_cupy)


_PATCHES = _Patches()


def fix_everything(seed: int) -> None:
    """For an experiment on a script, and never for a remedy."""
    start_stream(seed, ~Fixed(0))
    for replacement in system_entropy(functools.partial(_read, Fixed.SYSTEM_ENTROPY)):
        _PATCHES.replace(*replacement)
