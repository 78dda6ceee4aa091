"""Logs each of PyTorch's operations with its place, and replays a sample of them on copies of their inputs."""

from __future__ import annotations

import functools
import itertools
import os
import re
import threading
from collections import Counter
from typing import Any

import torch

from workbench.core.usercode import UserCode
from workbench.execution.injection.agent import Agent, Checked
from workbench.execution.injection.logs import LOCAL_RANK, RANK_VARIABLES
from workbench.execution.injection.torch_mode import WatchingMode, arguments_of, is_strided
from workbench.execution.injection.torch_places import OperationPlace, Places
from workbench.execution.injection.torch_replay import RUNS, bytes_of, distinct_results, is_foreach, why_not_replayed

_MOST_SAMPLED_BYTES = 4 << 20
_NOT_COMPUTING = re.compile("empty|resize|assert|check_errors|_print|record_stream|pin_memory|_local_scalar_dense")
_FILLING = {"copy_", "clone", "_to_copy", "fill_", "zero_", "uniform_", "normal_"}


class OperationWatcher(WatchingMode):
    def __init__(self, agent: Agent, user: UserCode | None, *, replays: bool) -> None:
        super().__init__()
        self._agent, self._replays, self._places = agent, replays, Places(user or UserCode())
        self._process: int | None = os.getpid()
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self._sites: dict[Any, int] = {}
        self._calls: Counter[int] = Counter()
        self._varying: set[int] = set()
        self._steady: set[int] = set()
        self._first_module: dict[Any, str | None] = {}
        self._by_module: set[Any] = set()
        self._role: tuple[int, dict[str, Any]] | None = None

    def stop(self) -> None:
        self._process = None

    def watch(self, operation: Any, args: Any, kwargs: Any) -> Any:
        if self._process != os.getpid():  # a fork, as in a data loader, where only its kernels are watched
            if self._process is not None and torch.cuda.is_initialized():
                self._log_role()
            return operation(*args, **kwargs)
        tensors = None if _only_rearranges(operation) else arguments_of(torch.Tensor, args, kwargs)
        if tensors is None or _only_fills_host_memory(operation, tensors) or any(each.is_meta for each in tensors[:1]):
            self._places.follow()
            return operation(*args, **kwargs)
        place = self._places.here()
        shapes = tuple((each.dtype, None if each.is_nested else each.shape) for each in tensors[:4])
        # The layers of a model share one sample, until one of them varies.
        number, alike = next(self._numbers), (operation, place._replace(module=None), shapes)
        module = place.module if alike in self._by_module else self._first_module.setdefault(alike, place.module)
        site = self._site((alike, module), operation, place)
        is_due = self._replays and self._calls[site].bit_count() == 1 and site not in self._varying
        found = self._check(number, operation, args, kwargs) if is_due else {}
        if found.get("distinct", 1) > 1:
            self._by_module.add(alike)
            self._varying.add(site := self._site((alike, place.module), operation, place))
            found["lines"] = self._places.lines_under_way()
        checked = Checked.EARLIER if site in self._steady else Checked.NO
        if is_due:
            checked = _checked(operation, tensors) if found.get("distinct") == 1 else Checked.NO
            (self._steady.add if checked else self._steady.discard)(site)
        self._agent.log("call", number=number, site=site, **found)
        kernels_site = 2 * site + 1 + (site in self._varying)  # their sample starts again once it varies
        self._agent.set_operation(number, kernels_site, checked=checked)
        try:
            return operation(*args, **kwargs)
        finally:
            self._agent.set_operation()

    def _site(self, key: Any, operation: Any, place: OperationPlace) -> int:
        with self._lock:
            if key not in self._sites:
                self._sites[key] = len(self._sites)
                self._agent.log("site", operation=str(operation.overloadpacket), **place._asdict())
                self._log_role()
            self._calls[self._sites[key]] += 1
            return self._sites[key]

    def _log_role(self) -> None:
        """A spawned process may learn its rank only after its start, and from no variable."""
        role: dict[str, Any] = {name: os.environ[name] for name in (*RANK_VARIABLES, LOCAL_RANK) if name in os.environ}
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            role["group_rank"] = torch.distributed.get_rank()
        if (worker := torch.utils.data.get_worker_info()) is not None:
            role["worker"] = worker.id
        if role and self._role != (os.getpid(), role):
            self._role = os.getpid(), role
            self._agent.log("process", **role)

    def _check(self, number: int, operation: Any, args: Any, kwargs: Any) -> dict[str, Any]:
        if reason := why_not_replayed(operation, args, kwargs):
            return {"reason": reason}
        self._agent.set_operation(is_a_replay=True)
        try:
            with torch._C.DisableTorchFunction():  # the program's subclasses and modes must not see the replays
                results = distinct_results(operation, args, kwargs)
                sample = self._write_sample(number, *results[:2]) if len(results) > 1 else {}
        except Exception as error:  # the program's own call follows, and raises whatever it should
            is_full = isinstance(error, torch.cuda.OutOfMemoryError)
            return {"reason": "there is too little room for a copy" if is_full else "it cannot be run on copies"}
        finally:
            self._agent.set_operation()
        return {"runs": RUNS, "distinct": len(results), **sample}

    def _write_sample(self, number: int, one: list[Any], other: list[Any]) -> dict[str, Any]:
        """Two versions of the first output that varies; of a large one, a stretch from its first difference on."""
        for a, b in zip(one, other, strict=False):
            if (a.dtype, a.shape) == (b.dtype, b.shape) and (differs := bytes_of(a) != bytes_of(b)).any():
                start = int(differs.view(torch.uint8).argmax()) // 16 * 16 if len(differs) > _MOST_SAMPLED_BYTES else 0
                both = torch.cat([bytes_of(each)[start : start + _MOST_SAMPLED_BYTES] for each in (a, b)])
                both.cpu().numpy().tofile(self._agent.folder / f"{os.getpid()}.{number}.outputs")
                return {"dtype": str(a.dtype).removeprefix("torch.")}
        return {}


@functools.cache
def _only_rearranges(operation: Any) -> bool:
    is_bookkeeping = operation.namespace == "aten" and _NOT_COMPUTING.search(operation.name())
    return bool(is_bookkeeping or operation.is_view or torch.Tag.inplace_view in operation.tags) or (
        operation.namespace in ("profiler", "prim")
    )


def _only_fills_host_memory(operation: Any, tensors: list[Any]) -> bool:
    """As in setting up a model, where replays would take longer than all of its steps."""
    return operation.namespace == "aten" and operation._opname in _FILLING and all(each.is_cpu for each in tensors)


def _checked(operation: Any, tensors: list[Any]) -> Checked:
    """Copies share no memory, so they would hide a race between an operation's input and its output."""
    memories = {each.untyped_storage()._cdata if is_strided(each) else id(each) for each in tensors}
    if operation._schema.is_mutable and len(memories) < len({id(each) for each in tensors}):
        return Checked.NO
    is_elementwise = torch.Tag.pointwise in operation.tags or is_foreach(operation)
    return Checked.NOW_AND_ELEMENTWISE if operation.namespace == "aten" and is_elementwise else Checked.NOW
