"""Asks the compiler for a kernel's symbol and parameter types, and checks arguments against them."""

from __future__ import annotations

import dataclasses
import functools
import numbers
import re
from typing import Any, NamedTuple

import numpy as np

from workbench.core.arrays import on_device
from workbench.core.cuda import ptx
from workbench.core.cuda.cuda_source import CompileError, CudaSource, compiled
from workbench.core.cuda.cxx_names import demangled, dtype_of, split_list
from workbench.core.errors import WorkbenchError, brief
from workbench.core.frameworks import is_array, view_of
from workbench.core.phrases import counted, listed

_PROBE_FILE = "workbench_probe"
# A symbol of an `extern "C"` kernel has no types in it, but that of a template on the kernel's type does.
_PROBE = """
#line 1 "{file}"
template <class Kernel> __global__ void workbench_signature() {{}}
using workbench_kernel = decltype(+({name}));
__device__ workbench_kernel workbench_entry = {name};
__device__ void (*workbench_type)() = workbench_signature<workbench_kernel>;
"""
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r"__global__\s+(?:(?:__\w+__\s*\([^{};]*?\)|\w+)\s+)*?(?!__\w+__)(\w+)\s*\(([^{};]*)\)\s*\{")
_BYTES = {"char": "int8", "signed char": "int8", "unsigned char": "uint8", "bool": "bool"}


class KernelParameter(NamedTuple):
    name: str
    cxx_type: str
    nbytes: int

    @property
    def is_pointer(self) -> bool:
        return self.cxx_type.endswith("*")

    @property
    def is_writable(self) -> bool:
        return self.is_pointer and not re.search(r" const( volatile)?\*$", self.cxx_type)

    @property
    def may_hold_pointers(self) -> bool:
        """That lead to memory which is no argument."""
        if self.is_pointer:
            return "*" in self.cxx_type[:-1]
        return self.nbytes >= 8 and dtype_of(self.cxx_type) is None

    def converted(self, value: Any) -> Any:
        """As CuPy takes it, which passes whatever it is given."""
        if self.is_pointer:
            return np.uint64(0) if value is None else self._array(value)
        known = dtype_of(self.cxx_type) or _BYTES.get(self.cxx_type)
        if known and known != "bfloat16" and np.dtype(known).itemsize == self.nbytes:
            return self._number(value, np.dtype(known))
        if isinstance(value, np.generic | np.ndarray) and value.nbytes == self.nbytes:
            return np.frombuffer(value.tobytes(), [("bytes", np.uint8, self.nbytes)]).copy()
        raise self._refusal(f"{brief(value)}. Give a NumPy value of {counted(self.nbytes, 'byte')}")

    def _array(self, value: Any) -> Any:
        if not (is_array(value) and on_device(array := view_of(value))):
            raise self._refusal(f"a {type(value).__name__} on the host. Give an array on the GPU, as from cupy.asarray")
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            raise self._refusal("an array with gaps, of which a kernel sees only the start. Give a contiguous copy")
        wanted, given = dtype_of(self.cxx_type[:-1]), array.dtype.name
        lanes = {"complex64": "float32", "complex128": "float64"}.get(given, given)
        if wanted and wanted.removeprefix("u") != lanes.removeprefix("u"):
            raise self._refusal(
                f"an array of {given}. Convert it with .astype({wanted!r}), or pass its bits with .view"
            )
        return array

    def _number(self, value: Any, dtype: np.dtype[Any]) -> Any:
        if dtype.kind == "f" and isinstance(value, numbers.Real):
            return dtype.type(value)
        if dtype.kind == "f" or not isinstance(value, numbers.Integral | np.bool_):
            kind = "a number" if dtype.kind == "f" else "a whole number"
            raise self._refusal(f"{'an array' if is_array(value) else brief(value)}. Give {kind}")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= int(value) <= high:
            raise self._refusal(f"{value}. Give a number from {low:,} to {high:,}")
        return dtype.type(int(value))

    def _refusal(self, given: str) -> WorkbenchError:
        return WorkbenchError(f"The kernel's parameter `{self.name}` is a `{self.cxx_type}`, but it was given {given}.")


class KernelSignature(NamedTuple):
    source: CudaSource
    """What to load: it instantiates the kernel, if that is a template."""
    symbol: str
    parameters: list[KernelParameter]
    ptx: str


@functools.lru_cache(maxsize=256)
def signature_of(source: CudaSource, name: str, arch: str) -> KernelSignature:
    probed = dataclasses.replace(source, text=source.text + _PROBE.format(file=_PROBE_FILE, name=name))
    try:
        text = compiled(probed, arch).ptx
    except CompileError as error:
        raise _explained(source, name, arch, error) from None
    symbol, probe = (re.findall(rf"workbench_{each} = ([\w$]+);", text)[0] for each in ("entry", "type"))
    types = split_list(demangled(probe).partition("void (*)(")[2].removesuffix(")>()"))
    sizes = [each.nbytes for each in ptx.parameters(text, symbol)]
    names = _parameter_names(source.text, name, len(types))
    return KernelSignature(probed, symbol, list(map(KernelParameter, names, types, sizes)), text)


def _explained(source: CudaSource, name: str, arch: str, in_probe: CompileError) -> WorkbenchError:
    """The probe would add errors of its own to those of the source."""
    try:
        compiled(source, arch)
    except CompileError as error:
        return CompileError(f"The source of {name} does not compile:\n{error}")
    if bare_name(name) not in (known := _declarations(source.text)):
        has = f"It has {listed([f'`{each}`' for each in known])}." if known else "It has no `__global__` function."
        return WorkbenchError(f"The source has no kernel named `{name}`. {has}")
    if f"{source.path}(" in str(in_probe):
        return CompileError(f"The source of {name} does not compile:\n{in_probe}")
    return WorkbenchError(
        f"`{name}` does not name one kernel. Give its namespace and all its template arguments, as in "
        f"'solver::total<float, 256>'; a name with overloads cannot be used.\n{str(in_probe).splitlines()[0]}"
    )


def _declarations(text: str) -> dict[str, str]:
    return dict(_KERNEL.findall(_COMMENT.sub(" ", text)))


def bare_name(name: str) -> str:
    return name.partition("<")[0].rpartition("::")[2].strip()


def _parameter_names(text: str, name: str, count: int) -> list[str]:
    """Only for people to read, so a kernel that a macro or a header declares may go without."""
    declared = split_list(_declarations(text).get(bare_name(name), ""))
    found = [re.search(r"[\s*](\w+)\s*(?:\[[^\]]*\]\s*)*(?:=.*)?$", each) for each in declared]
    names = [each[1] for each in found if each]
    return names if len(set(names)) == len(declared) == count else [f"args[{index}]" for index in range(count)]
