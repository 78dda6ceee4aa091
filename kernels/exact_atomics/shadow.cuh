// The shadow: exact sums of what a launch adds to any addresses. workbench/core/cuda/exact_atomics/shadow.py owns it.
//
// A target's sum is held in signed 64-bit words, and word k counts units of 2^(32k - BIAS) smallest subnormals.
// A tile holds one word of each of the targets in a page. Tiles are found by hashing, and are claimed when first
// written, so only the pages and exponents that a launch uses take room.
#pragma once
#include "exact_atomics/tally.h"
#include "ops/exact.cuh"

constexpr int PAGE_TARGETS = 128;
constexpr int DIGIT_BITS = 32;
constexpr int BIAS = 25;  // puts the float32 addends from 2^-23 to 2^9 into one word
constexpr u32 NO_TILE = ~0u, MOST_KEPT_TILES = 1024;

__device__ __forceinline__ int lane_in_any_block() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % WARP;
}

// Picks one of the active lanes for each value. On an older GPU a lane cannot wait for another, so each is picked.
__device__ __forceinline__ bool speaks_for(u32 value) {
#if __CUDA_ARCH__ >= 700
  return lane_in_any_block() == __ffs(__match_any_sync(__activemask(), value)) - 1;
#else
  return true;
#endif
}

template <class T> struct Words {
  static constexpr int HIGHEST_POSITION = int(Layout<T>::INFINITE >> Layout<T>::MANTISSA) - 2;
  // A float64 addend spans two words, and a word that overflows carries into the next but one.
  static constexpr int COUNT = (HIGHEST_POSITION + BIAS) / DIGIT_BITS + int(sizeof(T)) / 4 + 2;
  static constexpr int SPECIALS = COUNT;  // one more word, for the SAW_ flags
};

// Names a tile. It is never 0, which marks a free one.
struct TileKey {
  u64 bits;

  template <class T> __device__ static TileKey of(u64 address, int word) {
    return {address / (PAGE_TARGETS * sizeof(T)) << 8 | (sizeof(T) == 8 ? 128 : 0) | word};
  }
  __device__ u64 page() const { return bits >> 8; }
  __device__ int word() const { return bits & 127; }
  __device__ bool is_float64() const { return bits & 128; }
  __device__ TileKey with_word(int other) const { return {bits >> 7 << 7 | other}; }
  template <class T> __device__ T* targets() const { return (T*)(page() * PAGE_TARGETS * sizeof(T)); }
};

// Where to look for a tile. Neighbouring pages get neighbouring tiles, so that the keys of an array share cache lines
// and its words share entries of the TLB.
struct Probes {
  static constexpr int RUN_BITS = 17;
  u32 at, step;

  __device__ explicit Probes(TileKey key) {
    const u32 hash = (u32(key.page() >> RUN_BITS) << 8 | u8(key.bits)) * 0x9E3779B1u;
    const u32 mixed = (hash ^ hash >> 15) * 0x85EBCA6Bu;
    at = u32(key.page()) + (mixed ^ mixed >> 13);
    step = mixed >> 7 | 1;  // odd, so it reaches every tile
  }
  __device__ u32 next(u32 tiles) {
    const u32 tile = at & (tiles - 1);
    at += step;
    return tile;
  }
};

// Its words are zero between launches. `tiles` is a power of two, and a launch may claim half of them.
struct Shadow {
  u64* memory;
  u32 tiles;

  // The tally takes a tile's room, which keeps the tiles aligned.
  __device__ Tally* tally() const { return (Tally*)memory; }
  __device__ u64* words(u32 tile) const { return memory + u64(tile + 1) * PAGE_TARGETS; }
  __device__ u64* keys() const { return words(tiles); }
  __device__ u32* claimed() const { return (u32*)(keys() + tiles); }

  // All warps would fight for a small target's few tiles at the start of each launch, so those stay claimed.
  __device__ u32 most_kept() const { return min(tiles / 4, MOST_KEPT_TILES); }
  __device__ bool keeps_its_claims() const { return tally()->claimed_tiles <= most_kept(); }

  // Once the tiles are cleared.
  __device__ void reset_tally() const { *tally() = {keeps_its_claims() ? tally()->claimed_tiles : 0, 0}; }

  __device__ void claim(u32 tile, TileKey key) const {
    if (atomicCAS(keys() + tile, 0ull, key.bits) != 0) return;
    const u32 count = atomicAdd(&tally()->claimed_tiles, 1u);
    claimed()[count] = tile;
    if (count >= tiles / 2 + most_kept()) atomicOr(&tally()->failures, OUT_OF_ROOM);
  }

  // NO_TILE only after a failure.
  __device__ u32 find_or_claim(TileKey key) const {
    Probes probes(key);
    for (u32 tried = 1;; tried++) {
      const u32 tile = probes.next(tiles);
      const volatile u64* const held_by = keys() + tile;
      u64 holder = *held_by;
      if (holder == 0) {
        if (speaks_for(tile)) claim(tile, key);
        while ((holder = *held_by) == 0) continue;
      }
      if (holder == key.bits) return tile;
      if (tried % 16 == 0 && *(volatile u32*)&tally()->failures) return NO_TILE;
    }
  }

  // Only after a launch without a failure, as then some tiles are free.
  __device__ u32 find(TileKey key) const {
    for (Probes probes(key);;) {
      const u32 tile = probes.next(tiles);
      if (keys()[tile] == key.bits) return tile;
      if (keys()[tile] == 0) return NO_TILE;
    }
  }

  // Null unless the tile is claimed already and was the first choice, as it nearly always is.
  template <class T> __device__ u64* word_at_first_probe(u64 address, int word) const {
    const TileKey key = TileKey::of<T>(address, word);
    const u32 tile = Probes(key).next(tiles);
    return keys()[tile] == key.bits ? words(tile) + address / sizeof(T) % PAGE_TARGETS : nullptr;
  }

  template <class T> __device__ u64* word_of(u64 address, int word) const {
    const u32 tile = find_or_claim(TileKey::of<T>(address, word));
    return tile == NO_TILE ? nullptr : words(tile) + address / sizeof(T) % PAGE_TARGETS;
  }
};

// A finite float as low × 2^(32 × word) + high × 2^(32 × (word + 1)). A float32 has no high part.
template <class T> struct Digits {
  int word;
  i64 low, high;

  __device__ explicit Digits(const Parts<T>& parts) {
    word = (parts.position + BIAS) / DIGIT_BITS;
    const int shift = (parts.position + BIAS) % DIGIT_BITS;
    const u64 shifted = u64(parts.magnitude) << shift;
    low = sizeof(T) == 8 ? u32(shifted) : shifted;
    high = sizeof(T) == 8 ? u64(parts.magnitude) >> (DIGIT_BITS - shift) : 0;
    if (parts.negative) low = -low, high = -high;
  }
};
