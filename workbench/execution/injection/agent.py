"""The part that runs inside a Python program. It imports only the standard library, so that it disturbs no order.

The library and the agent read their settings from variables whose names start with `PREFIX`:

    FOLDER        where to log, and where the library's kernels are
    MODE          a `Mode`
    CUPTI         the path of CUPTI's library
    FILL          a 32-bit word to fill fresh device memory with
    MARGIN        with FILL, at least so many bytes of NaN are added to each allocation on the GPU
    SHARED_FILL   a word to fill shared memory with before each launch
    EXACT         a folder for the answers of `exact_plan`; if it is set, kernels get exact atomics
    PYTHON        the Python that runs `exact_plan`, with PYTHONPATH as its path
    SHADOW_MIB    the most GPU memory for exact atomics; the user may set this one
    LIBRARIES     the modules whose import is logged
    SEED          a seed for the global and the new generators, and for the system's entropy
    GIVEN_SEEDS   JSON that gives the lines whose seeds to replace, and by what; if set, seeds and draws are logged
    THREADS       a `Timing` for the threads that the script starts; if it is set, their lines are logged
    OBJECT_HASHES if it is set, objects are not hashed by their addresses
    FIXED_NAMES   if it is set with GIVEN_SEEDS, the script's UUIDs, tokens and temporary names repeat
    DURATIONS     if it is set, the durations that the script measures repeat
    GPU_WORK      if it is set, autotuners' choices, the lines of compiled operations and PyTorch's hazards are logged
    PLAIN_COPIES  if it is set, a native program's hazards are logged
    AWAIT_*       if it is set, the `Hazard` that it ends in is waited for
    LATE          what to hold back, as a `Late`
    HANDICAP      JSON that lists the autotuners' choices that must win clearly
    LISTINGS      JSON that gives the order in which to list folders, and the one line to which that applies, or null
    CODE          JSON that gives, for each library, Python to run once it is imported; this needs no FOLDER
    RECORD        JSON that gives the folder, the level, the window and the `Probing` of a recording; nor does this
"""

from __future__ import annotations

import atexit
import ctypes
import enum
import faulthandler
import functools
import importlib
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from workbench.core import listings
from workbench.core.after_import import once_imported
from workbench.execution.injection.script_lines import scripts_line

PREFIX = "WORKBENCH_INJECTION_"
LIBRARY = "CUDA_INJECTION64_PATH"

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


class Mode(enum.StrEnum):
    PAUSED = enum.auto()
    """Only follow allocations, and fill them if asked."""
    OPERATIONS = enum.auto()
    """Log PyTorch's operations, and replay nothing."""
    REPLAY = enum.auto()
    DIGESTS = enum.auto()
    ACTIVITY = enum.auto()


class Checked(enum.IntEnum):
    """Whether an operation's own replays gave equal bits, which spares its kernels most of theirs."""

    NO = 0
    EARLIER = 1
    """Each of its kernels is then replayed once at this site."""
    NOW = 2
    """Once at any site."""
    NOW_AND_ELEMENTWISE = 3
    """Never: their threads share nothing."""


class Agent:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        is_injected = os.environ.get(f"{PREFIX}FOLDER") == str(folder) and f"{PREFIX}CUPTI" in os.environ
        self._library = _attached(os.environ[LIBRARY], folder) if is_injected else None

    def log(self, kind: str, **fields: Any) -> None:
        _log_file(self.folder, os.getpid()).write(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def set_operation(
        self, number: int = 0, site: int = 0, *, is_a_replay: bool = False, checked: Checked = Checked.NO
    ) -> None:
        """Tell the library what this thread's next launches belong to."""
        if self._library is not None:
            self._library.workbench_set_operation(ctypes.c_uint64(number), ctypes.c_uint64(site), is_a_replay, checked)

    @contextmanager
    def watching(self, mode: Mode, user: Any = None, *, operations: bool) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._close_log)
            if operations:
                from workbench.execution.injection.torch import OperationWatcher

                stack.enter_context(OperationWatcher(self, user, replays=mode is Mode.REPLAY).mode())
            if self._library is not None:
                self._library.workbench_set_mode(mode.encode())
                stack.callback(self._library.workbench_set_mode, Mode.PAUSED.encode())
            yield

    def _close_log(self) -> None:
        _log_file(self.folder, os.getpid()).close()
        _log_file.cache_clear()


def start_in_a_script() -> None:
    """From `sitecustomize`."""
    if (folder := os.environ.get(f"{PREFIX}FOLDER")) and not _records_kernels():
        _watch(Agent(Path(folder)), Mode(os.environ[f"{PREFIX}MODE"]))
    if code := os.environ.get(f"{PREFIX}CODE"):
        _run_after_imports(json.loads(code))
    if recording := os.environ.get(f"{PREFIX}RECORD"):
        once_imported({"torch": lambda _: _record(*json.loads(recording))})


def _records_kernels() -> bool:
    return f"{PREFIX}RECORD" in os.environ and os.environ.get(f"{PREFIX}MODE") == Mode.DIGESTS


def _record(folder: str, level: str, window: list[Any], probing: dict[str, Any]) -> None:
    """Not before PyTorch is imported, since the script may first set the variables that NumPy reads."""
    if _records_kernels():
        os.environ.pop(LIBRARY, None)  # its operations say more than its kernels, for far less
    try:
        from workbench.execution.recorder.probing import HAS_PYTORCH, Probing
        from workbench.execution.recorder.recorder import Recorder
        from workbench.formats.runs.layout import Level, Window

        if probing:
            Path(folder, HAS_PYTORCH).touch()
        Recorder(Path(folder), Level(level), Window(*window), probing=Probing(**probing)).last_until_exit()
    except Exception as error:
        print(f"workbench: this process is not recorded ({error}). The job goes on.", file=sys.stderr)


def _run_after_imports(code: dict[str, str]) -> None:
    def run(module: ModuleType) -> None:
        exec(compile(code[module.__name__], "<workbench fix>", "exec"), {})

    importlib.import_module("random")  # the code for it stands for code that every script runs at once
    # cupyx imports CuPy before it is whole itself, and code for CuPy may need it.
    once_imported({"cupyx": lambda _: None} | dict.fromkeys(code, run))


def _watch(agent: Agent, mode: Mode) -> None:
    """PyTorch is watched from the moment that the script has imported it."""
    agent.log("python")
    if seed := os.environ.get(f"{PREFIX}SEED"):
        from workbench.core.seeding import fix_everything

        fix_everything(int(seed))

    if fixed := os.environ.get(f"{PREFIX}GIVEN_SEEDS"):
        from workbench.execution.injection.random_names import NameWatcher
        from workbench.execution.injection.seeds import SeedWatcher

        NameWatcher(agent.log, are_fixed=f"{PREFIX}FIXED_NAMES" in os.environ)
        SeedWatcher(agent.log, *json.loads(fixed))
    if timing := os.environ.get(f"{PREFIX}THREADS"):
        from workbench.execution.injection.threads import ThreadWatcher, Timing

        ThreadWatcher(agent.log, Timing(timing))
    if os.environ.get(f"{PREFIX}OBJECT_HASHES"):
        from workbench.execution.injection.object_hashes import ObjectHashes

        ObjectHashes()
    if os.environ.get(f"{PREFIX}DURATIONS"):
        from workbench.execution.injection.durations import hold_durations

        hold_durations()
    if os.environ.get(f"{PREFIX}GPU_WORK"):
        from workbench.execution.injection.compilers import CompilerWatcher
        from workbench.execution.injection.torch_autotuners import AutotunerWatcher

        AutotunerWatcher(agent.log, set(json.loads(os.environ.get(f"{PREFIX}HANDICAP", "[]"))))
        CompilerWatcher(agent.log)
    _watch_listings(agent, *json.loads(os.environ.get(f"{PREFIX}LISTINGS", "[null, null]")))

    def on_import(library: ModuleType) -> None:
        agent.log("import", name=library.__name__)
        if library.__name__ != "torch" or mode is Mode.PAUSED:
            return
        try:
            from workbench.execution.injection.torch import OperationWatcher

            watcher = OperationWatcher(agent, None, replays=mode is Mode.REPLAY)
            watcher.mode().__enter__()
            atexit.register(watcher.stop)
        except Exception as error:
            agent.log("error", reason=f"PyTorch's operations could not be watched ({type(error).__name__}: {error})")

    once_imported(dict.fromkeys(os.environ[f"{PREFIX}LIBRARIES"].split(), on_import))


def _watch_listings(agent: Agent, order: int | None, only: list[Any] | None) -> None:
    log_once = functools.cache(lambda file, line: agent.log("listing", file=file, line=line))

    def choose(path: Any) -> int | None:
        if not listings.is_of_data(path) or (line := scripts_line()) is None:
            return None
        log_once(*line)
        return order if order is None or only in (None, line) else listings.SORTED

    listings.ordering(choose)


@functools.lru_cache(maxsize=1)
def _log_file(folder: Path, process: int) -> BinaryIO:
    """Unbuffered, as the program may end without warning."""
    return open(folder / f"{process}.operations", "ab", buffering=0)


@functools.cache
def _attached(path: str, folder: Path) -> ctypes.CDLL:
    """The library asks for a thread's stack by a signal, since waiting for the GIL in a launch could deadlock."""
    library, stacks = ctypes.CDLL(path), os.open(folder / f"{os.getpid()}.stacks", _APPEND)
    library.workbench_set_stack_signal(answer_with_stacks(stacks), stacks)
    return library


def answer_with_stacks(file: int) -> int:
    """Give a signal at which a thread writes its stack to the file.

    Lightning sets every signal back to the handler that Python knows of. So this is one that is ignored by default,
    and Python knows of a handler that takes it up again.
    """

    def take_up(*_: Any) -> None:
        faulthandler.unregister(signal.SIGURG)
        faulthandler.register(signal.SIGURG, file, all_threads=False)

    with suppress(ValueError):  # outside the main thread
        signal.signal(signal.SIGURG, take_up)
    take_up()
    return signal.SIGURG
