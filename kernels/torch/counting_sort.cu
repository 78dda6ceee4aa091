// A stable sort of few keys in one launch, where PyTorch's takes longer to queue than to run.
// Each block reads all the keys, and places those among its own `span` values. Each warp has a stretch of the keys.
#include "common.cuh"

#ifndef BLOCK
#define BLOCK 512
#define MOST_SPAN 704
#endif

constexpr int WARPS = BLOCK / WARP;
constexpr int BATCH = 16;  // loads in flight
constexpr u32 NO_KEY = ~0u;

// The whole warp calls `visit(key, entry)` for each 32 entries of its stretch, in order.
template <class Visit> __device__ __forceinline__ void each_key(const u32* keys, u32 entries, u32 size, Visit visit) {
  const u32 stretch = (entries + BLOCK - 1) / BLOCK * WARP;
  const u32 begin = threadIdx.x / WARP * stretch, end = min(begin + stretch, entries);
  for (u32 first = begin; first < end; first += BATCH * WARP) {
    const u32 entry = first + lane_id();
    u32 loaded[BATCH];
#pragma unroll
    for (int b = 0; b < BATCH; ++b) loaded[b] = keys[min(entry + b * WARP, end - 1)];
#pragma unroll
    for (int b = 0; b < BATCH; ++b) visit(entry + b * WARP < end ? min(loaded[b], size) : NO_KEY, entry + b * WARP);
  }
}

// Keys beyond `size` count as `size`. `order` and `starts` are as in sorted_rows.cu.
extern "C" __global__ void __launch_bounds__(BLOCK)
counting_sort(const u32* __restrict__ keys, u32 entries, u32 size, u32 span, u32* __restrict__ sorted,
              i64* __restrict__ order, i64* __restrict__ starts) {
  __shared__ u32 counts[WARPS][MOST_SPAN], firsts[MOST_SPAN], lower_keys;
  const u32 low = blockIdx.x * span;
  u32* const own_counts = counts[threadIdx.x / WARP];
  for (u32 k = lane_id(); k < span; k += WARP) own_counts[k] = 0;
  if (threadIdx.x == 0) lower_keys = 0;
  __syncthreads();

  u32 lower = 0;
  bool has_any = false;
  each_key(keys, entries, size, [&](u32 key, u32) {
    lower += key < low;
    if (key - low < span) atomicAdd(&own_counts[key - low], 1u), has_any = true;
  });
  lower = warp_sum(lower);
  if (lane_id() == 0) atomicAdd(&lower_keys, lower);
  __syncthreads();

  // A warp's count becomes that of the warps before it, and `firsts` gets the totals.
  for (u32 k = threadIdx.x; k < span; k += BLOCK) {
    u32 total = 0;
    for (int warp = 0; warp < WARPS; ++warp) {
      const u32 count = counts[warp][k];
      counts[warp][k] = total, total += count;
    }
    firsts[k] = total;
  }
  __syncthreads();

  if (threadIdx.x < WARP) {
    u32 before = lower_keys;
    for (u32 k = lane_id(); k - lane_id() < span; k += WARP) {
      const u32 total = k < span ? firsts[k] : 0;
      u32 through = total;
#pragma unroll
      for (int step = 1; step < WARP; step *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, through, step);
        if (lane_id() >= step) through += earlier;
      }
      if (k < span && low + k <= size) starts[low + k] = firsts[k] = before + through - total;
      before += __shfl_sync(ALL_LANES, through, WARP - 1);
    }
  }
  __syncthreads();

  if (!__any_sync(ALL_LANES, has_any)) return;
  each_key(keys, entries, size, [&](u32 key, u32 entry) {
    const u32 k = key - low;
    if (!__any_sync(ALL_LANES, k < span)) return;
    const u32 equal = __match_any_sync(ALL_LANES, min(k, span)), rank = __popc(equal & ((1u << lane_id()) - 1));
    const u32 placed = k < span ? own_counts[k] : 0;
    __syncwarp();
    if (k < span) {
      if (rank == 0) own_counts[k] = placed + __popc(equal);
      const u32 place = firsts[k] + placed + rank;
      sorted[place] = key, order[place] = entry;
    }
    __syncwarp();
  });
}
