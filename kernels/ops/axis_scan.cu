// Running sums along the middle axis of an array of the shape (groups, length, width), each in its own fixed tree.
// A thread has a stretch of ITEMS. The totals of the whole stretches are scanned in the same way, in between.
#include "ops/stream.cuh"
#include "ops/tree_scan.cuh"

#ifndef ALIGNED
#define ALIGNED 0  // whether every stretch is whole, contiguous and aligned
#endif

struct Stretch {
  u64 number, start, total;  // along the axis; of its first item; of its total among those of all whole stretches
  int count;
  Batch<Input, ITEMS> items;

  __device__ __forceinline__ Stretch(const Input* input, u64 length, u64 width, u64 stretches, u64 thread) {
    const u64 column = thread % width, group = thread / width / stretches;
    number = thread / width % stretches;
    start = (group * length + number * ITEMS) * width + column;
    total = (group * (length / ITEMS) + number) * width + column;
    count = min(length - number * ITEMS, u64(ITEMS));
    if (ALIGNED) items = *reinterpret_cast<const Batch<Input, ITEMS>*>(input + start);
#pragma unroll
    for (int i = 0; i < ITEMS && !ALIGNED; i++) items.at[i] = i < count ? input[start + i * width] : padding();
  }

  __device__ __forceinline__ Plain operator()(int item) const { return {to_value(items.at[item])}; }
};

extern "C" __global__ void total_stretches(const Input* input, u64 groups, u64 length, u64 width, Value* totals) {
  const u64 stretches = length / ITEMS;
  for (u64 thread = thread_rank(); thread < groups * stretches * width; thread += thread_count()) {
    const Stretch stretch(input, length, width, stretches, thread);
    totals[stretch.total] = row_total<ITEMS, 0>(stretch).value;
  }
}

extern "C" __global__ void scan_stretches(const Input* input, u64 groups, u64 length, u64 width,
                                          const Value* scanned_totals, Output* output) {
  const u64 stretches = (length + ITEMS - 1) / ITEMS;
  for (u64 thread = thread_rank(); thread < groups * stretches * width; thread += thread_count()) {
    const Stretch stretch(input, length, width, stretches, thread);
    Batch<Output, ITEMS> prefixes;
    auto write = [&](int item, const Plain& through) { prefixes.at[item] = to_output(through.value); };
    write(ITEMS - 1, stretch.count == ITEMS ? Plain{scanned_totals[stretch.total]} : Plain::identity());
    const Plain before = stretch.number ? Plain{scanned_totals[stretch.total - width]} : Plain::identity();
    row_prefixes<ITEMS, 0>(before, stretch, write);
    if (ALIGNED) *reinterpret_cast<Batch<Output, ITEMS>*>(output + stretch.start) = prefixes;
#pragma unroll
    for (int i = 0; i < ITEMS && !ALIGNED; i++)
      if (i < stretch.count) output[stretch.start + i * width] = prefixes.at[i];
  }
}
