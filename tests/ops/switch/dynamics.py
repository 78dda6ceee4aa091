"""Lennard-Jones particles, whose pair forces are added with float atomics. As a script, it prints a digest."""

import hashlib

import cupy
import numpy as np

TIME_STEP = 1e-3

_MODULE = cupy.RawModule(
    code="""
extern "C" __global__ void pair_forces(const float3* at, const int2* pairs, int count, float* forces, float* energy) {
  for (int k = blockIdx.x * blockDim.x + threadIdx.x; k < count; k += gridDim.x * blockDim.x) {
    const int i = pairs[k].x, j = pairs[k].y;
    const float apart[] = {at[i].x - at[j].x, at[i].y - at[j].y, at[i].z - at[j].z};
    const float r2 = 1 / (apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2]), r6 = r2 * r2 * r2;
    for (int axis = 0; axis < 3; axis++) {
      const float force = 24 * r2 * r6 * (2 * r6 - 1) * apart[axis];
      atomicAdd(forces + 3 * i + axis, force);
      atomicAdd(forces + 3 * j + axis, -force);
    }
    atomicAdd(energy, 4 * r6 * (r6 - 1));
  }
}

extern "C" __global__ void advance(float* at, float* speeds, const float* forces, float time) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  speeds[i] += time * forces[i];
  at[i] += time * speeds[i];
}"""
)


def lattice(side=16):
    """On the host: jittered positions, and the pairs that are neighbours on the lattice, in random order."""
    random, cells = np.random.default_rng(0), np.indices((side,) * 3).reshape(3, -1).T
    pairs = []
    for offset in np.indices((3, 3, 3)).reshape(3, -1).T[14:] - 1:
        inside = np.flatnonzero(((cells + offset >= 0) & (cells + offset < side)).all(axis=1))
        pairs.append(np.c_[inside, inside + offset @ [side * side, side, 1]])
    positions = 1.12 * cells + random.uniform(-0.05, 0.05, cells.shape)
    return positions.astype(np.float32), random.permutation(np.concatenate(pairs)).astype(np.int32)


def simulate(positions, pairs, steps=1, grid=132):
    """Give the positions, and the forces and the energy of the last step."""
    pair_forces, advance = _MODULE.get_function("pair_forces"), _MODULE.get_function("advance")
    positions, speeds = positions.copy(), cupy.zeros_like(positions)
    for _ in range(steps):
        forces, energy = cupy.zeros_like(positions), cupy.zeros(1, np.float32)
        pair_forces((grid,), (256,), (positions, pairs, np.int32(len(pairs)), forces, energy))
        advance((positions.size // 256,), (256,), (positions, speeds, forces, np.float32(TIME_STEP)))
    return positions, forces, energy


def digest(*arrays):
    return hashlib.sha256(b"".join(cupy.asnumpy(each).tobytes() for each in arrays)).hexdigest()[:16]


if __name__ == "__main__":
    print("digest", digest(*simulate(*map(cupy.asarray, lattice()), steps=10)))
