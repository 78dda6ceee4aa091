"""Gives each rank of a job pipes of its own to print to. Any Python 3 runs this, so it uses nothing recent."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK")


def print_apart(folder: str, rank: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream.write_through:  # type: ignore[union-attr]
            # Under `python -u`, as torchrun starts it, a line and its end are separate writes.
            stream.reconfigure(write_through=False, line_buffering=True)  # type: ignore[union-attr]
    for name in ("stdout", "stderr"):
        shared = os.stat(os.path.join(folder, name))
        descriptors = [number for number in (1, 2) if os.path.samestat(os.fstat(number), shared)]
        if descriptors:
            path = os.path.join(folder, ".".join([name, str(rank), str(os.getpid())]))
            os.mkfifo(path)
            pipe = os.open(path, os.O_WRONLY)  # it waits until the supervisor has seen it
            for number in descriptors:
                os.dup2(pipe, number)
            os.close(pipe)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    ranks = [os.environ[name] for name in RANK_VARIABLES if os.environ.get(name, "").isdigit()]
    try:
        if ranks:
            print_apart(os.environ["WORKBENCH_STREAMS"], int(ranks[0]))
    finally:
        ours = sys.modules.pop(__name__)
        try:
            __import__(__name__)  # the one that this hides
        except ImportError as error:
            if error.name != __name__:
                raise
        finally:
            sys.modules.setdefault(__name__, ours)
