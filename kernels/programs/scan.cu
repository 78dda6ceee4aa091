// Three of CUB's algorithms on the same floats, as any native program would call them.
#include <thrust/device_vector.h>

#include <cmath>
#include <cstdio>
#include <cub/cub.cuh>
#include <vector>

int main() {
  const int n = 1 << 22;
  std::vector<float> values(n);
  for (int i = 0; i < n; ++i) values[i] = std::sin(i) + 1;
  thrust::device_vector<float> x = values, y(n), total(1);
  thrust::device_vector<char> scratch(64 << 20);
  size_t bytes = scratch.size();
  cub::DeviceRadixSort::SortKeys(scratch.data().get(), bytes, x.data().get(), y.data().get(), n);
  cub::DeviceReduce::Sum(scratch.data().get(), bytes, y.data().get(), total.data().get(), n);
  cub::DeviceScan::InclusiveSum(scratch.data().get(), bytes, y.data().get(), x.data().get(), n);
  printf("sum %.9g\n", float(total[0]));
  for (int i = n / 64 - 1; i < n; i += n / 64) printf("prefix %d %.9g\n", i, float(x[i]));
}
