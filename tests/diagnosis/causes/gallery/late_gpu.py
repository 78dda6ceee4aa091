"""GPU programs written after the experiments were finished."""

import numpy as np

from tests.diagnosis.causes.gallery import faulty, sound
from tests.diagnosis.causes.gallery.gpu import INDEX, N
from tests.diagnosis.causes.gallery.kernels import indices, kernel, normal


@faulty("rounding-order")
def lennard_jones_steps_with_atomic_forces():
    import cupy as cp

    pair_forces = kernel(f"""void forces(const float* x, const int* a, const int* b, float* f) {{
        {INDEX} float d = x[a[i]] - x[b[i]], s = 1 / (d * d + 1.5f), s3 = s * s * s;
        float push = 24 * s * s3 * (2 * s3 - 1) * d;
        atomicAdd(f + a[i], push); atomicAdd(f + b[i], -push); }}""")

    def advance(x, first, second):
        x, v = x.copy(), cp.zeros_like(x)
        for _ in range(5):
            force = cp.zeros_like(x)
            pair_forces(N, x, first, second, force)
            v += 1e-2 * force
            x += 1e-2 * v
        return {"x": x, "kinetic": (v * v).sum() / 2}

    return advance, (normal(1024), indices(1024, N), indices(1024, N, seed=1))


@faulty("rounding-order")
def transposed_sparse_product():
    import cupy as cp
    from cupyx.scipy import sparse

    rows, columns = indices(4096, 4 * N), indices(512, 4 * N, seed=1)
    matrix = sparse.coo_matrix((normal(4 * N), (rows, columns)), (4096, 512)).tocsr()
    return lambda matrix, v: cp.tanh(matrix.T @ v / 20), (matrix, normal(4096, seed=2))


@faulty("output-order")
def frontier_of_a_breadth_first_search():
    import cupy as cp

    expand = kernel(f"""void expand(const int* target, int* seen, int* frontier, int* size) {{
        {INDEX} if (atomicExch(seen + target[i], 1) == 0) frontier[atomicAdd(size, 1)] = target[i]; }}""")

    def next_frontier(targets):
        seen, size, frontier = cp.zeros(N, np.int32), cp.zeros(1, np.int32), cp.full(N, -1, np.int32)
        expand(N, targets, seen, frontier, size)
        return frontier, size

    return next_frontier, (indices(N, N),)


@faulty("race")
def jacobi_sweep_in_place():
    sweep = kernel(f"""void sweep(float* u, const int* far, int n) {{
        {INDEX} u[i] = (u[i] + u[far[i]] + u[(i + 300) % n]) / 3; }}""")

    def relax(u, far):
        u = u.copy()
        sweep(u.size, u, far, u.size)
        return u

    return relax, (normal(1 << 20), indices(1 << 20, 1 << 20))


@faulty("missing-sync", needs="torch")
def torch_prefetch_on_a_side_stream():
    import torch

    torch.manual_seed(0)
    side = torch.cuda.Stream()

    def forward(batch, weights):
        with torch.cuda.stream(side):
            on_gpu = batch.to("cuda", non_blocking=True).float() / 255
        return on_gpu @ weights

    return forward, (torch.randint(255, (64, 32), dtype=torch.uint8).pin_memory(), torch.randn(32, 8, device="cuda"))


@faulty("uninitialized-memory", "unseeded-rng", needs="torch")
def torch_cache_read_beyond_its_filled_part():
    import torch

    torch.manual_seed(0)

    def attend(query, keys):
        cache = keys.new_empty(32, 16)
        cache[: len(keys)] = keys
        return torch.nn.functional.dropout(torch.softmax(cache @ query, 0), 0.1)

    return attend, (torch.randn(16, device="cuda"), torch.randn(20, 16, device="cuda"))


@faulty("out-of-bounds")
def padding_token_indexes_row_minus_one():
    import cupy as cp

    lookup = cp.ElementwiseKernel("int32 token, raw float32 table", "float32 y", "y = (&table[0])[token]", "lookup")
    return lambda tokens, table: lookup(tokens, table).sum(), (indices(100, 512) - 1, normal(99))


@faulty("rounding-order", "hidden-state")
def momentum_over_scattered_gradients():
    import cupy as cp

    velocity = cp.zeros((200, 8), np.float32)

    def update(tokens, upstream):
        gradient = cp.zeros_like(velocity)
        cp.add.at(gradient, tokens, upstream)
        velocity[...] = 0.9 * velocity + gradient
        return velocity

    return update, (indices(200, 8192), normal(8192, 8))


@faulty("unseeded-rng")
def thermostat_with_a_generator_made_once():
    import cupy as cp

    bath = cp.random.default_rng()
    return lambda v: 0.99 * v + 0.1 * bath.standard_normal(v.shape, np.float32), (normal(1000, 3),)


@sound
def fixed_point_forces_by_integer_atomics():
    import cupy as cp

    add = kernel(f"""void add(const int* atom, const float* f, unsigned long long* out) {{
        {INDEX} atomicAdd(out + atom[i], (unsigned long long)(long long)(f[i] * 4294967296.0)); }}""")

    def forces(atom, pair_force, out):
        out.fill(0)
        add(N, atom, pair_force, out)
        return out / 2.0**32

    return forces, (indices(512, N), normal(N), cp.empty(512, np.int64))


@sound
def chunks_on_four_streams_then_a_device_sync():
    import cupy as cp

    streams = [cp.cuda.Stream(non_blocking=True) for _ in range(4)]

    def transform(x):
        out = cp.empty_like(x)
        for stream, source, target in zip(streams, x, out, strict=True):
            with stream:
                target[...] = cp.sin(source) * 2 + 1
        cp.cuda.Device().synchronize()
        return out.T.copy()

    return transform, (normal(4, 1 << 17),)


@sound
def atomic_compaction_that_is_sorted():
    import cupy as cp

    keep = cp.ElementwiseKernel(
        "float32 x", "raw int32 out, raw int32 n", "if (x > 1) out[atomicAdd(&n[0], 1)] = i", "keep_large"
    )

    def large(x):
        out, count = cp.empty(x.size, np.int32), cp.zeros(1, np.int32)
        keep(x, out, count)
        return cp.sort(out[: int(count[0])])

    return large, (normal(N),)


@sound(needs="torch")
def torch_attention_with_a_seeded_dropout():
    import torch

    def attend(queries, keys):
        torch.manual_seed(1)
        weights = torch.softmax(queries @ keys.T / 4, dim=1)
        return torch.nn.functional.dropout(weights, 0.1) @ keys

    torch.manual_seed(0)
    return attend, tuple(torch.randn(2, 64, 16, device="cuda", dtype=torch.bfloat16))
