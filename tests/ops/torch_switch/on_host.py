"""Runs the kernels of kernels/torch/ on CPU tensors: the same source, built by g++ and run as one thread."""

import ctypes
import re
import subprocess
from pathlib import Path

from workbench.core.cuda import nvrtc

HERE = Path(__file__).parent
CONVERSION = re.compile(r'asm\("(cvt[\w.]+) %0, %1;" : "=\w"\((.+?)\) : "\w"\((.+?)\)\);')


class HostKernels:
    def __init__(self, folder):
        self.folder, self.libraries = folder, {}
        self.compiler = ["g++", "-std=c++17", "-fPIC", "-ffp-contract=off", f"-I{HERE.parents[1]}", f"-I{folder}"]
        self.shim = folder / "shim.h"
        self.shim.write_text((HERE / "kernels_on_host.h").read_text())
        subprocess.run([*self.compiler, self.shim], check=True)  # precompiled, which halves each build

    def launch(self, file, name, threads, arguments, defines):
        file = f"torch/{file}.cu"
        variant = file, *defines.items()
        if variant not in self.libraries:
            self.libraries[variant] = self.build(file, defines)
        getattr(self.libraries[variant], name)(*map(c_value, arguments))

    def build(self, file, defines):
        for name, text in nvrtc.sources(file).items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(CONVERSION.sub(as_call, text))
        library = self.folder / f"{len(self.libraries)}.so"
        options = ["-shared", "-include", self.shim, *(f"-D{name}={value}" for name, value in defines.items())]
        subprocess.run([*self.compiler, *options, "-x", "c++", self.folder / file, "-o", library], check=True)
        return ctypes.CDLL(library)


def as_call(instruction):
    return f"{instruction[2]} = {instruction[1].replace('.', '_')}({instruction[3]});"


def c_value(argument):
    if argument is None:
        return ctypes.c_int64(0)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return ctypes.c_int64(argument if isinstance(argument, int) else argument.data_ptr())
