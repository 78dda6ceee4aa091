// Reductions in which each block finishes with one atomic. The order does not matter to the minimum, the maximum
// and integer sums. It does to float sums, which come here only when nothing is guaranteed.
#include "ops/extreme.cuh"
#include "ops/stream.cuh"

template <class T> struct Scratch {  // starts as zero
  T value;
  u32 arrivals;
};

// The result is in thread 0. `Value()` must be neutral.
template <class Value, class Combine> __device__ __forceinline__ Value block_reduce(Value value, Combine combine) {
  __shared__ Value of_warp[WARP];
  value = warp_reduce(value, combine);
  if (lane_id() == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  return warp_reduce(lane_id() < blockDim.x / WARP ? of_warp[lane_id()] : Value(), combine);
}

extern "C" __global__ void atomic_sum(const Element* data, u64 size, Scratch<Wide>* scratch, Total* total) {
  Wide sum = 0;
  for_each(data, size, [&](Element value) { sum += widen(value); });
  sum = block_reduce(sum, [](Wide a, Wide b) { return a + b; });
  if (threadIdx.x == 0) atomicAdd(&scratch->value, sum);
  if (is_last_block(&scratch->arrivals) && threadIdx.x == 0) *total = narrow(__ldcg(&scratch->value));
}

typedef Extreme<true>::Key Key;

template <bool LEAST> __device__ __forceinline__ void extreme(const Element* data, u64 size, Scratch<Key>* scratch,
                                                              Element* result) {
  Extreme<LEAST> own;
  for_each(data, size, [&](Element value) { own.add(value); });
  const Key best = block_reduce(own.best, [](Key a, Key b) { return max(a, b); });
  if (threadIdx.x == 0) atomicMax(&scratch->value, best);
  if (is_last_block(&scratch->arrivals) && threadIdx.x == 0) *result = Extreme<LEAST>{__ldcg(&scratch->value)}.result();
}

extern "C" __global__ void minimum(const Element* data, u64 size, Scratch<Key>* scratch, Element* result) {
  extreme<true>(data, size, scratch, result);
}

extern "C" __global__ void maximum(const Element* data, u64 size, Scratch<Key>* scratch, Element* result) {
  extreme<false>(data, size, scratch, result);
}
