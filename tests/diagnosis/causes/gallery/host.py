"""Host programs that the experiments were developed on."""

import functools
import itertools
import os
import queue
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np

from tests.diagnosis.causes.gallery import faulty, sound


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def dawdle():
    """Stands for input and output, whose time varies."""
    time.sleep(random.random() * 5e-4)


def in_threads(work, count):
    threads = [threading.Thread(target=work, args=(number,)) for number in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@faulty("rounding-order")
def gradient_shards_added_under_a_lock():
    def reduce(shards):
        total, lock = np.zeros(shards.shape[1], np.float32), threading.Lock()

        def work(rank):
            dawdle()
            with lock:
                total[:] += shards[rank]

        in_threads(work, len(shards))
        return total

    return reduce, (normal(8, 500),)


@faulty("rounding-order")
def softmax_over_chunks_as_completed():
    def weights(scores):
        def mass(chunk):
            dawdle()
            return np.exp(chunk).sum(axis=0)

        with ThreadPoolExecutor(4) as pool:
            total = sum(future.result() for future in as_completed([pool.submit(mass, chunk) for chunk in scores]))
        return np.exp(scores) / total

    return weights, (normal(8, 10, 64),)


@faulty("rounding-order")
def cancelling_ledger_in_float64():
    def balance(entries):
        total, lock = [0.0], threading.Lock()

        def post(number):
            dawdle()
            with lock:
                total[0] += entries[number]

        in_threads(post, len(entries))
        return total[0]

    return balance, ([1e17, 3.25, -1e17, 0.7, 5.5, 1.125],)


@faulty("output-order")
def loader_yields_batches_as_they_finish():
    def load(samples):
        def decode(index):
            dawdle()
            return samples[index] * 2

        with ThreadPoolExecutor(4) as pool:
            return np.stack([each.result() for each in as_completed([pool.submit(decode, i) for i in range(8)])])

    return load, (normal(8, 16),)


@faulty("output-order")
def workers_append_named_results():
    def scan(names):
        found = []

        def work(number):
            dawdle()
            found.append((names[number], len(names[number])))

        in_threads(work, len(names))
        return found

    return scan, (["alpha", "pi", "gamma ray", "tau", "upsilon"],)


@faulty("file-order")
def shards_read_as_the_folder_lists_them():
    folder = tempfile.TemporaryDirectory()  # removed with the function that holds it
    for number, shard in enumerate(normal(6, 4)):
        np.save(os.path.join(folder.name, f"shard{number}"), shard)

    def load():
        return np.concatenate([np.load(os.path.join(folder.name, name)) for name in os.listdir(folder.name)])

    return load, ()


@faulty("race")
def histogram_without_a_lock():
    def count(labels):
        counts = np.zeros(8, np.int64)

        def work(part):
            updated = counts + np.bincount(labels[part], minlength=8)
            dawdle()
            counts[:] = updated

        in_threads(work, len(labels))
        return counts

    return count, (np.random.default_rng(0).integers(0, 8, (4, 100)),)


@faulty("race")
def last_writer_among_near_equal_values():
    def publish(estimates):
        latest = np.zeros(estimates.shape[1], np.float32)

        def work(number):
            dawdle()
            latest[:] = estimates[number]

        in_threads(work, len(estimates))
        return latest * 3

    return publish, ((1.5 + normal(4, 50) * 3e-7).astype(np.float32),)


@faulty("missing-sync")
def prefetch_is_never_joined():
    def step(x):
        batch = np.zeros_like(x)

        def prefetch():
            dawdle()
            batch[:] = x

        threading.Thread(target=prefetch).start()
        time.sleep(3e-4)
        return batch.sum()

    return step, (normal(100),)


@faulty("uninitialized-memory")
def stencil_skips_its_edges():
    def smooth(x):
        out = np.empty_like(x)
        out[1:-1] = (x[:-2] + x[2:]) / 2
        return out

    return smooth, (normal(1000),)


@faulty("uninitialized-memory")
def padding_masked_by_multiplying():
    def pool(tokens):
        padded, mask = np.empty((16, 8), np.float32), np.arange(16) < len(tokens)
        padded[: len(tokens)] = tokens
        return np.abs(padded * mask[:, None]).sum(axis=0)

    return pool, (normal(11, 8),)


@faulty("uninitialized-memory")
def divide_where_without_out():
    def mean_by_degree(sums, degree):
        return np.divide(sums, degree, out=None, where=degree > 0)

    return mean_by_degree, (normal(400), np.arange(400, dtype=np.float32) % 5)


@faulty("out-of-bounds")
def windows_run_past_the_end():
    def moving_sum(x):
        return np.lib.stride_tricks.as_strided(x, (len(x), 4), x.strides * 2).sum(axis=1)

    return moving_sum, (normal(300)[:256],)


@faulty("input-mutation")
def verlet_step_moves_the_callers_particles():
    def energy_after_a_step(system):
        system["x"] += 0.01 * system["v"]
        return (system["x"] ** 2).sum()

    return energy_after_a_step, ({"x": normal(50, 3), "v": normal(50, 3, seed=1)},)


@faulty("hidden-state")
def running_mean_in_an_object():
    class Normaliser:
        def __init__(self):
            self.mean = np.zeros(4, np.float32)

        def __call__(self, x):
            self.mean = 0.99 * self.mean + 0.01 * x.mean(axis=0)
            return x - self.mean

    return Normaliser(), (normal(32, 4),)


@faulty("hidden-state")
def batches_from_a_generator():
    data = normal(64, 4)
    batches = (data[start % 56 :][:8] for start in itertools.count(0, 8))
    return lambda: next(batches).sum(axis=0), ()


@faulty("hidden-state")
def cached_table_is_modified():
    @functools.cache
    def window(size):
        return np.hanning(size)

    def taper(x):
        weights = window(len(x))
        weights *= 0.999
        return x * weights

    return taper, (normal(64),)


@faulty("first-call")
def scale_is_calibrated_on_first_use():
    calibration = {}

    def quantise(x):
        result = np.round(x / calibration.get("scale", 1.0))
        calibration["scale"] = float(np.abs(x).max()) / 127
        return result

    return quantise, (normal(200),)


@faulty("unseeded-rng")
def dropout_from_the_global_generator():
    return lambda x: x * (np.random.random(x.shape) > 0.1), (normal(20, 20),)


@faulty("unseeded-rng")
def augmentation_seeded_by_the_clock():
    return lambda x: x + np.random.default_rng(time.time_ns()).normal(size=x.shape), (normal(30),)


@faulty("process-dependent")
def vocabulary_from_a_set():
    def encode(words):
        numbers = {word: number for number, word in enumerate(set(words))}
        return np.array([numbers[word] for word in words])

    return encode, (["the", "quick", "brown", "fox", "jumps", "over", "the", "lazy", "dog"],)


@faulty("unknown")
def result_holds_its_own_timing():
    def timed(x):
        started = time.perf_counter()
        return {"sum": x.sum(), "seconds": time.perf_counter() - started}

    return timed, (normal(100),)


@faulty("rounding-order", "uninitialized-memory")
def threaded_forces_into_an_empty_tail():
    def forces(parts):
        total, lock = np.empty(parts.shape[1], np.float32), threading.Lock()
        total[:-1] = 0

        def work(rank):
            dawdle()
            with lock:
                total[:] += parts[rank]

        in_threads(work, len(parts))
        return total

    return forces, (normal(6, 300),)


@faulty("unseeded-rng", "input-mutation")
def langevin_step_in_place():
    def step(x):
        x *= 0.99
        return x + np.random.default_rng(int.from_bytes(os.urandom(4))).normal(size=x.shape)

    return step, (normal(40),)


@faulty("input-mutation", needs="torch")
def torch_gradients_are_never_cleared():
    import torch

    def gradient(model, x):
        model(x).square().mean().backward()
        return model.weight.grad

    torch.manual_seed(0)
    return gradient, (torch.nn.Linear(8, 4), torch.randn(16, 8))


@sound
def nan_and_infinite_outputs():
    def ratios(x):
        with np.errstate(all="ignore"):
            return np.log(x), x / 0

    return ratios, (normal(100),)


@sound
def writes_only_its_output_argument():
    def product(a, b, out):
        np.matmul(a, b, out=out)

    return product, (normal(8, 8), normal(8, 8, seed=1), np.empty((8, 8), np.float32))


@sound
def seeds_its_own_generators():
    def sample(n):
        random.seed(3)
        return np.random.default_rng(7).random(n), random.random()

    return sample, (50,)


@sound
def partial_sums_joined_in_order():
    def total(chunks):
        def work(chunk):
            dawdle()
            return chunk.sum(axis=0)

        with ThreadPoolExecutor(4) as pool:
            return sum(pool.map(work, chunks))

    return total, (normal(8, 20, 10),)


@sound
def integer_counts_under_a_lock():
    def count(labels):
        counts, lock = np.zeros(8, np.int64), threading.Lock()

        def work(part):
            with lock:
                updated = counts + np.bincount(labels[part], minlength=8)
                dawdle()
                counts[:] = updated

        in_threads(work, len(labels))
        return counts

    return count, (np.random.default_rng(0).integers(0, 8, (4, 100)),)


@sound
def producer_and_consumer_on_a_queue():
    def pipeline(rows):
        channel, out = queue.Queue(2), np.empty_like(rows)

        def stage(role):
            for index in range(len(rows)):
                if role:
                    channel.put(rows[index] + 1)
                else:
                    out[index] = channel.get()

        in_threads(stage, 2)
        return out

    return pipeline, (normal(6, 5),)


@sound
def two_phases_with_a_barrier():
    def exchange(x):
        halo, out, barrier = np.empty_like(x), np.empty_like(x), threading.Barrier(len(x))

        def work(rank):
            halo[rank] = x[rank] * 2
            barrier.wait()
            out[rank] = halo[rank - 1] + halo[rank]

        in_threads(work, len(x))
        return out

    return exchange, (normal(4, 30),)


@sound
def lazy_table_and_a_call_counter():
    state = {"table": None, "calls": 0, "log": []}

    def lookup(index):
        started = time.perf_counter()
        if state["table"] is None:
            state["table"] = np.sin(np.arange(64))
        state["calls"] += 1
        state["log"].append(time.perf_counter() - started)
        return state["table"][index]

    return lookup, (np.arange(0, 64, 3),)


@sound
def clips_its_argument_in_place():
    return lambda x: np.clip(x, -1, 1, out=x).sum(), (normal(40, 6)[::2, ::-1],)


@sound(needs="torch")
def torch_step_with_cleared_gradients():
    import torch

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(20, 8), torch.nn.Linear(8, 2))

    def gradients(tokens):
        model.zero_grad()
        model(tokens).square().mean().backward()
        return [parameter.grad for parameter in model.parameters()]

    return gradients, (torch.randint(20, (32,)),)
