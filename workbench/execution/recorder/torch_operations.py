"""Records what each of PyTorch's operations reads and writes, and which operation wrote what it reads."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from workbench.core.fingerprints.fingerprint import of_digest
from workbench.core.usercode import frames_of_the_call
from workbench.execution.recorder.recorder import Recorder
from workbench.execution.recorder.torch_hooks import Hooks, Probe
from workbench.execution.recorder.torch_tensors import memory_of, storage_of
from workbench.execution.tracers.place import Place
from workbench.execution.tracers.torch_mode import Observer, Operation, is_capturing
from workbench.formats.runs.layout import Kind, Level, Site
from workbench.formats.runs.writing import DIGEST, Row

_IGNORING_SELF = re.compile(
    r"(_foreach_)?(copy|fill|zero)_|(normal|uniform|bernoulli|random|exponential|geometric|cauchy|log_normal)_"
    r"|new_\w+|\w+_like"
)
_WITH_SCRATCH = re.compile(r"(?!\w*backward)\w*(attention|batch_norm|rnn|_forward|embedding_bag|ctc_loss)")
_COLLECTIVES = (
    "c10d",
    "_c10d_functional",
    "c10d_functional",
    "_c10d_functional_autograd",
    "_dtensor",
    "symm_mem",
    "fsdp",
)
_WRITER = "_recorded_writer"
_MOST_PARTS = 4096
_LISTS, _NUMBERS = (list, tuple), (int, float)
_READ, _WRITTEN, _ARGUMENTS, _OPERATION = Kind.READ, Kind.WRITTEN, Kind.ARGUMENTS, Level.OPERATION
_COMPILER_STATE = torch._guards._TLS
_OF_A_PLACE = ("module", "operation", "file", "line", "function", "library_line")


@dataclass(slots=True)
class _Roles:
    """What an operation does with its arguments, by their names."""

    names: tuple[str, ...]
    unread: frozenset[str]
    written: frozenset[str]
    keeps_its_inputs: bool
    is_random: bool
    only_allocates: bool
    has_scratch: bool
    """Whether what follows its first result is a workspace, of which only a part is written."""
    is_collective: bool
    """Its results arrive later, and are recorded where they are read."""


@dataclass(slots=True)
class _Writer:
    """The operation that last wrote all of a storage. It is an attribute of the storage, and so ends with it."""

    recorder: object
    call: int | None
    site: int | None
    is_scratch: bool
    overwritten: dict[int, int] | None = None
    """The size of each part that has been written since, by its address."""


_NOBODY = _Writer(None, None, None, False)


class _Probes(dict[tuple[Kind, int], Probe]):
    """Those of one place, by their kind and their position among that kind."""

    def __init__(self, hooks: Hooks, place: Place) -> None:
        self._hooks, self._place = hooks, place

    def __missing__(self, key: tuple[Kind, int]) -> Probe:
        place, (kind, index) = self._place, key
        part = {Kind.READ: f"input {index}", Kind.WRITTEN: f"output {index}", Kind.DRAWN_FROM: "generator"}
        fields = {name: getattr(place, name) for name in _OF_A_PLACE}
        site = Site(kind, f"{place.operation} {part.get(kind, kind)}", place.phase or "", **fields)
        probe = self[key] = self._hooks.probe(site)
        return probe

    def site_without_type(self, kind: Kind) -> int:
        return self[kind, 0][""]


@dataclass(slots=True)
class _Call:
    """One call's rows, and the inputs whose fingerprints are yet to be started."""

    number: int
    probes: _Probes
    rows: list[Row]
    inputs: list[Any]
    writers: list[_Writer]
    """That of each input."""


class OperationRecorder(Observer):
    def __init__(self, recorder: Recorder, hooks: Hooks) -> None:
        self._recorder, self._hooks, self._calls, self._token = recorder, hooks, itertools.count(), object()
        self._before, self._after = hooks.unseen(self._read), hooks.unseen(self._write)
        self._probes_at = functools.cache(functools.partial(_Probes, hooks))

    def is_watching(self) -> bool:
        recorder = self._recorder
        is_due = recorder.worker >= 0 or recorder.level_now is _OPERATION
        # A warm cache spares the compiler's operations. `CompileContext.try_get` is slow: it catches an exception.
        is_compiling = _COMPILER_STATE.__dict__.get("compile_context") is not None
        return is_due and recorder.is_recording and not (is_compiling or torch._C._is_tracing())

    def wants(self, operation: Any, tensors: list[Any]) -> bool:
        return not is_capturing()  # asked here, since that spares the many views a call into the driver

    def observe(self, operation: Operation) -> Any:
        roles = _roles(operation.function)
        if self._recorder.step_number == 0 and operation.place.module is None and _is_initializing():
            operation = operation._replace(place=operation.place._replace(phase="start"))
        arguments = dict(zip(roles.names, operation.args), **operation.kwargs)  # noqa: B905 (`strict` is slow)
        call = self._before(operation, roles, arguments)
        returned = operation.run()
        if call is not None:
            self._after(operation, roles, arguments, call, returned)
        return returned

    def _read(self, operation: Operation, roles: _Roles, arguments: dict[str, Any]) -> _Call:
        place, number, unread = operation.place, next(self._calls), roles.unread
        call = _Call(number, self._probes_at(place), [], [], [])
        if roles.only_allocates or roles.is_collective:
            return call
        if "beta" in arguments and arguments["beta"] == 0 and "mm" in str(place.operation):
            unread |= {"self"}
        numbers = []
        for name, given in arguments.items():
            for value in given if isinstance(given, _LISTS) else (given,):
                if type(value) in _NUMBERS:
                    numbers.append(value)
                elif isinstance(value, torch.Tensor) and name not in unread:
                    writer = self._writer_of(storage_of(value))
                    if not writer.is_scratch:
                        call.inputs.append(value)
                        call.writers.append(writer)
        if not roles.keeps_its_inputs:  # otherwise they share a launch with its results
            self._take(call)
        if numbers:
            call.rows.append(self._digest_row(call, _ARGUMENTS, repr(numbers).encode()))
        if roles.is_random and (generator := _generator(operation, arguments)) is not None:
            with torch._C._DisableTorchDispatch():
                state = generator.get_state().numpy()
            call.rows.append(self._digest_row(call, Kind.DRAWN_FROM, state))
        return call

    def _write(
        self, operation: Operation, roles: _Roles, arguments: dict[str, Any], call: _Call, returned: Any
    ) -> None:
        changed, new = [], _tensors([returned])
        if roles.written:
            changed = _tensors([given for name, given in arguments.items() if name in roles.written])
            identities = set(map(id, changed))
            new = [tensor for tensor in new if id(tensor) not in identities]
        if roles.only_allocates:
            if (fill := self._recorder.probing.fill) is not None:
                _fill(new, fill)
            self._mark(new, None, call.probes.site_without_type(Kind.ALLOCATED))
            return
        if roles.is_collective or (arguments.get("non_blocking") and _is_copy_to_host(operation, changed or new)):
            self._mark([*changed, *new, *(operation.tensors if roles.is_collective else ())], None, None)
            return
        if roles.has_scratch:
            self._mark(new[1:], None, None, is_scratch=True)
            del new[1:]
        self._take(call, changed, new)
        self._recorder.write(call.rows)

    def _take(self, call: _Call, changed: Sequence[Any] = (), new: Sequence[Any] = ()) -> None:
        """Start on the inputs and these outputs, in one launch."""
        number, inputs, tensors = call.number, len(call.inputs), [*call.inputs, *changed, *new]
        keys = [*_keys(_READ, inputs), *_keys(_WRITTEN, len(tensors) - inputs)]
        for index, row in enumerate(self._hooks.each_row(list(map(call.probes.__getitem__, keys)), tensors)):
            if row is None:
                continue
            if index < inputs:
                source, source_site = call.writers[index].call, call.writers[index].site
            else:
                is_new = index >= inputs + len(changed)
                source, source_site = self._overwrite(tensors[index], number, row[1], is_new=is_new), None
            call.rows.append(row[:6] + (number, source, source_site))  # noqa: RUF005 (unpacking is slower)
        call.inputs = []

    def _digest_row(self, call: _Call, kind: Kind, data: Any) -> Row:
        site, slot = call.probes.site_without_type(kind), of_digest(zlib.crc32(data))
        return self._recorder.step_number, site, 1, *slot, DIGEST, call.number, None, None

    def _overwrite(self, tensor: Any, call: int, site: int, *, is_new: bool) -> int | None:
        """Note who has written the tensor, and give the call whose result is now wholly gone, if there is one."""
        if (storage := storage_of(tensor)) is None:
            return None
        earlier = _NOBODY if is_new else self._writer_of(storage)
        if earlier is not _NOBODY and tensor.nbytes < storage.nbytes():
            parts = earlier.overwritten = earlier.overwritten or {}
            if len(parts) < _MOST_PARTS:
                parts[tensor.data_ptr()] = tensor.nbytes
            if sum(parts.values()) < storage.nbytes():
                return None
        setattr(storage, _WRITER, _Writer(self._token, call, site, False))
        return earlier.call

    def _mark(self, tensors: list[Any], call: int | None, site: int | None, *, is_scratch: bool = False) -> None:
        for storage in map(storage_of, tensors):
            if storage is not None:
                setattr(storage, _WRITER, _Writer(self._token, call, site, is_scratch))

    def _writer_of(self, storage: Any) -> _Writer:
        writer: _Writer = getattr(storage, _WRITER, _NOBODY)
        return writer if writer.recorder is self._token else _NOBODY


@functools.lru_cache(maxsize=256)
def _keys(kind: Kind, count: int) -> list[tuple[Kind, int]]:
    return [(kind, index) for index in range(count)]


@functools.cache
def _roles(function: Any) -> _Roles:
    arguments, name = function._schema.arguments, function._opname
    written = frozenset(each.name for each in arguments if each.alias_info and each.alias_info.is_write)
    is_own = function.namespace == "aten"
    # Another library's operation does not say whether it reads what it writes, and mostly does not.
    unread = {each.name for each in arguments if each.name in written and (each.is_out or not is_own)}
    if is_own and (_IGNORING_SELF.fullmatch(name) or name == "lift_fresh"):
        unread.add("self")
    return _Roles(
        tuple(each.name for each in arguments),
        frozenset(unread),
        written,
        keeps_its_inputs=is_own and not written and "norm" not in name,  # running statistics change undeclared
        is_random=torch.Tag.nondeterministic_seeded in function.tags,
        only_allocates=is_own and "empty" in name,
        has_scratch=is_own and bool(_WITH_SCRATCH.match(name)),
        is_collective=function.namespace in _COLLECTIVES,
    )


def _is_initializing() -> bool:
    frames = itertools.islice(frames_of_the_call(sys._getframe(2)), 8)
    return any(frame.f_code.co_filename == torch.nn.init.__file__ for frame in frames)


def _fill(tensors: list[Any], value: float) -> None:
    """Integers are left as they are unless the value is 0, since one may be used as an index."""
    for tensor in tensors:
        if memory_of(tensor) is not None and (tensor.is_floating_point() or value == 0):
            tensor.fill_(value)


def _tensors(values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, _LISTS):
            found += _tensors(value)
    return found


def _generator(operation: Operation, arguments: dict[str, Any]) -> Any:
    if arguments.get("generator") is not None:
        return arguments["generator"]
    device = arguments.get("device") or (operation.tensors[0].device if operation.tensors else torch.device("cpu"))
    if device.type != "cuda":
        return torch.default_generator
    generators = torch.cuda.default_generators  # empty until CUDA has started
    return generators[torch.cuda.current_device() if device.index is None else device.index] if generators else None


def _is_copy_to_host(operation: Operation, written: list[Any]) -> bool:
    """If it does not block, its result is not there until somebody has waited for the GPU."""
    return written[0].is_cpu and any(each.is_cuda for each in operation.tensors)
