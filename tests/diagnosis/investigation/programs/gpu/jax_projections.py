"""Projects wide embeddings down to several sizes with JAX."""

import jax
import numpy as np

generator = np.random.default_rng(0)
embeddings = generator.normal(size=(32, 4096)).astype(np.float32)
project = jax.jit(lambda rows, basis: jax.nn.gelu(rows) @ basis)
bases = [generator.normal(size=(4096, size)).astype(np.float32) for size in (32, 64, 96)]
np.save("projections.npy", np.hstack([project(embeddings, basis) for basis in bases]))
