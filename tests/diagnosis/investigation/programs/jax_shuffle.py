"""Fits a regression with JAX. Its keys are fixed, and NumPy chooses the batches."""

import jax
import jax.numpy as jnp
import numpy as np

inputs = jax.random.normal(jax.random.key(0), (64, 4))
targets = inputs @ jnp.arange(4.0)


@jax.jit
def update(weights, batch, wanted):
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((batch @ w - wanted) ** 2))(weights)
    return weights - 0.05 * gradient, loss


weights = jnp.zeros(4)
for epoch in range(2):
    order = np.random.permutation(64)
    for rows in order.reshape(4, 16):
        weights, loss = update(weights, inputs[rows], targets[rows])
    print(f"epoch {epoch} loss {loss:.2f}")
np.save("weights.npy", weights)
