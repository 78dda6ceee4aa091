// Sound. Each kernel adds to another kind of memory, so one replay that is not undone changes what it prints.
#include "common.cuh"

__device__ int counter;
static __device__ int table[1000];
__managed__ int managed_counter;

struct Indirect {
  int *mapped, *managed;
};

__global__ void to_variables() { atomicAdd(&counter, 1), table[threadIdx.x] += 2, atomicAdd(&managed_counter, 3); }
__global__ void to_pointer(int* array) { array[threadIdx.x] += threadIdx.x + 1; }
__global__ void through_a_struct(const Indirect* to) { to->mapped[threadIdx.x] += 5, to->managed[threadIdx.x] += 7; }
__global__ void report(int* out) { out[0] = counter, out[1] = table[3], out[2] = managed_counter; }
__global__ void speak(int step) { printf("the GPU is at step %d\n", step); }

__global__ void to_a_static(int* out) {
  static int calls;
  *out = ++calls;
}

int main() {
  int *mapped, *managed, *pooled, *pitched, *out = zeros<int>(4);
  std::vector<int> registered(1 << 12);
  size_t pitch;
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaHostAlloc(&mapped, 128, cudaHostAllocMapped));
  CHECK(cudaMallocManaged(&managed, 128));
  CHECK(cudaMallocAsync(&pooled, 132, stream));
  CHECK(cudaMallocPitch(&pitched, &pitch, 128, 3));
  CHECK(cudaHostRegister(registered.data(), registered.size() * sizeof(int), cudaHostRegisterMapped));
  for (int i = 0; i < 32; ++i) mapped[i] = managed[i] = 0;
  CHECK(cudaMemsetAsync(pooled, 0, 132, stream));
  CHECK(cudaMemset(pitched, 0, 128));
  Indirect on_host{mapped, managed}, *indirect = zeros<Indirect>(1);
  CHECK(cudaMemcpy(indirect, &on_host, sizeof on_host, cudaMemcpyHostToDevice));
  CHECK(cudaDeviceSynchronize());
  for (int step = 0; step < 5; ++step) {
    to_variables<<<1, 32, 0, stream>>>();
    int block = 28;  // a shape for each, so that each is sampled
    for (int* array : {mapped, managed, pooled, pitched, registered.data()})
      to_pointer<<<1, block++, 0, stream>>>(array);
    through_a_struct<<<1, 32, 0, stream>>>(indirect);
    to_a_static<<<1, 1, 0, stream>>>(out + 3);
    speak<<<1, 1, 0, stream>>>(step);
  }
  report<<<1, 1, 0, stream>>>(out);
  CHECK(cudaDeviceSynchronize());
  print("variables", out, 4);
  for (int* array : {mapped, managed, pooled, pitched, registered.data()}) print("array", array, 8);
}
