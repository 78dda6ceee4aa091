// Accelerates particles, and sums their kinetic energy after each step.
#include <cstdio>

__global__ void accelerate(float* speeds) {
  int particle = blockIdx.x * blockDim.x + threadIdx.x;
  speeds[particle] += __sinf(0.37f * (particle % 1009));
}

__global__ void add_energy(const float* speeds, float* total) {
  float speed = speeds[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(total, 0.5f * speed * speed);
}

int main() {
  const int particles = 1 << 16;
  float *speeds, *total, energy;
  cudaMalloc(&speeds, particles * sizeof(float));
  cudaMalloc(&total, sizeof(float));
  cudaMemset(speeds, 0, particles * sizeof(float));
  for (int step = 0; step < 5; ++step) {
    cudaMemset(total, 0, sizeof(float));
    accelerate<<<particles / 256, 256>>>(speeds);
    add_energy<<<particles / 256, 256>>>(speeds, total);
    cudaMemcpy(&energy, total, sizeof(float), cudaMemcpyDeviceToHost);
    std::printf("step %d energy %.9g\n", step, energy);
  }
}
