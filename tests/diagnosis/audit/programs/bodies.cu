// Sound: two systems of bodies, each on its own stream, with tiles in shared memory and scratch from a pool.
#include "common.cuh"

constexpr int N = 4096, TILE = 128;

__global__ void pull(const float* x, float* force) {
  __shared__ float tile[TILE];
  float sum = 0, own = x[thread_index()];
  for (int start = 0; start < N; start += TILE) {
    tile[threadIdx.x] = x[start + threadIdx.x];
    __syncthreads();
    for (float other : tile) sum += (other - own) * rsqrtf((other - own) * (other - own) + 0.01f);
    __syncthreads();
  }
  force[thread_index()] = sum;
}

__global__ void move(const float* force, float* x) { x[thread_index()] += 1e-6f * force[thread_index()]; }

int main() {
  float* systems[] = {inexact(N), inexact(N)};
  cudaStream_t streams[2];
  for (auto& stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  for (int step = 0; step < 200; ++step) {
    float *x = systems[step % 2], *force;
    cudaStream_t stream = streams[step % 2];
    CHECK(cudaMallocAsync(&force, N * sizeof(float), stream));
    pull<<<N / TILE, TILE, 0, stream>>>(x, force);
    move<<<N / TILE, TILE, 0, stream>>>(force, x);
    CHECK(cudaFreeAsync(force, stream));
  }
  CHECK(cudaDeviceSynchronize());
  for (float* x : systems) print("x", x, 16);
}
