// Diffusion whose source is switched on late. Until then the atomic sum adds zeros, which is exact.
#include "common.cuh"

constexpr int N = 1 << 18;

__global__ void diffuse(const float* u, const float* source, float strength, float* next) {
  int i = thread_index();
  next[i] = 0.5f * u[i] + 0.25f * (u[(i + 1) % N] + u[(i + N - 1) % N]) + strength * source[i];
}

__global__ void add_energy(const float* u, float* bins) {
  atomicAdd(bins + thread_index() % 16, u[thread_index()] * u[thread_index()]);
}

int main() {
  float *u = zeros<float>(N), *next = zeros<float>(N), *source = inexact(N), *bins = zeros<float>(16);
  for (int step = 0; step < 1500; ++step) {
    diffuse<<<N / 256, 256>>>(u, source, step < 700 ? 0 : 0.01f, next);
    std::swap(u, next);
    CHECK(cudaMemsetAsync(bins, 0, 16 * sizeof(float)));
    add_energy<<<N / 256, 256>>>(u, bins);
  }
  print("energy", bins, 16);
}
