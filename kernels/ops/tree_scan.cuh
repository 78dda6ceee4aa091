// A one-pass scan in the order of docs/ops.md: a prefix is its aligned power-of-two blocks, each combined pairwise,
// joined from left to right. Threads, warps and tiles are all such blocks, so their sizes do not change the bits.
#pragma once
#include "ops/look_back.cuh"
#include "ops/operation.cuh"
#include "ops/tile.cuh"

#ifndef RACING
#define RACING 0
#endif

#ifndef MANY_LINES
#define MANY_LINES 0  // whether the input is several lines of `size` items, each scanned on its own
#endif

#ifndef MIN_ROW_ITEM_BYTES
#define MIN_ROW_ITEM_BYTES 1
#endif

constexpr int WARPS = BLOCK / WARP;
constexpr int MIN_BLOCKS = BLOCK == 256 && sizeof(Value) <= 8 ? 3 : 1;  // registers must not limit the tiles in flight

// A row is read as Input and overwritten as Output. Narrower inputs lie at its end, ahead of the writing.
constexpr int PITCH = row_pitch(sizeof(Output) > MIN_ROW_ITEM_BYTES ? sizeof(Output) : MIN_ROW_ITEM_BYTES);
constexpr int INPUT_OFFSET = ITEMS * (sizeof(Output) - sizeof(Input));
typedef Rows<Input, PITCH> InputRows;
typedef Rows<Output, PITCH> OutputRows;

extern __shared__ __align__(16) char tile_memory[];

template <class Node> struct ScanState {  // starts as zero
  u64 next_tile;
  Slot<Node> slots[1];
};

template <int SIZE, int FIRST, class Read> __device__ __forceinline__ auto row_total(Read& read) {
  if constexpr (SIZE == 1) {
    return read(FIRST);
  } else {
    auto left = row_total<SIZE / 2, FIRST>(read);
    return left.then(row_total<SIZE / 2, FIRST + SIZE / 2>(read));
  }
}

// Writes the prefix through each item but the last, and returns the items' total.
template <int SIZE, int FIRST, class Node, class Read, class Write>
__device__ __forceinline__ Node row_prefixes(const Node& before, Read& read, Write& write) {
  if constexpr (SIZE == 1) {
    return read(FIRST);
  } else {
    Node left = row_prefixes<SIZE / 2, FIRST>(before, read, write), middle = before.then(left);
    write(FIRST + SIZE / 2 - 1, middle);
    return left.then(row_prefixes<SIZE / 2, FIRST + SIZE / 2>(middle, read, write));
  }
}

// From the prefix before a group of lanes, and the prefix through it, to those of each lane.
template <int LANES, class Node>
__device__ __forceinline__ Bounds<Node> lane_bounds(const Bounds<Node>& group, const Node* sibling) {
  Node before = group.before;
#pragma unroll
  for (int b = 4; b >= 0; b--)
    if (1 << b < LANES && lane_id() >> b & 1) before = before.then(sibling[b]);
  Node next = from_lane(before, (lane_id() + 1) % WARP);
  if (lane_id() % LANES == LANES - 1) next = group.through;
  return {before, next};
}

// Hands out tiles in the order in which blocks ask, so a tile only ever waits for tiles that are running.
template <class Node> struct TileScan {
  ScanState<Node>* state;
  u64 size;
  u32 tiles, tile;  // of one line
  u32 lines, line_slots, line = 0;

  __device__ __forceinline__ TileScan(ScanState<Node>* state, u64 size, u32 lines = 1, u32 line_slots = 0)
      : state(state), size(size), tiles((size + TILE - 1) / TILE), lines(lines), line_slots(line_slots) {}

  __device__ __forceinline__ u64 first() const { return line * size + u64(tile) * TILE; }
  __device__ __forceinline__ int count() const { return min(size - u64(tile) * TILE, u64(TILE)); }

  __device__ __forceinline__ bool take_tile() {
    __shared__ u32 taken;
    if (threadIdx.x == 0) taken = atomicAdd(&state->next_tile, 1ull);
    __syncthreads();
    tile = taken;
    if (!MANY_LINES) return tile < tiles;
    line = tile / tiles, tile %= tiles;
    return line < lines;
  }

  // The bounds of each thread's row, from its total. The whole block calls this.
  __device__ __forceinline__ Bounds<Node> row_bounds(const Node& row) {
    __shared__ Node warp_totals[WARPS];
    __shared__ Bounds<Node> warp_bounds[WARPS];
    Node lane_sibling[5], warp_total = pairwise<WARP>(row, lane_sibling);
    if (lane_id() == 0) warp_totals[threadIdx.x / WARP] = warp_total;
    __syncthreads();
    if (threadIdx.x < WARP) {
      Node warp_sibling[5], total = pairwise<WARPS>(warp_totals[lane_id() % WARPS], warp_sibling);
      Slot<Node>* slots = state->slots + u64(line) * line_slots;
      Bounds<Node> of_tile = RACING ? racing_look_back(slots, tile, tiles, total)
                                    : fixed_look_back(slots, tile, tiles, total);
      Bounds<Node> of_warp = lane_bounds<WARPS>(of_tile, warp_sibling);
      if (lane_id() < WARPS) warp_bounds[lane_id()] = of_warp;
    }
    __syncthreads();
    return lane_bounds<WARP>(warp_bounds[threadIdx.x / WARP], lane_sibling);
  }
};

// A thread's row in a segmented scan. Bit i of `starts` says that a segment starts at item i.
struct SegmentedRow {
  RowCursor<Input, PITCH> input;
  u64 starts;

  __device__ __forceinline__ Segmented operator()(int item) {
    return {to_value(input.read(item)), COUNT(starts >> item & 1)};
  }

  __device__ __forceinline__ Segmented total() { return row_total<ITEMS, 0>(*this); }

  __device__ __forceinline__ void overwrite_with_prefixes(const Bounds<Segmented>& bounds) {
    asm volatile("" : "+l"(starts));  // or the compiler keeps every node's count from `total`, and spills
    RowCursor<Output, PITCH> output = {tile_memory};
    auto write = [&](int item, const Segmented& node) { output.write(item, to_output(node.value)); };
    row_prefixes<ITEMS, 0>(bounds.before, *this, write);
    write(ITEMS - 1, bounds.through);
  }
};
