// What a rewritten kernel calls in place of a float atomic.
#include "exact_atomics/shadow.cuh"

constexpr int FEWEST_LANES_TO_COMBINE = 4;

// Returns what to carry into the next word but one. Only the thread whose addend makes a word wrap sees that happen.
__device__ __forceinline__ int add_and_carry(u64* sum, i64 addend) {
  __builtin_assume(__isGlobal(sum));  // or the atomic would ask
  const i64 before = atomicAdd(sum, u64(addend)), after = u64(before) + u64(addend);
  const bool wrapped = ((before ^ after) & (addend ^ after)) < 0;
  return !wrapped ? 0 : addend < 0 ? -1 : 1;
}

// Because of the carries, there is no limit to the number of addends.
template <class T> __device__ __forceinline__ void add_to_word(Shadow shadow, u64 address, int word, i64 addend) {
  if (addend == 0) return;
  u64* sum = shadow.word_at_first_probe<T>(address, word);
  const u32 lanes = __activemask();
  if (!sum) sum = shadow.word_of<T>(address, word);
  __syncwarp(lanes);  // so that those which had to claim a tile need no atomic of their own
  if (!sum) return;
#pragma unroll 1
  for (i64 carry = add_and_carry(sum, addend); carry != 0; carry = add_and_carry(sum, carry)) {
    if (!(sum = shadow.word_of<T>(address, word += 2))) return;
  }
}

// Atomics on one word wait for each other, so the first lane of a whole warp takes over those that share its word.
template <class T> __device__ __forceinline__ void combine_within_warp(u64 address, Digits<T>& digits) {
  if (__activemask() != ALL_LANES) return;
  const bool may_share = u32(address) == __shfl_sync(ALL_LANES, u32(address), 0);
  if (__popc(__ballot_sync(ALL_LANES, may_share)) < FEWEST_LANES_TO_COMBINE) return;

  const u64 first_address = __shfl_sync(ALL_LANES, address, 0);
  const int first_word = __shfl_sync(ALL_LANES, digits.word, 0);
  const bool shares = address == first_address && digits.word == first_word;
  auto combine = [&](i64& digit) {
    const i64 sum = warp_sum(shares ? digit : 0);  // a digit has at most 55 bits
    if (shares) digit = lane_in_any_block() == 0 ? sum : 0;
  };
  combine(digits.low);
  if (sizeof(T) == 8) combine(digits.high);
}

template <class T> __device__ __forceinline__ void add_exactly(Shadow shadow, u64 address, T value) {
  __builtin_assume(__isGlobal(shadow.memory));
  if (!__isGlobal((const void*)address)) {
    atomicOr(&shadow.tally()->failures, NOT_IN_GLOBAL_MEMORY);
    return;
  }
  const Parts<T> parts(value);
  if (parts.special) {
    if (u64* specials = shadow.word_of<T>(address, Words<T>::SPECIALS)) atomicOr(specials, u64(parts.special));
    return;
  }
  Digits<T> digits(parts);
  combine_within_warp(address, digits);
  add_to_word<T>(shadow, address, digits.word, digits.low);
  add_to_word<T>(shadow, address, digits.word + 1, digits.high);
}

// `address` is generic.
extern "C" __device__ void workbench_add_f32(u64* memory, u32 tiles, u64 address, float value) {
  add_exactly(Shadow{memory, tiles}, address, value);
}

extern "C" __device__ void workbench_add_f64(u64* memory, u32 tiles, u64 address, double value) {
  add_exactly(Shadow{memory, tiles}, address, value);
}
