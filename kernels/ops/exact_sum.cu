// The exact sum of floats, rounded once. Nothing is rounded on the way, so no order can change it.
#include "ops/exact.cuh"
#include "ops/stream.cuh"

constexpr int DIGIT_BITS = 32;
constexpr int LIMBS = sizeof(Wide) == 8 ? 68 : 11;

// Half-precision values are added as float32, whose smallest subnormal lies this far below theirs.
constexpr int LOWEST = SAME<Element, Half> ? -125 : SAME<Element, BFloat> ? -16 : 0;

struct Accumulator {
  u64 limb[LIMBS];
  u32 special, arrivals;

  __device__ __forceinline__ void add(u64 magnitude, int position, bool negative) {
    int k = position / DIGIT_BITS, shift = position % DIGIT_BITS;
    u64 above = magnitude >> (DIGIT_BITS - shift);
    u64 digits[3] = {u32(magnitude << shift), u32(above), above >> DIGIT_BITS};
#pragma unroll
    for (int d = 0; d < 3; d++)
      if (digits[d]) atomicAdd(&limb[k + d], negative ? -digits[d] : digits[d]);
  }
};

// float32 and narrower: each thread has a double for every 16 exponents. An addend fills at most 39 of its
// 53 bits, so it takes thousands of additions exactly, and the range of the data costs nothing.
constexpr int BINS = 16;
constexpr int ROUNDS_PER_FLUSH = 4096 / (UNROLL * 16 / sizeof(Element));

__device__ inline void flush_bins(double* bins, Accumulator& block_sum) {
  __syncthreads();
#pragma unroll 1  // what runs once is fetched from memory, so short code is quick code
  for (int bin = threadIdx.x / WARP; bin < BINS; bin += blockDim.x / WARP) {
    int position = max(16 * bin - 1, 0);
    double to_units = __hiloint2double((1023 + 149 - position) << 20, 0);
    i64 units = 0;
#pragma unroll 1
    for (int thread = lane_id(); thread < blockDim.x; thread += WARP) {
      double& sum = bins[bin * blockDim.x + thread];
      if (isfinite(sum)) units += i64(sum * to_units);
      else atomicOr(&block_sum.special, Parts<double>(sum).special);
      sum = 0;
    }
    units = warp_sum(units);
    if (lane_id() == 0) block_sum.add(units < 0 ? -units : units, position, units < 0);
  }
  __syncthreads();
}

template <class T> __device__ __forceinline__ void add_elements(const T* data, u64 size, Accumulator& block_sum) {
  extern __shared__ double bins[];
  double* own = bins + threadIdx.x;
  for (int bin = 0; bin < BINS; bin++) own[bin * blockDim.x] = 0;
  auto add = [&](const auto& batch) {
#pragma unroll
    for (int i = 0; i < batch.SIZE; i++) {
      float value = widen(batch.at[i]);
      own[(__float_as_uint(value) >> 27 & (BINS - 1)) * blockDim.x] += value;
    }
  };
  int rounds = 0;
  for_each_batch(data, size, add, [&] {
    if (++rounds % ROUNDS_PER_FLUSH == 0) flush_bins(bins, block_sum);
  });
  flush_bins(bins, block_sum);
}

// float64: each thread keeps its sum as two doubles while that is exact, and spills to the limbs when it is not.
__device__ __noinline__ void spill(double value, Accumulator& block_sum) {
  Parts<double> parts(value);
  if (parts.special) atomicOr(&block_sum.special, parts.special);
  else block_sum.add(parts.magnitude, parts.position, parts.negative);
}

struct TwoDoubles {
  double high = 0, low = 0;

  template <int COUNT> __device__ __forceinline__ void add(const Batch<double, COUNT>& batch, Accumulator& block_sum) {
    TwoDoubles tried = *this;
    bool exact = true;
#pragma unroll
    for (int i = 0; i < COUNT; i++) exact &= add_and_lose(tried.low, add_and_lose(tried.high, batch.at[i])) == 0;
    if (!exact) {
#pragma unroll
      for (int i = 0; i < COUNT; i++) spill(batch.at[i], block_sum);
      spill_all(block_sum);  // or one outlier would make every later batch inexact
    }
    *this = exact ? tried : TwoDoubles();
  }

  __device__ __forceinline__ void spill_all(Accumulator& block_sum) { spill(high, block_sum), spill(low, block_sum); }
};

__device__ __forceinline__ void add_elements(const double* data, u64 size, Accumulator& block_sum) {
  TwoDoubles sum;
  for_each_batch(data, size, [&](const auto& batch) { sum.add(batch, block_sum); }, [] {});
  for (int step = WARP / 2; step; step /= 2) {
    Batch<double, 2> other = {__shfl_down_sync(ALL_LANES, sum.high, step), __shfl_down_sync(ALL_LANES, sum.low, step)};
    if (lane_id() < step) sum.add(other, block_sum);
  }
  if (lane_id() == 0) sum.spill_all(block_sum);
}

// `grid_sum` starts as zero. Narrow types need BINS doubles of shared memory for each thread.
// Unless it is told that one block will do, the compiler saves registers by taking the loads one after another.
extern "C" __global__ void __launch_bounds__(1024, 1)
exact_sum(const Element* data, u64 size, Accumulator* grid_sum, Element* total) {
  __shared__ Accumulator sum;
  for (int k = threadIdx.x; k < LIMBS; k += blockDim.x) sum.limb[k] = 0;
  if (threadIdx.x == 0) sum.special = 0;
  __syncthreads();
  add_elements(data, size, sum);
  __syncthreads();

  if (gridDim.x > 1) {
    // Each limb's carry moves up first, so that no number of blocks can overflow the grid's limbs.
    for (int k = threadIdx.x; k < LIMBS; k += blockDim.x) {
      u64 digit = (k < LIMBS - 1 ? u32(sum.limb[k]) : sum.limb[k]) + (k ? i64(sum.limb[k - 1]) >> DIGIT_BITS : 0);
      if (digit) atomicAdd(&grid_sum->limb[k], digit);
    }
    if (threadIdx.x == 0 && sum.special) atomicOr(&grid_sum->special, sum.special);
    if (!is_last_block(&grid_sum->arrivals)) return;
    for (int k = threadIdx.x; k < LIMBS; k += blockDim.x) sum.limb[k] = __ldcg(&grid_sum->limb[k]);
    if (threadIdx.x == 0) sum.special = __ldcg(&grid_sum->special);
    __syncthreads();
  }
  if (threadIdx.x == 0)
    *total = round_limbs<Element>([&](int k) { return i64(sum.limb[k]); }, LIMBS, DIGIT_BITS, LOWEST, sum.special);
}
