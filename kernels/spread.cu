// Summarises the per-element minima and maxima. The host twin is workbench/core/folds/host_fold.py.
#include "lanes.cuh"

constexpr int EXPONENTS = 2048, POSITION_BINS = 256;

// Doubles are stored as their bits, which order as the values do when none is negative.
enum { NAN_ELEMENTS, MAX_ABSOLUTE, SCALE, ULP_HISTOGRAM, ABSOLUTE_HISTOGRAM = ULP_HISTOGRAM + ULP_BUCKETS,
       BIN_CHANGED = ABSOLUTE_HISTOGRAM + EXPONENTS, BIN_MAX_ULP = BIN_CHANGED + POSITION_BINS };

// Row y of the grid covers position bin y.
extern "C" __global__ void spread(const Lane* __restrict__ first, const Lane* __restrict__ low,
                                  const Lane* __restrict__ high, const u8* __restrict__ met_nan, u64 elements,
                                  u64 bin_size, u64* summary) {
  __shared__ u32 histograms[ULP_BUCKETS + EXPONENTS];
  for (int i = threadIdx.x; i < ULP_BUCKETS + EXPONENTS; i += blockDim.x) histograms[i] = 0;
  __syncthreads();

  u64 changed = 0, nans = 0, max_ulp = 0;
  double max_absolute = 0, scale = 0;
  const u64 begin = blockIdx.y * bin_size, end = min(begin + bin_size, elements);
  for (u64 e = begin + thread_rank(); e < end; e += thread_count()) {
    bool widened = false, nan = met_nan[e];
    Bits ulp = 0;
    double absolute = 0;
    for (u64 l = e * LANES; l < (e + 1) * LANES; l++) {
      Bits lowest = low[l], highest = high[l], steps = key_distance(order_key(lowest), order_key(highest));
      double size = fabs(lane_value(first[l]));
      if (isfinite(size)) scale = fmax(scale, size);
      if (lowest == highest) continue;
      widened = true;
      ulp = max(ulp, steps);
      absolute = fmax(absolute, IS_FLOAT ? lane_value(highest) - lane_value(lowest) : double(steps));
    }
    changed += widened || nan;
    nans += nan;
    if (!widened) continue;
    max_ulp = max(max_ulp, u64(ulp));
    max_absolute = fmax(max_absolute, absolute);
    atomicAdd(&histograms[ulp_bucket(ulp)], 1u);
    if (absolute > 0) atomicAdd(&histograms[ULP_BUCKETS + (__double2hiint(absolute) >> 20)], 1u);
  }

  changed = warp_sum(changed), nans = warp_sum(nans), max_ulp = warp_max(max_ulp);
  max_absolute = warp_max(max_absolute), scale = warp_max(scale);
  if (lane_id() == 0) {
    if (nans) atomicAdd(&summary[NAN_ELEMENTS], nans);
    atomicMax(&summary[MAX_ABSOLUTE], bit_cast<u64>(max_absolute));
    atomicMax(&summary[SCALE], bit_cast<u64>(scale));
    atomicAdd(&summary[BIN_CHANGED + blockIdx.y], changed);
    atomicMax(&summary[BIN_MAX_ULP + blockIdx.y], max_ulp);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < ULP_BUCKETS + EXPONENTS; i += blockDim.x)
    if (histograms[i]) atomicAdd(&summary[ULP_HISTOGRAM + i], u64(histograms[i]));
}
