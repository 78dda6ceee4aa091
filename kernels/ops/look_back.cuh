// How a tile learns what came before it, in the same pass. One warp of the block runs this.
#pragma once
#include "ops/shuffle.cuh"

__device__ __forceinline__ void pause() {
#if __CUDA_ARCH__ >= 700
  __nanosleep(40);
#endif
}

// Combines LANES neighbouring lanes pairwise. sibling[b] is the block of 2^b lanes that was paired with this lane's.
template <int LANES, class Node> __device__ __forceinline__ Node pairwise(Node node, Node* sibling) {
#pragma unroll
  for (int b = 0; 1 << b < LANES; b++) {
    sibling[b] = from_lane(node, lane_id() ^ 1 << b);
    Node left = node, right = sibling[b];
    if (lane_id() >> b & 1) left = right, right = node;
    node = left.then(right);
  }
  return node;
}

// A node that one block leaves for others. Each word carries its own flag, so no fence is needed. Starts as zero.
template <class Node> struct Slot {
  volatile u64 flagged[Words<Node>::SIZE];

  __device__ __forceinline__ void publish(const Node& node) {
    Words<Node> words(node);
#pragma unroll
    for (int w = 0; w < words.SIZE; w++) flagged[w] = 1ull << 32 | words.word[w];
  }

  __device__ __forceinline__ bool peek(Node& node) const {
    Words<Node> words;
    u32 ready = 1;
#pragma unroll
    for (int w = 0; w < words.SIZE; w++) {
      u64 loaded = flagged[w];
      words.word[w] = u32(loaded);
      ready &= loaded >> 32;
    }
    node = words.value();
    return ready;
  }
};

// Everything up to a tile's start, and up to its end.
template <class Node> struct Bounds {
  Node before, through;
};

// The fixed tree. Slots hold the totals of tiles, then of 32 tiles, of 1,024 and so on, each published by its last
// tile. A tile waits only for totals, never for another tile's prefix, so no chain of waits runs along the array.
template <class Node>
__device__ __forceinline__ Bounds<Node> fixed_look_back(Slot<Node>* slots, u32 tile, u32 tiles, const Node& total) {
  // blocks[b] is the block of 2^b tiles that bit b of `tile` stands for; seven levels of five bits cover any tile.
  __shared__ Node blocks[7 * 5];
  Node own = total;
  bool completes = true;  // whether this tile is the last of its group at this level
  Node node, next;
  auto wanted = [&](u32 index) { return lane_id() < index % WARP; };
  auto peek = [&](Slot<Node>* level, u32 index, Node& into) {
    return !wanted(index) || level[index / WARP * WARP + lane_id()].peek(into);
  };
  if (lane_id() == 0) slots[tile].publish(total);
  bool ready = peek(slots, tile, node);
  for (u32 index = tile, level = 0; index; index /= WARP, level++) {
    Slot<Node>* above = slots + tiles;
    bool next_ready = peek(above, index / WARP, next);
    while (!__all_sync(ALL_LANES, ready)) {
      pause();
      if (!ready) ready = peek(slots, index, node);
      if (!next_ready) next_ready = peek(above, index / WARP, next);
    }
    const int place = index % WARP;
    if (lane_id() == place) node = own;
    if (lane_id() > place) node = Node::identity();
    Node sibling[5];
    own = pairwise<WARP>(node, sibling);
    completes &= place == WARP - 1;
    if (lane_id() == place) {
      if (completes) above[index / WARP].publish(own);
#pragma unroll
      for (int b = 0; b < 5; b++) blocks[5 * level + b] = sibling[b];
    }
    slots = above, tiles = (tiles + WARP - 1) / WARP, node = next, ready = next_ready;
  }
  __syncwarp();

  // Adding one to `tile` merges the blocks of its trailing ones with this tile, into one block.
  const int trailing_ones = __ffs(~tile) - 1;
  Node before = Node::identity(), grown = total;
  for (u32 bits = tile >> trailing_ones << trailing_ones; bits; bits ^= 1u << (31 - __clz(bits)))
    before = before.then(blocks[31 - __clz(bits)]);
  for (int b = 0; b < trailing_ones; b++) grown = blocks[b].then(grown);
  Node through = before.then(grown);
  for (int b = trailing_ones - 1; b >= 0; b--) before = before.then(blocks[b]);
  return {before, through};
}

// The usual decoupled look-back: stop at whichever earlier tile has finished. Timing shapes the tree.
template <class Node>
__device__ __forceinline__ Bounds<Node> racing_look_back(Slot<Node>* slots, u32 tile, u32 tiles, const Node& total) {
  Slot<Node>* prefixes = slots + tiles;
  if (lane_id() == 0) slots[tile].publish(total);
  Node before = Node::identity();
  u32 finished = 0;
  for (i64 other = i64(tile) - WARP + lane_id(); !finished; other -= WARP) {
    Node node = Node::identity(), prefix = node, sibling[5];
    bool has_prefix = other < 0, has_total = has_prefix;
    while (true) {
      if (!has_prefix) has_total = slots[other].peek(node), has_prefix = prefixes[other].peek(prefix);
      if (__all_sync(ALL_LANES, has_prefix || has_total)) break;
      pause();
    }
    finished = __ballot_sync(ALL_LANES, has_prefix);
    const int nearest = 31 - __clz(finished);
    if (lane_id() <= nearest) node = lane_id() == nearest ? prefix : Node::identity();
    before = pairwise<WARP>(node, sibling).then(before);
  }
  Node through = before.then(total);
  if (lane_id() == 0) prefixes[tile].publish(through);
  return {before, through};
}
