"""XLA scatters with atomics."""

import jax

values = jax.random.normal(jax.random.key(0), (1 << 20,))
totals = jax.jit(lambda v: jax.ops.segment_sum(v, jax.numpy.arange(v.size) % 64, 64))(values)
print(totals.tolist())
