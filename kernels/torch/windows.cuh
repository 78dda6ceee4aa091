// Which outputs of a pooling have an input element in their window, along one axis.
#pragma once
#include "common.cuh"

struct Outputs { int first, last; };  // inclusive

__device__ __forceinline__ Outputs sliding_windows(int input, int outputs, int span, int stride, int padding) {
  const int padded = input + padding;
  return {padded < span ? 0 : (padded - span) / stride + 1, min(padded / stride, outputs - 1)};
}

__device__ __forceinline__ Outputs adaptive_windows(int input, int inputs, int outputs) {
  return {int(u64(input) * outputs / inputs), int((u64(input + 1) * outputs - 1) / inputs)};
}
