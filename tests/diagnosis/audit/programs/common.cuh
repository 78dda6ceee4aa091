// What the native programs share.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(call)                                                      \
  if (cudaError_t error = (call)) {                                      \
    fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorName(error)); \
    exit(1);                                                             \
  }

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__host__ __device__ inline unsigned scrambled(unsigned x) { return x *= 2654435761u, x ^= x >> 15, x * 2246822519u; }

template <class T>
T* zeros(size_t count) {
  T* array;
  CHECK(cudaMalloc(&array, count * sizeof(T)));
  CHECK(cudaMemset(array, 0, count * sizeof(T)));
  return array;
}

inline float* inexact(int count) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = scrambled(i + 1) % 100003 / 77777.f;
  float* array = zeros<float>(count);
  CHECK(cudaMemcpy(array, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
  CHECK(cudaDeviceSynchronize());
  return array;
}

template <class T>
void print(const char* label, const T* array, int count) {
  std::vector<T> values(count);
  CHECK(cudaMemcpy(values.data(), array, count * sizeof(T), cudaMemcpyDefault));
  printf("%s", label);
  for (T value : values) printf(" %.9g", double(value));
  printf("\n");
}
