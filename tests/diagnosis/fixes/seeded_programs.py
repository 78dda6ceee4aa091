"""Programs that leave all seeding out. Each prints a line of random numbers for every worker, task or epoch."""

import multiprocessing
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np


def of_new_generators(_=None):
    return [np.random.default_rng().random(), np.random.default_rng().random(), random.Random().random()]


def of_all(_=None):
    return [*of_new_generators(), random.random(), np.random.random()]


def show(numbers):
    os.write(1, f"{' '.join(map(repr, numbers))}\n".encode())


def show_all():
    show(of_all())


def unevenly(draw):
    time.sleep(os.urandom(1)[0] / 50_000)  # so that the workers take other tasks in each run
    return draw()


def one():
    show_all()


def forks():
    for _ in range(3):
        if not os.fork():
            if not os.fork():
                show_all()
                os._exit(0)
            os.wait()
            show_all()
            os._exit(0)
        os.wait()
    show_all()


def processes(method):
    for _ in range(2):
        workers = [multiprocessing.get_context(method).Process(target=show_all) for _ in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    show_all()


def pools(method):
    context = multiprocessing.get_context(method)
    with context.Pool(2) as pool:
        for _ in range(2):
            for numbers in [*pool.map(unevenly, [of_all] * 6, 1), pool.apply(of_all)]:
                show(numbers)
    for _ in range(2):
        with ProcessPoolExecutor(2, context) as executor:
            for numbers in executor.map(unevenly, [of_all] * 6):
                show(numbers)


def threads():
    for _ in range(2):
        with ThreadPoolExecutor(3) as executor:
            for numbers in executor.map(unevenly, [of_new_generators] * 6):
                show(numbers)
        for _ in range(3):
            threading.Thread(target=lambda: show(unevenly(of_new_generators))).start()


def subprocesses():
    words = [sys.executable, __file__, "one"]
    subprocess.run(words, check=True)
    subprocess.run(words, check=True, env=os.environ.copy())
    subprocess.run(words, check=True, close_fds=False)
    os.system(f"for i in 1 2; do {' '.join(words)}; done")
    show_all()


class Samples:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        import torch

        return [*of_all(), torch.rand((), dtype=torch.float64).item()]


def loader(method, kind="fresh"):
    import torch

    options = {"multiprocessing_context": method, "persistent_workers": kind == "persistent"}
    samples = torch.utils.data.DataLoader(Samples(), None, num_workers=2, **options)
    for _ in range(2):
        for numbers in samples:
            show(numbers)


def rank():
    import torch.distributed

    torch.distributed.init_process_group("gloo")
    show(Samples()[0])
    loader("fork")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
