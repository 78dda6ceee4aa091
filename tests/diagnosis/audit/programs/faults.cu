// One fault for each argument.
#include <random>

#include "common.cuh"

constexpr int N = 1 << 20;

__global__ void scale(const float* x, float factor, float* y) { y[thread_index()] = factor * x[thread_index()]; }
__global__ void atomic_sum(const float* x, float* bins) { atomicAdd(bins + thread_index() % 8, x[thread_index()]); }
__global__ void plain_count(int* bins) { bins[scrambled(thread_index()) % 8] += 1; }
__global__ void accumulate(const float* x, float* y) { y[thread_index()] += x[thread_index()]; }
__global__ void past_the_end(const float* x, float* y) {
  y[thread_index()] = x[thread_index()] + (x[thread_index() + 1] > 1e30f);
}

__global__ void compact(const float* x, int* count, int* kept) {
  if (x[thread_index()] > 1.2f) kept[atomicAdd(count, 1)] = thread_index();
}

__global__ void slow_fill(const float* x, float* y) {
  for (long long start = clock64(); clock64() - start < 200000000;) {
  }
  y[thread_index()] = x[thread_index()];
}

__global__ void masked_sum(const float* x, int n, float* y) {
  __shared__ float tile[256];
  if (threadIdx.x < n) tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 256; ++i) sum += tile[i] * (i < n);
  y[thread_index()] = sum;
}

int main(int, char** arguments) {
  std::string fault = arguments[1];
  float *x = inexact(N), *y = zeros<float>(N), *bins = zeros<float>(8);
  int *count = zeros<int>(8), *kept = zeros<int>(N);
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  scale<<<N / 256, 256>>>(x, 0.3f, y);
  CHECK(cudaDeviceSynchronize());
  if (fault == "rounding" || fault == "unused") atomic_sum<<<N / 256, 256>>>(y, bins);
  if (fault == "race") plain_count<<<N / 256, 256>>>(count);
  if (fault == "order") compact<<<N / 256, 256>>>(x, count, kept);
  if (fault == "shared") masked_sum<<<256, 256>>>(x, 200, y);
  if (fault == "bounds") past_the_end<<<N / 256, 256>>>(x, y);
  if (fault == "seed") scale<<<N / 256, 256>>>(x, std::random_device()() / 4e9f, y);
  if (fault == "sync") slow_fill<<<1, 256, 0, stream>>>(x, y);
  if (fault == "unwritten") {
    CHECK(cudaMalloc(&y, N * sizeof(float)));
    accumulate<<<N / 256, 256>>>(x, y);
  }
  if (fault == "graph") {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    atomic_sum<<<N / 256, 256, 0, stream>>>(y, bins);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&ready, graph));
    CHECK(cudaGraphLaunch(ready, stream));
    CHECK(cudaStreamSynchronize(stream));
  }
  print("y", y, 8), print("count", count, 8);
  if (fault == "order") print("kept", kept, 200000);
  if (fault != "unused") print("bins", bins, 8);
}
