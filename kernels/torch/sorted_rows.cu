// Adds rows to the rows of a target that their keys name, in the order that a stable sort of the keys gives.
// So that a popular key does not leave one thread with all the work, whole chunks of one key are summed beforehand.
// Defines: ELEMENT; CHUNK; COLUMNS, how many a thread takes; TAPS, the weighted entries for each row, or 0 for one plain.
#include "ops/elements.cuh"

#ifndef CHUNK
#define CHUNK 128
#define COLUMNS 4
#define TAPS 0
#endif

constexpr int NEIGHBOURS = 8;

template <class T> struct alignas(COLUMNS * sizeof(T)) Piece { T column[COLUMNS]; };

// An index out of range stops the GPU, as it does in PyTorch's own kernels. `lowest` is 0, or -size if indices wrap.
extern "C" __global__ void make_keys(const i64* index, i32* keys, u64 count, i64 lowest, i64 size) {
  for (u64 at = thread_rank(); at < count; at += thread_count()) {
    const i64 row = index[at];
    assert(row >= lowest && row < size && "index out of bounds");
    keys[at] = row < 0 ? row + size : row;
  }
}

// starts[key] is the first place in the sorted keys that holds that key or a higher one.
extern "C" __global__ void find_starts(const i32* __restrict__ keys, u64 entries, i64* starts, u64 count) {
  for (u64 key = thread_rank(); key < count; key += thread_count()) {
    u64 low = 0, high = entries;
    while (low < high) {
      const u64 middle = (low + high) / 2;
      if (u64(keys[middle]) < key) low = middle + 1;
      else high = middle;
    }
    starts[key] = low;
  }
}

// `order` gives the entry at each sorted place. `sources`, which may be null, gives each entry's row.
#define ENTRIES const Piece<Element>* __restrict__ rows, const Wide* __restrict__ weights, const i32* __restrict__ sources, \
                const i64* __restrict__ order, u64 pieces

// The loads of BATCH entries are in flight together.
template <int BATCH = 4>
__device__ __forceinline__ void add_entries(ENTRIES, u64 piece, i64 start, i64 end, Piece<Wide>& sum) {
  for (i64 place = start; place < end; place += BATCH) {
    Piece<Element> values[BATCH];
    Wide weight[BATCH];
#pragma unroll
    for (int b = 0; b < BATCH; ++b) {
      const u64 entry = order[place + b < end ? place + b : place];
      const u64 row = TAPS == 1 && sources ? sources[entry] : entry / (TAPS ? TAPS : 1);
      values[b] = rows[row * pieces + piece];
      weight[b] = TAPS ? weights[entry] : 1;
    }
#pragma unroll
    for (int b = 0; b < BATCH; ++b) {
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) {
        const Wide added = fma(weight[b], widen(values[b].column[c]), sum.column[c]);
        sum.column[c] = place + b < end ? added : sum.column[c];
      }
    }
  }
}

// Without the bounds, the compiler saves registers by waiting for each load.
extern "C" __global__ void __launch_bounds__(256, 2)
sum_chunks(ENTRIES, const i32* __restrict__ keys, Piece<Wide>* chunk_sums, u64 count) {
  for (u64 at = thread_rank(); at < count; at += thread_count()) {
    const u64 chunk = at / pieces, start = chunk * CHUNK;
    if (keys[start] != keys[start + CHUNK - 1]) continue;
    Piece<Wide> sum = {};
    add_entries<64 / sizeof(Wide)>(rows, weights, sources, order, pieces, at - chunk * pieces, start, start + CHUNK, sum);
    chunk_sums[at] = sum;
  }
}

// The sum of the sorted places from `start` to `end`, which hold one key.
__device__ __forceinline__ Piece<Wide> key_sum(ENTRIES, const Piece<Wide>* __restrict__ chunk_sums, u64 piece, i64 start, i64 end) {
  const i64 first_chunk = (start + CHUNK - 1) / CHUNK, end_chunk = end / CHUNK;
  const bool has_chunks = first_chunk < end_chunk;
  Piece<Wide> sum = {};
  add_entries(rows, weights, sources, order, pieces, piece, start, has_chunks ? first_chunk * CHUNK : end, sum);
  if (has_chunks) {
#pragma unroll 8
    for (i64 chunk = first_chunk; chunk < end_chunk; ++chunk) {
      const Piece<Wide> part = chunk_sums[chunk * pieces + piece];
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) sum.column[c] += part.column[c];
    }
    add_entries(rows, weights, sources, order, pieces, piece, end_chunk * CHUNK, end, sum);
  }
  return sum;
}

extern "C" __global__ void add_to_target(ENTRIES, const i64* __restrict__ starts, const Piece<Wide>* __restrict__ chunk_sums,
                                         double factor, Piece<Element>* target, u64 count) {
  for (u64 at = thread_rank(); at < count; at += thread_count()) {
    const u64 key = at / pieces, piece = at - key * pieces;
    const i64 start = starts[key], end = starts[key + 1];
    if (start == end) continue;
    const Piece<Wide> sum = key_sum(rows, weights, sources, order, pieces, chunk_sums, piece, start, end);
    Piece<Element> values = target[at];
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      values.column[c] = narrow<Element>(fma(Wide(factor), sum.column[c], widen(values.column[c])));
    }
    target[at] = values;
  }
}

// Gives what add_to_target gives for zeros, but in the shape (any, columns, pixels). A key is a pixel among all.
// Neighbouring threads take the same piece of NEIGHBOURS keys, so that they write whole sectors.
extern "C" __global__ void write_planes(ENTRIES, const i64* __restrict__ starts, const Piece<Wide>* __restrict__ chunk_sums,
                                        Element* __restrict__ planes, u32 pixels, u64 keys, u64 count) {
  for (u64 at = thread_rank(); at < count; at += thread_count()) {
    const u64 group = at / NEIGHBOURS / pieces, piece = at / NEIGHBOURS - group * pieces;
    const u64 key = group * NEIGHBOURS + at % NEIGHBOURS;
    if (key >= keys) continue;
    const Piece<Wide> sum = key_sum(rows, weights, sources, order, pieces, chunk_sums, piece, starts[key], starts[key + 1]);
    const u32 image = u32(key) / pixels, pixel = u32(key) % pixels;
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      planes[((image * pieces + piece) * COLUMNS + c) * pixels + pixel] = narrow<Element>(sum.column[c] + Wide(0));
    }
  }
}
