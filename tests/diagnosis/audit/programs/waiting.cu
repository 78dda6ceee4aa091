// Sound. One kernel waits for a later one, one waits for the host, and one shakes hands with another thread.
#include <atomic>
#include <thread>

#include "common.cuh"

__global__ void wait_for_kernel(volatile int* flag, int* out) {
  while (!*flag) {
  }
  *out += 1;
}

__global__ void release(int* flag) { *flag = 1; }

__global__ void wait_for_host(volatile int* flag, int* out) {
  while (!*flag) {
  }
  *out += 10;
}

__global__ void take_ticket(volatile int* tickets, int* out) {
  tickets[0] = 1;
  __threadfence_system();
  while (!tickets[1]) {
  }
  tickets[1] = 0;
  *out += 100;
}

__global__ void count(int* out) { *out += 1000; }

int main() {
  int *flag = zeros<int>(1), *out = zeros<int>(1), *unused = zeros<int>(1), *mapped;
  CHECK(cudaHostAlloc(&mapped, 64, cudaHostAllocMapped));
  volatile int* shared = mapped;
  shared[0] = shared[1] = shared[2] = 0;
  cudaStream_t first, second;
  CHECK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
  CHECK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  release<<<1, 1>>>(unused);  // loads it, which would otherwise wait for the kernel that waits for it
  CHECK(cudaDeviceSynchronize());

  wait_for_kernel<<<1, 1, 0, first>>>(flag, out);
  release<<<1, 1, 0, second>>>(flag);
  CHECK(cudaDeviceSynchronize());

  wait_for_host<<<1, 1, 0, first>>>(shared + 2, out);
  shared[2] = 1;
  CHECK(cudaDeviceSynchronize());

  std::thread once([&] {
    while (!shared[0]) {
    }
    shared[1] = 1;
  });
  take_ticket<<<1, 1, 0, first>>>(shared, out);
  CHECK(cudaDeviceSynchronize());
  once.join();

  for (int step = 0; step < 20; ++step) count<<<1, 1>>>(out);
  print("total", out, 1);
}
