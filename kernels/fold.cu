// Folds one run into the statistics, in one pass. The host twin is workbench/core/folds/host_fold.py.
#include "lanes.cuh"

constexpr int BLOCK = 256;
constexpr int VECTOR_LANES = 128 / WIDTH;
constexpr int UNROLL = 2;

// The words of a run's summary. Zero is neutral for each, so the first index is kept inverted.
enum { DIGEST, DIFFERING, NAN_MISMATCHES, MAX_ULP, NOT_FIRST_INDEX, FLIPS, HISTOGRAM = FLIPS + 64,
       SUMMARY_WORDS = HISTOGRAM + ULP_BUCKETS };

union Vector {
  uint4 whole;
  u64 word[2];
  Lane lane[VECTOR_LANES];
};

__device__ __forceinline__ u64 digest_term(u64 word, u64 index) {
  u64 z = word ^ ((index + 1) * 0x9E3779B97F4A7C15ull);
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
  return z ^ (z >> 31);
}

// Counts each of 64 bit positions at once: bit b of plane p is bit p of position b's count.
struct FlipCounter {
  static constexpr int PLANES = 6;
  static constexpr int CAPACITY = (1 << (PLANES - 1)) - 1;  // pairs of words between flushes
  u64 plane[PLANES] = {};

  __device__ __forceinline__ void add(u64 a, u64 b) {
    u64 carry = (a & b) | (plane[0] & (a | b));
    plane[0] ^= a ^ b;
#pragma unroll
    for (int p = 1; p < PLANES; p++) {
      u64 next = plane[p] & carry;
      plane[p] ^= carry;
      carry = next;
    }
  }

  // Transposes each plane across the warp, so that lane b counts position b. Needs the whole warp.
  __device__ __forceinline__ void flush(u32* counts) {
    u64 any = 0;
#pragma unroll
    for (int p = 0; p < PLANES; p++) any |= plane[p];
    if (!__any_sync(ALL_LANES, any != 0)) return;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      u32 count = 0;
#pragma unroll
      for (int p = 0; p < PLANES; p++) count += __popc(transpose(u32(plane[p] >> (32 * half)))) << p;
      if (count) atomicAdd(&counts[32 * half + lane_id()], count);
    }
#pragma unroll
    for (int p = 0; p < PLANES; p++) plane[p] = 0;
  }

  static __device__ __forceinline__ u32 transpose(u32 row) {
    u32 mask = 0x0000ffffu;
#pragma unroll
    for (int step = 16; step; step /= 2, mask ^= mask << step) {
      u32 other = __shfl_xor_sync(ALL_LANES, row, step);
      row = lane_id() & step ? (row & ~mask) | ((other >> step) & mask) : (row & mask) | ((other << step) & ~mask);
    }
    return row;
  }
};

struct ThreadTally {
  u64 digest = 0, not_first_index = 0;
  u32 differing = 0, nan_mismatches = 0;
  Bits max_ulp = 0;
  FlipCounter flips;

  __device__ __forceinline__ void compare(const Vector& now, const Vector& first, u64 vector, u32* histogram,
                                          u8* met_nan) {
    flips.add(now.word[0] ^ first.word[0], now.word[1] ^ first.word[1]);
    u32 changed_elements = 0;
#pragma unroll
    for (int e = 0; e < VECTOR_LANES / LANES; e++) {
      bool changed = false, nan = false;
      Bits ulp = 0;
#pragma unroll
      for (int l = e * LANES; l < (e + 1) * LANES; l++) {
        Bits a = now.lane[l], b = first.lane[l];
        changed |= a != b;
        nan |= a != b && (is_nan(a) || is_nan(b));
        ulp = max(ulp, key_distance(order_key(a), order_key(b)));
      }
      changed_elements |= u32(changed) << e;
      if (nan) {
        nan_mismatches++;
        if (met_nan) met_nan[vector * (VECTOR_LANES / LANES) + e] = 1;
      } else if (changed) {
        max_ulp = max(max_ulp, ulp);
        atomicAdd(&histogram[ulp_bucket(ulp)], 1u);
      }
    }
    // A thread meets its vectors in rising order, so its first change is its lowest.
    if (!differing) not_first_index = ~(vector * (VECTOR_LANES / LANES) + __ffs(changed_elements) - 1);
    differing += __popc(changed_elements);
  }
};

// A NaN in `low` and `high` means that the element has had no number yet.
__device__ __forceinline__ void widen(const Vector& now, Vector low, Vector high, uint4* low_out, uint4* high_out) {
  bool lowered = false, raised = false;
#pragma unroll
  for (int l = 0; l < VECTOR_LANES; l++) {
    Bits bits = now.lane[l], key = order_key(bits);
    bool number = !is_nan(bits), empty = is_nan(low.lane[l]);
    if (number && (empty || key < order_key(low.lane[l]))) low.lane[l] = bits, lowered = true;
    if (number && (empty || key > order_key(high.lane[l]))) high.lane[l] = bits, raised = true;
  }
  if (lowered) *low_out = low.whole;
  if (raised) *high_out = high.whole;
}

// The user's array may end inside a vector, and may start at any lane.
__device__ __noinline__ uint4 load_lanes(const Lane* data, u64 vector, u64 lanes) {
  Vector loaded;
#pragma unroll
  for (int l = 0; l < VECTOR_LANES; l++) {
    u64 index = vector * VECTOR_LANES + l;
    loaded.lane[l] = index < lanes ? data[index] : Lane(0);
  }
  return loaded.whole;
}

// `first`, `low` and `high` are ours: aligned, and padded with zeros to whole vectors. `low`, `high` and
// `met_nan` are null until a run has differed. `totals` is zero before and after; `summary` is host memory.
__device__ __forceinline__ void fold_array(const Lane* __restrict__ run, const uint4* __restrict__ first,
                                           uint4* __restrict__ low, uint4* __restrict__ high, u8* met_nan, u64 lanes,
                                           u64* totals, u64* summary) {
  __shared__ u64 scalars[FLIPS];
  __shared__ u32 counts[SUMMARY_WORDS];
  if (threadIdx.x < FLIPS) scalars[threadIdx.x] = 0;
  if (threadIdx.x < SUMMARY_WORDS) counts[threadIdx.x] = 0;
  __syncthreads();

  const u64 vectors = (lanes + VECTOR_LANES - 1) / VECTOR_LANES, words = (lanes * (WIDTH / 8) + 7) / 8;
  const u64 whole_vectors = u64(run) % 16 ? 0 : lanes / VECTOR_LANES;
  ThreadTally tally;
  int unflushed = 0;
  for (u64 tile = u64(blockIdx.x) * BLOCK * UNROLL; tile < vectors; tile += thread_count() * UNROLL) {
    Vector now[UNROLL], was[UNROLL], lows[UNROLL], highs[UNROLL];
    bool differs[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      u64 v = tile + u * BLOCK + threadIdx.x;
      was[u].whole = v < vectors ? __ldcs(first + v) : uint4{};
      now[u].whole = v < whole_vectors ? __ldcs(reinterpret_cast<const uint4*>(run) + v) : load_lanes(run, v, lanes);
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      u64 v = tile + u * BLOCK + threadIdx.x;
      differs[u] = now[u].word[0] != was[u].word[0] || now[u].word[1] != was[u].word[1];
      if (differs[u] && low) lows[u].whole = __ldcs(low + v), highs[u].whole = __ldcs(high + v);
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      u64 v = tile + u * BLOCK + threadIdx.x;
      if (2 * v < words) tally.digest += digest_term(now[u].word[0], 2 * v);
      if (2 * v + 1 < words) tally.digest += digest_term(now[u].word[1], 2 * v + 1);
      if (differs[u]) tally.compare(now[u], was[u], v, counts + HISTOGRAM, met_nan);
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      u64 v = tile + u * BLOCK + threadIdx.x;
      if (differs[u] && low) widen(now[u], lows[u], highs[u], low + v, high + v);
    }
    if ((unflushed += UNROLL) > FlipCounter::CAPACITY - UNROLL) tally.flips.flush(counts + FLIPS), unflushed = 0;
  }
  tally.flips.flush(counts + FLIPS);

  u64 digest = warp_sum(tally.digest);
  if (lane_id() == 0) atomicAdd(&scalars[DIGEST], digest);
  if (__any_sync(ALL_LANES, tally.differing)) {
    u64 differing = warp_sum(u64(tally.differing)), nan_mismatches = warp_sum(u64(tally.nan_mismatches));
    u64 max_ulp = warp_max(tally.max_ulp), not_first_index = warp_max(tally.not_first_index);
    if (lane_id() == 0) {
      atomicAdd(&scalars[DIFFERING], differing);
      atomicAdd(&scalars[NAN_MISMATCHES], nan_mismatches);
      atomicMax(&scalars[MAX_ULP], max_ulp);
      atomicMax(&scalars[NOT_FIRST_INDEX], not_first_index);
    }
  }
  __syncthreads();

  const int slot = threadIdx.x;
  u64 value = slot < FLIPS ? scalars[slot] : slot < SUMMARY_WORDS ? counts[slot] : 0;
  if (gridDim.x > 1) {
    if (value && (slot == MAX_ULP || slot == NOT_FIRST_INDEX)) atomicMax(&totals[slot], value);
    else if (value) atomicAdd(&totals[slot], value);
    if (!is_last_block(reinterpret_cast<u32*>(totals + SUMMARY_WORDS))) return;
    if (slot < SUMMARY_WORDS) value = atomicExch(&totals[slot], 0ull);
  }
  if (slot < SUMMARY_WORDS) summary[slot] = value;
}

extern "C" __global__ void __launch_bounds__(BLOCK, 4)
fold(const Lane* __restrict__ run, const uint4* __restrict__ first, uint4* __restrict__ low,
     uint4* __restrict__ high, u8* met_nan, u64 lanes, u64* totals, u64* summary) {
  fold_array(run, first, low, high, met_nan, lanes, totals, summary);
}

struct Arguments {
  const Lane* run;
  uint4 *first, *low, *high;
  u8* met_nan;
  u64 lanes, *totals, *summary;
};

// Many arrays in one launch, one for each row of the grid. `table` is host memory, and so is read only once.
extern "C" __global__ void __launch_bounds__(BLOCK, 4) fold_many(const Arguments* table) {
  __shared__ Arguments own;
  if (threadIdx.x < sizeof(Arguments) / 8)
    reinterpret_cast<u64*>(&own)[threadIdx.x] = reinterpret_cast<const u64*>(table + blockIdx.y)[threadIdx.x];
  __syncthreads();
  fold_array(own.run, own.first, own.low, own.high, own.met_nan, own.lanes, own.totals, own.summary);
}

struct Copy {
  const Lane* source;
  Lane* target;
  u64 lanes;
};

// Copies many arrays, as `fold_many` folds them, and pads each with zeros to whole vectors.
extern "C" __global__ void copy_many(const Copy* table) {
  __shared__ Copy own;
  if (threadIdx.x == 0) own = table[blockIdx.y];
  __syncthreads();
  const u64 padded = (own.lanes + VECTOR_LANES - 1) / VECTOR_LANES * VECTOR_LANES;
  for (u64 l = thread_rank(); l < padded; l += thread_count()) own.target[l] = l < own.lanes ? own.source[l] : Lane(0);
}
