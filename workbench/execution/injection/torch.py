"""Logs each of PyTorch's operations with its place, and replays a sample of them on copies of their inputs."""

from __future__ import annotations

import itertools
import os
import threading
from collections import Counter
from typing import Any

import torch

from workbench.core.frameworks.torch import FRAMEWORK
from workbench.core.usercode import UserCode
from workbench.execution.injection.agent import Agent, Checked
from workbench.execution.injection.logs import LOCAL_RANK, RANK_VARIABLES, SITE_FIELDS
from workbench.execution.tracers.place import Place
from workbench.execution.tracers.torch_mode import Observer, Operation, OperationMode, is_strided
from workbench.execution.tracers.torch_places import Places
from workbench.execution.tracers.torch_replay import RUNS, bytes_of, distinct_results, is_foreach, why_not_replayed

_MOST_SAMPLED_BYTES = 4 << 20


class OperationWatcher(Observer):
    def __init__(self, agent: Agent, user: UserCode | None, *, replays: bool) -> None:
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

    def mode(self) -> OperationMode:
        return OperationMode(self, self._places)

    def stop(self) -> None:
        self._process = None

    def is_watching(self) -> bool:
        """Not in a fork, as of a data loader, where only the kernels are watched."""
        if self._process == os.getpid():
            return True
        if self._process is not None and torch.cuda.is_initialized():
            self._log_role()
        return False

    def observe(self, call: Operation) -> Any:
        operation, args, kwargs, tensors, place = call
        shapes = tuple((each.dtype, None if each.is_nested else each.shape) for each in tensors[:4])
        # The layers of a model share one sample, until one of them varies.
        number, alike = next(self._numbers), (operation, place._replace(module=None), shapes)
        module = place.module if alike in self._by_module else self._first_module.setdefault(alike, place.module)
        site = self._site((alike, module), place)
        is_due = self._replays and self._calls[site].bit_count() == 1 and site not in self._varying
        found = self._check(number, operation, args, kwargs) if is_due else {}
        if found.get("distinct", 1) > 1:
            self._by_module.add(alike)
            self._varying.add(site := self._site((alike, place.module), place))
            found["lines"] = self._places.lines_under_way()
        checked = Checked.EARLIER if site in self._steady else Checked.NO
        if is_due:
            checked = _checked(operation, tensors) if found.get("distinct") == 1 else Checked.NO
            (self._steady.add if checked else self._steady.discard)(site)
        self._agent.log("call", number=number, site=site, **found)
        kernels_site = 2 * site + (2 if site in self._varying else 1)  # their sample starts again once it varies
        self._agent.set_operation(number, kernels_site, checked=checked)
        try:
            return call.run()
        finally:
            self._agent.set_operation()

    def _site(self, key: Any, place: Place) -> int:
        with self._lock:
            if key not in self._sites:
                self._sites[key] = len(self._sites)
                self._agent.log("site", **{name: getattr(place, name) for name in SITE_FIELDS})
                self._log_role()
            self._calls[self._sites[key]] += 1
            return self._sites[key]

    def _log_role(self) -> None:
        """A spawned process may learn its rank only after its start, and from no variable."""
        role: dict[str, Any] = {name: os.environ[name] for name in (*RANK_VARIABLES, LOCAL_RANK) if name in os.environ}
        if group := FRAMEWORK.process_group():
            role["group_rank"] = group[0]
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


def _checked(operation: Any, tensors: list[Any]) -> Checked:
    """Copies share no memory, so they would hide a race between an operation's input and its output."""
    memories = {each.untyped_storage()._cdata if is_strided(each) else id(each) for each in tensors}
    if operation._schema.is_mutable and len(memories) < len({id(each) for each in tensors}):
        return Checked.NO
    is_elementwise = torch.Tag.pointwise in operation.tags or is_foreach(operation)
    return Checked.NOW_AND_ELEMENTWISE if operation.namespace == "aten" and is_elementwise else Checked.NOW
