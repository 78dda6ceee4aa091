// Reduces the middle axis of an array of the shape (groups, length, width).
#include "ops/grouped.cuh"

#ifndef ALONG_ROWS
#define ALONG_ROWS 0  // whether the width is 1, and `length` counts vectors
#endif

struct SameRow {
  __device__ __forceinline__ u64 operator()(u64 member) const { return member; }
};

// Each group is cut into `cuts` pieces of `cut_length`. Unless `cuts` is 1, the results are partials.
extern "C" __global__ void __launch_bounds__(256, 4)
reduce_axis(const Element* data, u64 groups, u64 length, u64 width, u64 cuts, u64 cut_length, u32 across_bits,
            u32 along_bits, Partial* partials, Reduced* output, u32* any_unsettled) {
  auto piece_of = [&](u64 piece) {
    const u64 start = piece / cuts * length, skipped = piece % cuts * cut_length;
    return Piece{start + skipped, start + min(skipped + cut_length, length), piece, cuts > 1};
  };
  reduce_pieces<VECTOR, ALONG_ROWS>(data, width, groups * cuts, {across_bits, along_bits}, piece_of, SameRow(),
                                    {partials, output, any_unsettled});
}

extern "C" __global__ void merge_axis(const Partial* partials, u64 groups, u64 cuts, u64 width, u32 across_bits,
                                      u32 along_bits, Reduced* output, u32* any_unsettled) {
  auto piece_of = [&](u64 group) { return Piece{group * cuts, (group + 1) * cuts, group}; };
  reduce_pieces<1, false>(partials, width, groups, {across_bits, along_bits}, piece_of, SameRow(),
                          {nullptr, output, any_unsettled});
}

extern "C" __global__ void settle_axis(const Element* data, u64 groups, u64 length, u64 width, Element* output,
                                       const u32* any_unsettled) {
  auto group_of = [&](u64 group) { return Piece{group * length, (group + 1) * length}; };
  settle(data, width, groups, group_of, SameRow(), output, any_unsettled);
}
