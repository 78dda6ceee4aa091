"""Host programs written after the experiments were finished."""

import collections
import heapq
import os
import queue
import random
import threading
import zlib
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np

from tests.diagnosis.causes.gallery import faulty, sound
from tests.diagnosis.causes.gallery.host import dawdle, in_threads, normal


def edges(nodes, count):
    return np.random.default_rng(3).integers(0, nodes, (2, count))


@faulty("rounding-order")
def pagerank_with_a_work_queue():
    def pagerank(source, target, rank):
        degree = np.maximum(np.bincount(source, minlength=len(rank)), 1)
        for _ in range(3):
            jobs, new, lock = queue.Queue(), np.zeros_like(rank), threading.Lock()
            for block in np.array_split(np.arange(len(source)), 6):
                jobs.put(block)

            def work(_, jobs=jobs, new=new, lock=lock, share=rank / degree):
                for _ in range(2):
                    block = jobs.get()
                    dawdle()
                    with lock:
                        np.add.at(new, target[block], share[source[block]])

            in_threads(work, 3)
            rank = 0.15 / len(rank) + 0.85 * new
        return rank

    return pagerank, (*edges(40, 600), np.full(40, 1 / 40))


@faulty("rounding-order")
def welford_statistics_merged_by_callbacks():
    def statistics(shards):
        merged, lock = {"n": 0, "mean": 0.0, "m2": 0.0}, threading.Lock()

        def summarise(shard):
            dawdle()
            return len(shard), shard.mean(axis=0), shard.var(axis=0) * len(shard)

        def merge(future):
            n, mean, m2 = future.result()
            with lock:
                delta, total = mean - merged["mean"], merged["n"] + n
                merged["m2"] = merged["m2"] + m2 + delta**2 * merged["n"] * n / total
                merged["mean"], merged["n"] = merged["mean"] + delta * n / total, total

        with ThreadPoolExecutor(3) as pool:
            for shard in shards:
                pool.submit(summarise, shard).add_done_callback(merge)
        return merged["mean"], np.sqrt(merged["m2"] / merged["n"])

    return statistics, (normal(6, 50, 12),)


@faulty("output-order")
def coo_triples_gathered_from_workers():
    def assemble(blocks):
        triples = collections.deque()

        def work(number):
            rows, columns = np.nonzero(blocks[number] > 1)
            dawdle()
            triples.append((rows + 6 * number, columns, blocks[number][rows, columns]))

        in_threads(work, len(blocks))
        return dict(zip(("row", "column", "value"), map(np.concatenate, zip(*triples, strict=True)), strict=True))

    return assemble, (normal(5, 6, 6),)


@faulty("race")
def best_score_checked_then_set():
    def search(scores):
        best = {"score": -np.inf, "at": -1}

        def work(part):
            local = scores[part].max()
            if local > best["score"]:
                dawdle()
                best.update(score=local, at=part)

        in_threads(work, len(scores))
        return best

    return search, (normal(5, 30),)


@faulty("race")
def workers_share_one_scratch_buffer():
    def project(batches, weights):
        scratch = np.zeros((4, 3), np.float32)

        def work(batch):
            np.matmul(batch, weights, out=scratch)
            dawdle()
            return np.tanh(scratch)

        with ThreadPoolExecutor(3) as pool:
            return np.stack(list(pool.map(work, batches)))

    return project, (normal(6, 4, 5), normal(5, 3, seed=1))


@faulty("missing-sync")
def waits_only_for_the_first_shard():
    def gather(shards):
        table = np.zeros_like(shards)

        def fetch(number):
            dawdle()
            table[number] = shards[number]

        with ThreadPoolExecutor(3) as pool:
            wait([pool.submit(fetch, number) for number in range(len(shards))], return_when=FIRST_COMPLETED)
            return table.mean(axis=0)

    return gather, (normal(3, 20),)


@faulty("uninitialized-memory")
def csr_product_skips_empty_rows():
    def multiply(starts, columns, values, x):
        y = np.empty(len(starts) - 1)
        for row in np.flatnonzero(np.diff(starts)):
            span = slice(starts[row], starts[row + 1])
            y[row] = values[span] @ x[columns[span]]
        return np.linalg.norm(y)

    starts = np.array([0, 2, 2, 5, 6, 6, 8])
    return multiply, (starts, np.array([0, 3, 1, 2, 5, 4, 0, 1]), normal(8, dtype=float), normal(6, dtype=float))


@faulty("input-mutation")
def attention_scales_its_queries_in_place():
    @dataclass
    class Heads:
        queries: np.ndarray
        keys: np.ndarray

    def attend(heads):
        heads.queries /= np.sqrt(heads.queries.shape[1])
        weights = np.exp(heads.queries @ heads.keys.T)
        return weights / weights.sum(axis=1, keepdims=True)

    return attend, (Heads(normal(6, 4), normal(6, 4, seed=1)),)


@faulty("hidden-state", "unseeded-rng")
def replay_buffer_that_fills_and_samples():
    class Replay:
        def __init__(self):
            self.items, self.random = collections.deque(maxlen=50), random.Random()

        def step(self, observation):
            self.items.append(observation * len(self.items))
            return np.mean(self.items, axis=0), self.random.gauss(0, 1)

    return Replay().step, (normal(4),)


@faulty("first-call")
def neighbour_list_is_built_after_the_first_forces():
    class Simulation:
        pairs = None

        def energy(self, positions):
            first, second = self.pairs or np.triu_indices(len(positions), 1)
            distance = np.linalg.norm(positions[first] - positions[second], axis=1)
            self.pairs = first[distance < 2], second[distance < 2]
            return (1 / distance).sum()

    return Simulation().energy, (normal(20, 3),)


@faulty("process-dependent")
def feature_hashing_with_the_builtin_hash():
    def vectorise(tokens):
        return np.bincount([hash(token) % 32 for token in tokens], minlength=32)

    return vectorise, (["red", "green", "blue", "green"],)


@faulty("process-dependent")
def loader_seeds_itself_with_its_process_id():
    return lambda data: np.random.default_rng(os.getpid()).permutation(data)[:4], (normal(30, 2),)


@sound
def loader_restores_the_order_with_a_heap():
    def load(samples):
        arrived, heap = queue.Queue(), []

        def decode(index):
            dawdle()
            arrived.put((index, samples[index] - samples[index].mean()))

        with ThreadPoolExecutor(3) as pool:
            pool.map(decode, range(len(samples)))
            for _ in samples:
                heapq.heappush(heap, arrived.get())
        return np.stack([heapq.heappop(heap)[1] for _ in samples])

    return load, (normal(6, 8),)


@sound
def maximum_under_a_lock():
    def peak(frames):
        top, lock = np.full(frames.shape[1], -np.inf, np.float32), threading.Lock()

        def work(number):
            dawdle()
            with lock:
                np.maximum(top, frames[number], out=top)

        in_threads(work, len(frames))
        return top

    return peak, (normal(5, 40),)


@sound
def monte_carlo_with_spawned_streams():
    def estimate(seed):
        def work(child):
            points = np.random.default_rng(child).random((200, 2))
            return ((points**2).sum(axis=1) < 1).mean()

        with ThreadPoolExecutor(3) as pool:
            return 4 * np.mean(list(pool.map(work, np.random.SeedSequence(seed).spawn(5))))

    return estimate, (11,)


@sound
def growing_workspace_that_is_sliced():
    class Workspace:
        buffer = np.empty(0)

        def __call__(self, x):
            if len(self.buffer) < len(x):
                self.buffer = np.empty(2 * len(x))
            used = np.cumsum(x, out=self.buffer[: len(x)])
            return np.where(np.isnan(used), 0, used)

    return Workspace(), (np.r_[normal(30, dtype=float), np.nan],)


@sound
def feature_hashing_with_a_stable_hash():
    def vectorise(tokens):
        return np.bincount([zlib.crc32(token.encode()) % 32 for token in set(tokens)], minlength=32)

    return vectorise, (["red", "green", "blue", "green"],)
