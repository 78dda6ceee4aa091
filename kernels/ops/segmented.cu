// Reduces segments given by offsets. In the fixed tree, a segment is the largest aligned power-of-two blocks that fill
// it, each combined pairwise, joined from left to right. Those blocks know nothing of segments, so no tile waits.
#include "ops/tree_scan.cuh"

typedef Rows<Input, row_pitch(sizeof(Input))> ItemRows;

// What a tile knows of the segments that cross its ends.
struct Edges {
  Value leaving;       // the blocks of the one that starts here, joined
  Value entering[15];  // those of the one that ends here, which can only be joined to what came before them
};
static_assert(TILE <= 1 << 15, "a block for each bit of a place in the tile");

struct Joined {
  Value value = identity_value();
  bool is_empty = true;

  __device__ __forceinline__ void operator()(const Value& block) {
    value = is_empty ? block : combine_values(value, block);
    is_empty = false;
  }
};

// A binary tree over n leaves, in 2n places.
struct Tree {
  Value* nodes;

  __device__ __forceinline__ Value& at(int level, u32 index) const { return nodes[((2 * index + 1) << level) - 1]; }

  // Each lane brings one of the `count` nodes of `level`. Fills in the five levels above them.
  __device__ __forceinline__ void grow(Value value, int level, u32 index, u32 count) const {
#pragma unroll
    for (int b = 1; b <= 5; b++) {
      value = combine_values(value, from_lane(value, lane_id() ^ 1 << (b - 1)));
      if (lane_id() % (1 << b) == 0 && index + (1 << b) <= count) at(level + b, index >> b) = value;
    }
  }

  template <class Visit> __device__ __forceinline__ void for_each_block(u32 from, u32 to, Visit& visit) const {
    while (from < to) {
      const int level = min(__ffs(from | 1u << 31) - 1, 31 - __clz(to - from));
      visit(at(level, from >> level));
      from += 1 << level;
    }
  }
};

// A tile in shared memory. Blocks shorter than a row are combined when they are asked for.
struct Tile {
  ItemRows rows;
  Tree of_rows;

  template <int SIZE> __device__ __forceinline__ Value block(int from) const {
    constexpr int GROUP = ItemRows::GROUP;
    const Input* items = &rows.at(from);
    ItemRows::Group group;
    auto read = [&](int item) {
      if (SIZE < GROUP) return Plain{to_value(items[item])};
      if (item % GROUP == 0) group = reinterpret_cast<const ItemRows::Group*>(items)[item / GROUP];
      return Plain{to_value(group.at[item % GROUP])};
    };
    return row_total<SIZE, 0>(read).value;
  }

  // Blocks grow towards the middle of a segment, and shrink after it.
  template <int SIZE = 1, class Visit>
  __device__ __forceinline__ void for_each_block(int& from, int to, Visit& visit) const {
    if constexpr (SIZE == ITEMS) {
      of_rows.for_each_block(u32(from) / ITEMS, u32(to) / ITEMS, visit);
      from = max(from, to & -ITEMS);
    } else {
      if (from & SIZE && from + SIZE <= to) visit(block<SIZE>(from)), from += SIZE;
      for_each_block<2 * SIZE>(from, to, visit);
      if (from + SIZE <= to) visit(block<SIZE>(from)), from += SIZE;
    }
  }
};

// `bad` gets the complement of the first place whose offset falls or lies outside the input.
// `firsts` gets the first segment that starts in each tile or after it.
extern "C" __global__ void index_segments(const i64* __restrict__ offsets, u64 segments, i64 size, u32 tiles,
                                          u64* firsts, u64* bad) {
  for (u64 tile = thread_rank(); tile <= tiles; tile += thread_count()) {
    u64 low = tile < tiles ? 0 : segments, high = segments;
    while (low < high) {
      const u64 middle = (low + high) / 2;
      if (offsets[middle] < i64(tile * TILE)) low = middle + 1;
      else high = middle;
    }
    firsts[tile] = low;
  }
  u64 not_first_bad = 0;
#pragma unroll 4
  for (u64 j = thread_rank(); j <= segments; j += thread_count()) {
    const i64 offset = offsets[j], previous = offsets[j - (j > 0)];
    if (offset < previous || offset < 0 || offset > size) not_first_bad = max(not_first_bad, ~j);
  }
  if (not_first_bad) atomicMax(bad, not_first_bad);
}

// Shared memory holds the rows, and then 2 × BLOCK values.
extern "C" __global__ void __launch_bounds__(BLOCK, BLOCK == 256 && sizeof(Value) <= 8 ? 5 : 1)
reduce_tiles(const Input* input, u64 size, const i64* __restrict__ offsets, const u64* __restrict__ firsts, u32 tiles,
             const u64* bad, Value* tile_nodes, Edges* edges, Output* output) {
  if (*bad) return;
  const Tile shared = {{tile_memory}, {reinterpret_cast<Value*>(tile_memory + BLOCK * row_pitch(sizeof(Input)))}};
  for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const i64 begin = i64(tile) * TILE;
    shared.rows.start_load(input + begin, min(size - begin, u64(TILE)), padding());
    auto place = [&](u64 j) { return int(min(max(offsets[j] - begin, 0ll), TILE + 1ll)); };
    const u64 last = firsts[tile + 1];
    u64 segment = firsts[tile] + threadIdx.x;
    const bool is_entered = threadIdx.x == 0 && segment;
    int from = place(min(segment, last)), to = place(min(segment + 1, last));
    finish_copies();
    __syncwarp();

    const Value row = shared.of_rows.at(0, threadIdx.x) = shared.block<ITEMS>(threadIdx.x * ITEMS);
    shared.of_rows.grow(row, 0, threadIdx.x, BLOCK);
    __syncthreads();
    if (WARPS > 1 && threadIdx.x < WARP) shared.of_rows.grow(shared.of_rows.at(5, lane_id() % WARPS), 5, lane_id(), WARPS);
    __syncthreads();

    if (threadIdx.x == BLOCK - 1) Tree{tile_nodes}.at(0, tile) = shared.of_rows.nodes[BLOCK - 1];
    if (is_entered && from < TILE) {
      Value* next = edges[tile].entering;
      auto keep = [&](const Value& block) { *next++ = block; };
      int start = 0;
      shared.for_each_block(start, from, keep);
    }
    for (; segment < last; segment += BLOCK) {
      const int next_from = place(min(segment + BLOCK, last)), next_to = place(min(segment + BLOCK + 1, last));
      Joined joined;
      shared.for_each_block(from, min(to, TILE), joined);
      if (to > TILE) edges[tile].leaving = joined.value;
      else output[segment] = to_output(joined.value);
      from = next_from, to = next_to;
    }
    __syncthreads();
  }
}

extern "C" __global__ void pair_tiles(const u64* bad, Value* tile_nodes, int level, u32 count) {
  if (*bad) return;
  const Tree tree = {tile_nodes};
  for (u64 index = thread_rank(); index - lane_id() < count; index += thread_count())
    tree.grow(index < count ? tree.at(level, index) : identity_value(), level, index, count);
}

// Finishes the segment, if any, that starts in each tile and ends after it.
extern "C" __global__ void join_tiles(const i64* offsets, const u64* firsts, u32 tiles, const u64* bad,
                                      Value* tile_nodes, const Edges* edges, Output* output) {
  if (*bad) return;
  for (u64 tile = thread_rank(); tile < tiles; tile += thread_count()) {
    const u64 after = firsts[tile + 1];
    if (after == firsts[tile]) continue;
    const u64 from = offsets[after - 1], to = offsets[after];
    if (to <= (tile + 1) * TILE) continue;
    Joined joined;
    if (from % TILE) joined(edges[tile].leaving);
    Tree{tile_nodes}.for_each_block((from + TILE - 1) / TILE, to / TILE, joined);
    for (int k = 0; k < __popc(to % TILE); k++) joined(edges[to / TILE].entering[k]);
    output[after - 1] = to_output(joined.value);
  }
}
