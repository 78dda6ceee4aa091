// Scatter-add of whole rows: the row numbers are sorted into a bucket for each bin, and each bucket is then summed.
// Timing decides the order within a bucket and of the buckets, which an exact sum does not feel.
#include "ops/grouped.cuh"
#include "ops/pairs.cuh"

constexpr u32 CUT_LENGTH = 256;  // a bucket with more rows is long, and is summed in pieces

struct alignas(16) Bucket {
  u32 rows, start, first_piece;
};

struct Buckets {  // starts as zero
  BadIndex bad;
  u32 any_unsettled, rows, pieces, long_buckets;
  Bucket of_bin[1];
};

// Gives each row its place in its bucket. A block first counts in shared memory, or all would wait for a popular bin.
extern "C" __global__ void count_rows(const Index* index, u64 rows, u64 bins, Buckets* buckets, u32* places) {
  constexpr u32 SLOTS = 2048, PER_THREAD = 8, NO_BIN = ~0u;
  __shared__ u32 owner[SLOTS], count[SLOTS];
  for (u64 tile = u64(blockIdx.x) * blockDim.x * PER_THREAD; tile < rows; tile += thread_count() * PER_THREAD) {
    for (u32 slot = threadIdx.x; slot < SLOTS; slot += blockDim.x) owner[slot] = NO_BIN, count[slot] = 0;
    auto row_at = [&](u32 u) { return tile + u * blockDim.x + threadIdx.x; };
    u64 bin[PER_THREAD];
    u32 place[PER_THREAD];
#pragma unroll
    for (u32 u = 0; u < PER_THREAD; u++) bin[u] = row_at(u) < rows ? u64(index[row_at(u)]) : bins;
    __syncthreads();
#pragma unroll
    for (u32 u = 0; u < PER_THREAD; u++) {
      if (bin[u] < bins) {
        const u32 slot = bin[u] % SLOTS, had = atomicCAS(owner + slot, NO_BIN, u32(bin[u]));
        if (had == NO_BIN || had == bin[u]) place[u] = atomicAdd(count + slot, 1u);
        else place[u] = atomicAdd(&buckets->of_bin[bin[u]].rows, 1u);
      } else if (row_at(u) < rows) {
        atomicMax(&buckets->bad, ~row_at(u));
      }
    }
    __syncthreads();
    for (u32 slot = threadIdx.x; slot < SLOTS; slot += blockDim.x)
      if (count[slot]) count[slot] = atomicAdd(&buckets->of_bin[owner[slot]].rows, count[slot]);
    __syncthreads();
#pragma unroll
    for (u32 u = 0; u < PER_THREAD; u++)
      if (bin[u] < bins) places[row_at(u)] = place[u] + (owner[bin[u] % SLOTS] == bin[u] ? count[bin[u] % SLOTS] : 0);
    __syncthreads();
  }
}

__device__ __forceinline__ u32 pieces_in(u32 rows) { return (rows - 1) / CUT_LENGTH + 1; }

extern "C" __global__ void lay_out_buckets(u64 bins, Buckets* buckets, u32* long_bins) {
  for (u64 bin = thread_rank(); bin - lane_id() < bins; bin += thread_count()) {
    const u32 rows = bin < bins ? buckets->of_bin[bin].rows : 0;
    u32 through = rows, start = 0;
    for (int step = 1; step < WARP; step *= 2) {
      const u32 earlier = __shfl_up_sync(ALL_LANES, through, step);
      if (lane_id() >= step) through += earlier;
    }
    if (lane_id() == WARP - 1 && through) start = atomicAdd(&buckets->rows, through);
    start = __shfl_sync(ALL_LANES, start, WARP - 1) + through - rows;
    if (rows) buckets->of_bin[bin].start = start;
    if (rows > CUT_LENGTH) {
      buckets->of_bin[bin].first_piece = atomicAdd(&buckets->pieces, pieces_in(rows));
      long_bins[atomicAdd(&buckets->long_buckets, 1u)] = bin;
    }
  }
}

// `pieces` gets where each piece of a long bucket starts and ends in `sorted`.
extern "C" __global__ void fill_buckets(const Index* __restrict__ index, u64 rows, u64 bins,
                                        const Buckets* __restrict__ buckets, const u32* __restrict__ places,
                                        u32* __restrict__ sorted, uint2* __restrict__ pieces) {
  for (u64 row = thread_rank(); row < rows; row += thread_count()) {
    const u64 bin = index[row];
    if (bin >= bins) continue;
    const Bucket bucket = buckets->of_bin[bin];
    const u32 place = places[row], at = bucket.start + place;
    sorted[at] = row;
    if (bucket.rows > CUT_LENGTH && place % CUT_LENGTH == 0)
      pieces[bucket.first_piece + place / CUT_LENGTH] = {at, at + min(CUT_LENGTH, bucket.rows - place)};
  }
}

struct SortedRow {
  const u32* sorted;
  __device__ __forceinline__ u64 operator()(u64 member) const { return __ldg(sorted + member); }
};

__device__ __forceinline__ Piece whole_bucket(const Buckets* buckets, u64 bin) {
  const Bucket bucket = buckets->of_bin[bin];
  return {bucket.start, bucket.start + bucket.rows, bin};
}

// The pieces of long buckets come first, as they take longest.
extern "C" __global__ void __launch_bounds__(256, 4)
sum_buckets(const Element* values, u64 width, u64 bins, Buckets* buckets, const u32* sorted, const uint2* pieces,
            u32 across_bits, u32 along_bits, Partial* partials, Reduced* output) {
  const u32 cut = buckets->pieces;
  auto piece_of = [&](u64 piece) {
    if (piece < cut) return Piece{pieces[piece].x, pieces[piece].y, piece, true};
    const Piece bucket = whole_bucket(buckets, piece - cut);
    return bucket.last - bucket.first > CUT_LENGTH ? Piece() : bucket;
  };
  reduce_pieces<VECTOR, false>(values, width, cut + bins, {across_bits, along_bits}, piece_of, SortedRow{sorted},
                               {partials, output, &buckets->any_unsettled});
}

extern "C" __global__ void merge_buckets(const Partial* partials, u64 width, Buckets* buckets, const u32* long_bins,
                                         Reduced* output) {
  auto piece_of = [&](u64 number) {
    const Bucket bucket = buckets->of_bin[long_bins[number]];
    return Piece{bucket.first_piece, bucket.first_piece + pieces_in(bucket.rows), long_bins[number]};
  };
  // The fewer the long buckets, the more pieces each may have.
  const u32 along_bits = buckets->long_buckets > 256 ? 3 : 5;
  reduce_pieces<1, false>(partials, width, buckets->long_buckets, {5 - along_bits, along_bits}, piece_of,
                          [](u64 member) { return member; }, {nullptr, output, &buckets->any_unsettled});
}

extern "C" __global__ void settle_buckets(const Element* values, u64 width, u64 bins, const Buckets* buckets,
                                          const u32* sorted, Element* output) {
  settle(values, width, bins, [&](u64 bin) { return whole_bucket(buckets, bin); }, SortedRow{sorted}, output,
         &buckets->any_unsettled);
}
