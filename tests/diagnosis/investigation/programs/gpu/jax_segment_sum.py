"""Pools the features of atoms into their molecules with JAX, and prints a readout."""

import jax
import numpy as np

generator = np.random.default_rng(0)
atoms = generator.normal(size=(100_000, 8)).astype(np.float32)
molecules = generator.integers(16, size=100_000)


@jax.jit
def readout(atoms, molecules):
    features = jax.numpy.tanh(atoms)
    pooled = jax.ops.segment_sum(features, molecules, 16)
    return pooled / 100


np.save("readout.npy", readout(atoms, molecules))
