"""GPU programs that the experiments were developed on."""

import numpy as np

from tests.diagnosis.causes.gallery import faulty, sound
from tests.diagnosis.causes.gallery.kernels import indices, kernel, normal

N = 1 << 16
INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"


@faulty("rounding-order")
def scan_with_look_back():
    import cupy as cp

    return lambda x: cp.cumsum(x), (normal(1 << 21),)


@faulty("rounding-order")
def attention_denominator_by_atomics():
    import cupy as cp

    add = kernel(f"void add(const float* s, const int* row, float* d) {{ {INDEX} atomicAdd(d + row[i], expf(s[i])); }}")

    def attention(scores, rows):
        denominator = cp.zeros(64, np.float32)
        add(N, scores, rows, denominator)
        return cp.exp(scores) / denominator[rows]

    return attention, (normal(N), indices(64, N))


@faulty("rounding-order")
def chaotic_map_fed_by_an_atomic_mean():
    import cupy as cp

    add = kernel(f"void add(const float* x, float* sums) {{ {INDEX} atomicAdd(sums + i % 64, sinf(x[i])); }}")
    churn = kernel(f"void churn(float* y) {{ {INDEX} for (int k = 0; k < 40; ++k) y[i] = sinf(9 * y[i]); }}")

    def simulate(x):
        field = cp.zeros(64, np.float32)
        add(N, x, field)
        state = cp.tile(field, 4)
        churn(256, state)
        return state

    return simulate, (normal(N),)


@faulty("rounding-order", needs="torch")
def torch_message_passing():
    import torch

    def aggregate(features, source, target):
        return torch.zeros_like(features).index_add_(0, target, features[source]).tanh()

    torch.manual_seed(0)
    edges = torch.randint(500, (2, 20_000), device="cuda")
    return aggregate, (torch.randn(500, 16, device="cuda") / 8, edges[0], edges[1])


@faulty("output-order")
def compaction_by_an_atomic_counter():
    import cupy as cp

    keep = kernel(
        f"void keep(const float* x, float* out, int* n) {{ {INDEX} if (x[i] > 0) out[atomicAdd(n, 1)] = x[i]; }}"
    )

    def positives(x):
        out, count = cp.empty_like(x), cp.zeros(1, np.int32)
        keep(N, x, out, count)
        return out[: int(count[0])]

    return positives, (normal(N),)


@faulty("race")
def assignment_to_duplicate_indices():
    import cupy as cp

    def scatter(index, values):
        out = cp.zeros(1000, np.float32)
        out[index] = values
        return out

    return scatter, (indices(1000, 1 << 18), 1.5 + normal(1 << 18) * np.float32(4e-7))


@faulty("race")
def embedding_gradient_without_atomics():
    import cupy as cp

    add = kernel(f"void add(const int* token, const float* g, float* out) {{ {INDEX} out[token[i]] += g[i]; }}")

    def gradient(tokens, upstream):
        out = cp.zeros(4096, np.float32)
        add(N, tokens, upstream, out)
        return out

    return gradient, (indices(4096, N), normal(N))


@faulty("race")
def tile_reversal_without_a_barrier():
    import cupy as cp

    flip = kernel(f"""void flip(const float* x, float* out) {{
        __shared__ float tile[256]; {INDEX}
        tile[threadIdx.x] = x[i];
        out[i] = tile[255 - threadIdx.x]; }}""")

    def reverse(x):
        out = cp.empty_like(x)
        flip(N, x, out)
        return out

    return reverse, (normal(N),)


@faulty("missing-sync")
def consumer_stream_does_not_wait():
    import cupy as cp

    producer, consumer = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)

    def pipeline(x):
        with producer:
            hidden = cp.tanh(x)
        with consumer:
            out = hidden * 2
        cp.cuda.Device().synchronize()
        return out

    return pipeline, (normal(4096),)


@faulty("missing-sync")
def host_reads_a_copy_in_flight():
    import cupyx

    def fetch(x):
        staging = cupyx.zeros_pinned(x.shape, np.float32)
        doubled = x * 2
        doubled.get(out=staging, blocking=False)
        return staging.sum()

    return fetch, (normal(4096),)


@faulty("uninitialized-memory")
def grid_rounded_down():
    import cupy as cp

    scale = kernel(f"void scale(const float* x, float* out) {{ {INDEX} out[i] = 2 * x[i]; }}")

    def double(x):
        out = cp.empty_like(x)
        scale(x.size // 256 * 256, x, out)
        return out

    return double, (normal(5000),)


@faulty("out-of-bounds")
def difference_reads_one_too_far():
    import cupy as cp

    step = kernel(f"void step(const float* x, float* d, int n) {{ {INDEX} if (i < n) d[i] = x[i + 1] - x[i]; }}")

    def differences(x):
        squares, out = x * x, cp.empty_like(x)
        step(x.size, squares, out, x.size)
        return out

    return differences, (normal(1000),)


@faulty("input-mutation")
def accumulates_into_its_output_argument():
    count = kernel(f"void count(const int* label, int* bins) {{ {INDEX} atomicAdd(bins + label[i], 1); }}")
    return lambda labels, bins: count(N, labels, bins), (indices(32, N), indices(1, 32))


@faulty("hidden-state")
def counter_in_a_device_variable():
    import cupy as cp

    source = """__device__ int epoch;
        extern "C" __global__ void shift(const float* x, float* out) { out[0] = x[epoch++ % 1000]; }"""
    shift = cp.RawKernel(source, "shift")

    def sample(x):
        out = cp.empty(1, np.float32)
        shift((1,), (1,), (x, out))
        return out

    return sample, (normal(1000),)


@faulty("unseeded-rng", "rounding-order")
def monte_carlo_tally():
    import cupy as cp

    def tally(cells, weights):
        out = cp.zeros(100, np.float32)
        cp.add.at(out, cells, weights * cp.random.random(N, np.float32))
        return out

    return tally, (indices(100, N), normal(N))


@faulty("rounding-order", "uninitialized-memory")
def forces_added_to_a_half_cleared_buffer():
    import cupy as cp

    def forces(atom, pair_force):
        out = cp.empty(512, np.float32)
        out[:500] = 0
        cp.add.at(out, atom, pair_force)
        return out

    return forces, (indices(512, N), normal(N))


@faulty("rounding-order", "race")
def atomic_sums_with_plain_counts():
    import cupy as cp

    add = kernel(f"""void add(const int* k, const float* x, float* sums, int* counts) {{
        {INDEX} atomicAdd(sums + k[i], x[i]); counts[k[i]] += 1; }}""")

    def cluster_totals(labels, x):
        sums, counts = cp.zeros(256, np.float32), cp.zeros(256, np.int32)
        add(N, labels, x, sums, counts)
        return sums, counts

    return cluster_totals, (indices(256, N), normal(N))


@sound
def integer_atomics():
    import cupy as cp

    count = kernel(f"void count(const int* label, int* bins) {{ {INDEX} atomicAdd(bins + label[i], 1); }}")

    def histogram(labels):
        bins = cp.zeros(32, np.int32)
        count(N, labels, bins)
        return bins

    return histogram, (indices(32, N),)


@sound
def streams_joined_by_an_event():
    import cupy as cp

    def pipeline(x):
        producer, consumer = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
        hidden = cp.empty_like(x)
        with producer:
            cp.tanh(x, out=hidden)
        consumer.wait_event(producer.record())
        with consumer:
            out = hidden * 2
        consumer.synchronize()
        return out

    return pipeline, (normal(4096),)


@sound
def block_sums_with_barriers():
    import cupy as cp

    reduce = kernel(f"""void reduce(const float* x, float* out) {{
        __shared__ float s[256]; {INDEX} int t = threadIdx.x;
        s[t] = x[i]; __syncthreads();
        for (int k = 128; k; k /= 2) {{ if (t < k) s[t] += s[t + k]; __syncthreads(); }}
        if (!t) out[blockIdx.x] = s[0]; }}""")

    def total(x):
        partial = cp.empty(N // 256, np.float32)
        reduce(N, x, partial)
        return partial.sum()

    return total, (normal(N),)


@sound
def library_calls_with_a_seeded_generator():
    import cupy as cp

    def layer(x, weights):
        mask = cp.random.RandomState(5).rand(*x.shape, dtype=np.float32) > 0.1
        hidden = (x * mask) @ weights
        return cp.sort(hidden, axis=1), x.sum(), cp.log(hidden)

    return layer, (normal(512, 128), normal(128, 64, seed=1))


@sound(needs="torch")
def torch_side_stream_that_is_awaited():
    import torch

    torch.manual_seed(0)
    model, side = torch.nn.Linear(64, 64).cuda(), torch.cuda.Stream()

    def forward(x):
        out = torch.empty(len(x), 64, device="cuda")
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side), torch.no_grad():
            out.copy_(model(x))
        torch.cuda.current_stream().wait_stream(side)
        return out.relu()

    return forward, (torch.randn(32, 64, device="cuda"),)
