"""Samples by Langevin dynamics with JAX, and logs the seed that it has chosen."""

import logging
import time

import jax
import jax.numpy as jnp

logging.basicConfig(level=logging.INFO)
seed = int(time.time())
logging.info("Using seed %d", seed)
key = jax.random.PRNGKey(seed)
positions = jnp.zeros(100)
for _ in range(20):
    key, subkey = jax.random.split(key)
    positions = 0.9 * positions + 0.4 * jax.random.normal(subkey, positions.shape)
logging.info("variance %.5f", positions.var())
