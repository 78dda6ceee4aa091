// Thrust's sort and reduction are steady. Its scan of floats is not.
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include "common.cuh"

int main() {
  constexpr int N = 1 << 23;
  float* x = inexact(N);
  thrust::sort(thrust::device, x, x + N);
  printf("total %.9g\n", thrust::reduce(thrust::device, x, x + N));
  thrust::inclusive_scan(thrust::device, x, x + N, x);
  print("last", x + N - 8, 8);
}
