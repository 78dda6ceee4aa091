// Particles deposit their charge on a grid that is a __device__ variable. The first deposits are exact.
#include "common.cuh"

constexpr int N = 1 << 18, CELLS = 64;
__device__ double charge[CELLS];

__global__ void push(const float* speed, double* x) { x[thread_index()] += sqrt(double(speed[thread_index()])); }
__global__ void deposit(const double* x) { atomicAdd(charge + thread_index() % CELLS, cos(x[thread_index()])); }
__global__ void collect(double* history) { history[threadIdx.x] += charge[threadIdx.x], charge[threadIdx.x] = 0; }

int main() {
  float* speed = inexact(N);
  double *x = zeros<double>(N), *history = zeros<double>(CELLS);
  for (int step = 0; step < 100; ++step) {
    if (step >= 20) push<<<N / 256, 256>>>(speed, x);
    deposit<<<N / 256, 256>>>(x);
    collect<<<1, CELLS>>>(history);
  }
  print("bits", (const unsigned short*)history, 4 * CELLS);
}
