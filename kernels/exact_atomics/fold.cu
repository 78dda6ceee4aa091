// After a rewritten kernel, `fold` adds the shadow's sums to their targets, and `clear` empties its tiles.
// Both take blocks of PAGE_TARGETS threads.
#include "exact_atomics/shadow.cuh"

// The exact sum of `old` and the words from `first` to `last`, rounded once. A sum of zero leaves `old` as it is.
template <class T, class Word> __device__ T sum_with(T old, Word word, int first, int last, u32 specials) {
  typedef Layout<T> L;
  const Parts<T> parts(old);
  if (parts.special == SAW_NAN) return old;
  const Digits<T> digits(parts);
  if (parts.magnitude != 0) first = min(first, digits.word), last = max(last, digits.word + 1);

  // A word may be anywhere in its range, so its halves go to two limbs, which leaves room for carries.
  auto limb = [&](int index) {
    const int k = first + index;
    const i64 of_old = k == digits.word ? digits.low : k == digits.word + 1 ? digits.high : 0;
    return i64(u32(word(k))) + (word(k - 1) >> DIGIT_BITS) + of_old;
  };
  const T sum = round_limbs<T>(limb, last - first + 2, DIGIT_BITS, first * DIGIT_BITS - BIAS, specials | parts.special);
  return parts.magnitude == 0 && bit_cast<typename L::Bits>(sum) == 0 ? old : sum;
}

// The block that was given a page's lowest tile folds the whole page.
template <class T> __device__ void fold_page(Shadow shadow, TileKey key) {
  typedef typename Layout<T>::Bits Bits;
  constexpr int SPECIALS = Words<T>::SPECIALS;
  static_assert(SPECIALS < PAGE_TARGETS, "a thread looks for each of a page's tiles");
  __shared__ u32 tile_of[SPECIALS + 1];
  __syncthreads();
  if (threadIdx.x <= SPECIALS) tile_of[threadIdx.x] = shadow.find(key.with_word(threadIdx.x));
  __syncthreads();

  auto stored = [&](int k) { return tile_of[k] == NO_TILE ? 0 : shadow.words(tile_of[k])[threadIdx.x]; };
  auto word = [&](int k) { return k < 0 || k >= SPECIALS ? 0 : i64(stored(k)); };
  for (int k = 0; k < key.word(); k++) {
    if (tile_of[k] != NO_TILE) return;
  }
  int first = SPECIALS, last = -1;
  for (int k = key.word(); k < SPECIALS; k++) {
    if (word(k) != 0) first = min(first, k), last = k;
  }
  const u32 specials = stored(SPECIALS);
  if (last < 0 && !specials) return;  // this address may be no target, or not even allocated

  // Another stream or GPU may be adding to the same target.
  Bits* const target = key.targets<Bits>() + threadIdx.x;
  for (Bits old = *target;;) {
    const Bits sum = bit_cast<Bits>(sum_with(bit_cast<T>(old), word, first, last, specials));
    const Bits found = atomicCAS_system(target, old, sum);
    if (found == old) return;
    old = found;
  }
}

// After a failure, no target gets a part of its sum.
extern "C" __global__ void __launch_bounds__(PAGE_TARGETS) fold(u64* memory, u32 tiles) {
  const Shadow shadow{memory, tiles};
  if (shadow.tally()->failures) return;
  for (u32 claim = blockIdx.x; claim < shadow.tally()->claimed_tiles; claim += gridDim.x) {
    const TileKey key{shadow.keys()[shadow.claimed()[claim]]};
    if (key.is_float64()) fold_page<double>(shadow, key);
    else fold_page<float>(shadow, key);
  }
}

extern "C" __global__ void __launch_bounds__(PAGE_TARGETS) clear(u64* memory, u32 tiles) {
  const Shadow shadow{memory, tiles};
  for (u32 claim = blockIdx.x; claim < shadow.tally()->claimed_tiles; claim += gridDim.x) {
    const u32 tile = shadow.claimed()[claim];
    shadow.words(tile)[threadIdx.x] = 0;
    if (threadIdx.x == 0 && !shadow.keeps_its_claims()) shadow.keys()[tile] = 0;
  }
}

// One thread, after `clear`.
extern "C" __global__ void reset_tally(u64* memory, u32 tiles) { Shadow{memory, tiles}.reset_tally(); }

// Ends the CUDA context, so that the program cannot go on with sums that are missing.
extern "C" __global__ void trap_on_failure(u64* memory, u32 tiles) {
  if (!Shadow{memory, tiles}.tally()->failures) return;
  printf("workbench: a kernel's exact atomics ran out of room, or added to shared memory. None took effect.\n");
  __trap();
}
