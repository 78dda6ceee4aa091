// For each stretch of an array, the element that changed most; and how many changed in all.
#include "common.cuh"

// One block takes one stretch. `best` starts as zeros, and ends with the offset in each word's lower half.
extern "C" __global__ void most_varying(const float* spread, const bool* changed, u64 count, u64 stretch, u64* best,
                                     u64* total) {
  const u64 start = blockIdx.x * stretch;
  u64 key = 0, seen = 0;
  for (u64 offset = threadIdx.x; offset < stretch && start + offset < count; offset += blockDim.x) {
    if (!changed[start + offset]) continue;
    const u64 size = bit_cast<u32>(spread[start + offset]) & 0x7fffffffu;  // sorts as the magnitude does, NaN last
    key = max(key, (size + 1) << 32 | offset);
    ++seen;
  }
  key = warp_max(key);
  seen = warp_sum(seen);
  if (lane_id() == 0) {
    atomicMax(best + blockIdx.x, key);
    atomicAdd(total, seen);
  }
}
