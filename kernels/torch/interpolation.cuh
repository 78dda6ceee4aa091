// The weights with which PyTorch interpolates between neighbouring elements.
#pragma once
#include "ops/elements.cuh"

__device__ __forceinline__ int clamped(int index, int length) { return max(0, min(index, length - 1)); }

// Keys' cubic convolution kernel at a distance from 0 to 2, and its derivative.
__device__ __forceinline__ Wide cubic(Wide x, Wide a = Wide(-0.75)) {
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
}

__device__ __forceinline__ Wide cubic_slope(Wide x, Wide a = Wide(-0.75)) {
  return x <= 1 ? (3 * (a + 2) * x - 2 * (a + 3)) * x : a * ((3 * x - 10) * x + 8);
}

// Of TAPS neighbours, 2 or 4, the first is this far below the element at or before the point.
template <int TAPS> constexpr int TAPS_BELOW = (TAPS - 1) / 2;

// `fraction` is how far the point lies beyond that element.
template <int TAPS> __device__ __forceinline__ Wide tap_weight(int tap, Wide fraction) {
  if (TAPS == 1) return 1;
  if (TAPS == 2) return tap ? fraction : 1 - fraction;
  return cubic(tap < 2 ? fraction + (1 - tap) : (tap - 1) - fraction);
}

template <int TAPS> __device__ __forceinline__ Wide tap_slope(int tap, Wide fraction) {
  if (TAPS == 1) return 0;
  if (TAPS == 2) return tap ? 1 : -1;
  return tap < 2 ? cubic_slope(fraction + (1 - tap)) : -cubic_slope((tap - 1) - fraction);
}
