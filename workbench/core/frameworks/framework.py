"""What the workbench needs to know of a library."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy as np

from workbench.core.arrays import Array
from workbench.core.cuda.dlpack import cupy_from_dlpack
from workbench.core.leaf import LazyLeaf
from workbench.core.references import Origin, References

Parts = list[tuple[str, Any]]
"""The values within a value, each with the step of the path that leads to it."""
Functions = Iterable[tuple[Any, str]]
"""Functions to intercept, each as its module or class and its name."""
Rebuilder = Callable[[Array, Array], Any]
"""Makes a library's array on other memory, given as a view of the same layout and as the bytes from its start."""

_DLPACK_HOST_DEVICES = (1, 3)  # kDLCPU, and pinned memory


class OpaqueState(NamedTuple):
    """State that only its owner's methods can read and write: a random generator's, an iterator's or a frame's."""

    owner: object
    save: Callable[[], Any]
    """Returns a state that can be compared with `==`."""
    load: Callable[[Any], Any]
    seed: Callable[[int], Any] | None = None
    is_seeded: bool = False
    """Whether the user is known to have seeded it."""


def _pickled(value: Any) -> bytes | None:
    """Equal for equal values, whichever of their parts are one object; None if it cannot be pickled."""
    pickler = pickle.Pickler(file := io.BytesIO(), protocol=4)
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception:
        return None
    return file.getvalue()


def pickled_state(value: Any) -> OpaqueState:
    return OpaqueState(
        value, lambda: _pickled(value), lambda state: value.__setstate__(pickle.loads(state).__reduce_ex__(4)[2])
    )


def as_lines(items: Iterable[Any]) -> str:
    """A column of strings as one leaf."""
    return "\n".join(map(repr, items))


class Framework:
    """A subclass overrides what its library has. This class serves any other array that speaks DLPack or the CUDA
    array interface."""

    # Arrays

    def is_array(self, value: Any) -> bool:
        return hasattr(type(value), "__dlpack__") or hasattr(type(value), "__cuda_array_interface__")

    def lazy_leaves(self, paths: list[str], values: list[Any]) -> list[LazyLeaf] | None:
        """A shortcut for many arrays, once the GPU is idle. None unless all are contiguous arrays on the current GPU,
        with no parts or attributes of their own."""
        return None

    def view(self, array: Any) -> Array:
        """For reading, on the same device. Work queued for the array is ordered before CuPy's current stream."""
        if hasattr(array, "__dlpack__") and array.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
            return np.from_dlpack(array)
        import cupy

        return cupy_from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)

    def looking_at(self, array: Any) -> AbstractContextManager[Any]:
        """For reading an array in the middle of a call, which must not notice. Gives what to read in its place."""
        return nullcontext(array)

    def is_writable_memory(self, array: Any) -> bool:
        """Whether `view` shares the array's memory, and a call could write to it."""
        return True

    def rebuilder(self, array: Any) -> Rebuilder | None:
        """None if the array cannot be moved. It must be picklable."""
        return None

    chooses_layout: ClassVar[bool] = False
    """Whether the library alone decides the address and the strides of an array."""

    def can_be_rearranged(self, array: Any) -> bool:
        """Whether `array_like` takes it."""
        return self.rebuilder(array) is not None

    def array_like(self, array: Any, view: Array, raw: Array) -> Any:
        """One that can stand in for `array`, with the shape and values of `view`. `raw` is the bytes from its start."""
        rebuild = self.rebuilder(array)
        assert rebuild is not None
        return rebuild(view, raw)

    def copy(self, array: Any, memo: dict[int, Any]) -> Any:
        """None where copying its memory and rebuilding it is enough."""
        return None

    def can_be_donated(self, array: Any) -> bool:
        """Whether a call can delete it. It then has a `copy`."""
        return False

    def identity(self, value: Any) -> Any:
        """Equal for objects that stand for the same array."""
        return id(value)

    def attached_arrays(self, array: Any) -> Parts:
        """Such as its gradient."""
        return []

    def cast(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype)

    # Other objects

    def parts(self, value: Any) -> Parts | None:
        """What to compare of a value that is no dense array, where its attributes would not do."""
        return None

    def held_by(self, value: Any) -> Parts:
        """What a call can reach through a value, apart from its `__dict__` and slots."""
        return []

    def references(self, value: Any, origin: Origin) -> References | None:
        """What a call could replace within the value, apart from its `__dict__` and slots."""
        return None

    def state_of(self, value: Any) -> OpaqueState | None:
        return None

    def is_kernel(self, value: Any) -> bool:
        """Whether it is a kernel that the user wrote."""
        return False

    def is_code(self, value: Any) -> bool:
        """Whether it holds nothing but a function or a kernel, and what has been compiled of that."""
        return self.is_kernel(value)

    def is_handle(self, value: Any) -> bool:
        """Whether it points into this process, as a stream does, so that a copy would crash another."""
        return False

    def reduce(self, value: Any) -> Any:
        """For pickle, how another process on this machine makes its own; None to pickle it as usual."""
        return None

    # Random generators

    seeders: ClassVar[Functions] = ()

    def global_sources(self) -> dict[str, OpaqueState]:
        return {}

    def unsaved_sources_replaced(self) -> AbstractContextManager[Any]:
        """Within it, new global generators take the place of those whose state cannot be saved."""
        return nullcontext()

    # Memory and streams

    unwritten_allocators: ClassVar[Functions] = ()
    zeroed_allocators: ClassVar[Functions] = ()
    stream_switches: ClassVar[Functions] = ()
    out_of_memory: ClassVar[type[Exception]] = MemoryError

    def uses_gpu(self) -> bool:
        return False

    def cached_blocks(self) -> Iterable[tuple[int, int, int]]:
        """The device, address and size of each free block that its own GPU allocator will hand out."""
        return ()

    def stream_pointer(self, device: int) -> int | None:
        """Its current stream, if it has one apart from CuPy's and tells."""
        return None

    def wait(self, output: Any) -> None:
        """Returns once the work for a nested output has at least been launched."""

    # The process

    child_environment: ClassVar[Mapping[str, str]] = {}
    has_gpu_support: ClassVar[bool] = False
    has_operation_replay: ClassVar[bool] = False
    """Whether `injection` can watch its operations."""

    def running_profiler(self) -> str | None:
        """The name of its profiler, if that is using CUPTI now."""
        return None

    def process_group(self) -> tuple[int, int] | None:
        """This process's rank and the number of ranks, once it has joined a group."""
        return None

    def settings(self) -> dict[str, Any]:
        """The process-wide switches that a child process must share, if it is to run the same program."""
        return {}

    def apply_settings(self, settings: dict[str, Any]) -> None:
        pass

    def __repr__(self) -> str:
        return type(self).__name__
