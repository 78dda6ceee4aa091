// What the programs share. Their inputs are made on the host from a fixed seed, so that two GPUs can be compared.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#define CHECK(call)                                                      \
  if (cudaError_t error = (call)) {                                      \
    fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorName(error)); \
    exit(1);                                                             \
  }

#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)

inline std::mt19937_64 generator(26);

inline double uniform() { return (generator() >> 11) * 0x1p-53; }

template <class T>
T* on_gpu(const std::vector<T>& values) {
  T* array;
  CHECK(cudaMalloc(&array, values.size() * sizeof(T)));
  CHECK(cudaMemcpy(array, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  CHECK(cudaDeviceSynchronize());
  return array;
}

template <class T>
std::vector<T> on_host(const T* array, size_t count) {
  std::vector<T> values(count);
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(values.data(), array, count * sizeof(T), cudaMemcpyDefault));
  return values;
}

template <class T>
unsigned long long digest(const std::vector<T>& values) {
  unsigned long long hash = 14695981039346656037ull;
  auto* bytes = (const unsigned char*)values.data();
  for (size_t at = 0; at < values.size() * sizeof(T); ++at) hash = (hash ^ bytes[at]) * 1099511628211ull;
  return hash;
}

template <class T>
void save(const std::string& path, const std::vector<T>& values) {
  FILE* file = fopen(path.c_str(), "wb");
  fwrite(values.data(), sizeof(T), values.size(), file);
  fclose(file);
}
