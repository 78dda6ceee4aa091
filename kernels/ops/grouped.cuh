// Reduces groups of a matrix's rows, column by column. The host side is workbench/ops/grouped.py.
// A long group is cut into pieces, whose partial results are the rows of a second, smaller reduction.
#pragma once
#include "ops/partials.cuh"
#include "ops/shuffle.cuh"
#include "ops/stream.cuh"

#ifndef VECTOR
#define VECTOR 1  // the elements in one load
#endif

constexpr u64 NOWHERE = ~0ull;

// The members of a group from `first` to before `last`. They give this row of the partials, or else of the output.
struct Piece {
  u64 first = 0, last = 0, target = NOWHERE;
  bool is_partial = false;
};

// The lanes that share a piece: 2^across_bits side by side in a row, and 2^along_bits rows at a time.
struct Team {
  u32 across_bits, along_bits;
};

struct Results {
  Partial* partials;
  Reduced* output;
  u32* any_unsettled;
};

template <class T, int COUNT> struct alignas(COUNT > 1 ? sizeof(T) * COUNT : alignof(T)) Vector {
  T at[COUNT];
};

template <int COUNT>
__device__ __forceinline__ void store(const Partial* partial, bool is_partial, u64 index, const Results& results) {
  if (is_partial) {
#pragma unroll
    for (int v = 0; v < COUNT; v++) results.partials[index * COUNT + v] = partial[v];
    return;
  }
  Batch<Reduced, COUNT> reduced;
#pragma unroll
  for (int v = 0; v < COUNT; v++)
    if (is_unsettled(reduced.at[v] = partial[v].result())) atomicOr(results.any_unsettled, 1u);
  reinterpret_cast<Batch<Reduced, COUNT>*>(results.output)[index] = reduced;
}

// A row is `width` vectors of COUNT items. With ONE_COLUMN, a vector holds neighbours in one column instead.
template <int COUNT, bool ONE_COLUMN, class Item, class PieceOf, class RowOf>
__device__ __forceinline__ void reduce_pieces(const Item* items, u64 width, u64 pieces, Team team, PieceOf piece_of,
                                              RowOf row_of, const Results& results) {
  constexpr int IN_FLIGHT = sizeof(Item) * COUNT < 16 ? 8 : 4, COLUMNS = ONE_COLUMN ? 1 : COUNT;
  const auto* __restrict__ vectors = reinterpret_cast<const Vector<Item, COUNT>*>(items);
  const u32 across = 1 << team.across_bits, along = 1 << team.along_bits, team_bits = team.across_bits + team.along_bits;
  const u32 place_along = lane_id() >> team.across_bits & (along - 1);
  const u64 strips = (width + across - 1) >> team.across_bits, threads = pieces * strips << team_bits;
  for (u64 thread = thread_rank(); thread - lane_id() < threads; thread += thread_count()) {
    const u64 task = thread >> team_bits, column = task % strips * across + (lane_id() & (across - 1));
    const Piece piece = thread < threads && column < width ? piece_of(task / strips) : Piece();
    Partial partial[COLUMNS];
    for (u64 member = piece.first + place_along; member < piece.last; member += IN_FLIGHT * along) {
      // Loads past the end repeat the first, so that none waits behind a branch. An extreme does not mind.
      const u32 left = min(piece.last - member, u64(IN_FLIGHT * WARP));
      Vector<Item, COUNT> loaded[IN_FLIGHT];
#pragma unroll
      for (u32 u = 0; u < IN_FLIGHT; u++)
        loaded[u] = vectors[row_of(member + (u * along < left ? u * along : 0)) * width + column];
#pragma unroll
      for (u32 u = 0; u < IN_FLIGHT; u++) {
        if (REDUCTION == SUM && u * along >= left) loaded[u] = {};
#pragma unroll
        for (int v = 0; v < COUNT; v++) partial[v % COLUMNS].add(loaded[u].at[v]);
      }
    }
    for (u32 step = across; step < 1 << team_bits; step *= 2) {
#pragma unroll
      for (int v = 0; v < COLUMNS; v++) partial[v].add(from_lane(partial[v], lane_id() ^ step));
    }
    if (piece.target != NOWHERE && !place_along)
      store<COLUMNS>(partial, piece.is_partial, piece.target * width + column, results);
  }
}

// The exact sum of one column of a group, in integer digits. The whole warp calls this.
template <class RowOf>
__device__ __forceinline__ Element exact_column(const Element* column, u64 width, const Piece& group, RowOf row_of) {
  typedef Layout<Element> L;
  constexpr int DIGIT_BITS = 24, DIGITS = L::MANTISSA / DIGIT_BITS + 2;
  constexpr int LIMBS = IS_FLOAT<Element> ? int(L::INFINITE >> L::MANTISSA) / DIGIT_BITS + DIGITS : 1;
  i64 limb[LIMBS] = {};
  u32 special = 0;
#pragma unroll 4
  for (u64 member = group.first + lane_id(); member < group.last; member += WARP) {
    const Parts<Element> parts(column[row_of(member) * width]);
    special |= parts.special;
    const int first = parts.position / DIGIT_BITS, shift = parts.position % DIGIT_BITS;
#pragma unroll
    for (int d = 0; d < DIGITS; d++) {
      const u64 magnitude = parts.magnitude;
      const u64 moved = d ? magnitude >> min(d * DIGIT_BITS - shift, 63) : magnitude << shift;
      const i64 digit = moved & ((1 << DIGIT_BITS) - 1);
      limb[first + d] += parts.negative ? -digit : digit;
    }
  }
#pragma unroll 1
  for (int k = 0; k < LIMBS; k++) limb[k] = warp_sum(limb[k]);
  special = warp_reduce(special, [](u32 a, u32 b) { return a | b; });
  return round_limbs<Element>([&](int k) { return limb[k]; }, LIMBS, DIGIT_BITS, 0, special);
}

// Gives each unsettled float sum its value. A warp's lanes look far apart, since such sums come in clusters.
template <class GroupOf, class RowOf>
__device__ __forceinline__ void settle(const Element* items, u64 width, u64 groups, GroupOf group_of, RowOf row_of,
                                       Element* output, const u32* any_unsettled) {
  if (!*any_unsettled) return;
  const u64 warps = thread_count() / WARP;
  for (u64 first = thread_rank() / WARP; first < groups * width; first += thread_count()) {
    const u64 own = first + lane_id() * warps;
    const bool is_open = own < groups * width && bit_cast<Layout<Element>::Bits>(output[own]) == UNSETTLED;
    for (u32 lanes = __ballot_sync(ALL_LANES, is_open); lanes; lanes &= lanes - 1) {
      const u64 index = first + (__ffs(lanes) - 1) * warps;
      const Element sum = exact_column(items + index % width, width, group_of(index / width), row_of);
      if (index == own) output[own] = sum;
    }
  }
}
