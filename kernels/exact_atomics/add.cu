// What a rewritten kernel calls in place of a float atomic.
#include "exact_atomics/shadow.cuh"

// Only the thread whose addend makes a word wrap sees that happen, so it carries. There is no limit to the addends.
template <class T> __device__ __forceinline__ void add_to_word(Shadow shadow, u64 address, int word, i64 addend) {
  for (; addend != 0; word += 2) {
    u64* const sum = shadow.word_of<T>(address, word);
    if (!sum) return;
    __builtin_assume(__isGlobal(sum));  // or the atomic would ask
    const i64 before = atomicAdd(sum, u64(addend)), after = u64(before) + u64(addend);
    const bool wrapped = ((before ^ after) & (addend ^ after)) < 0;
    addend = !wrapped ? 0 : addend < 0 ? -1 : 1;
  }
}

template <class T> __device__ __forceinline__ void add_exactly(Shadow shadow, u64 address, T value) {
  if (!__isGlobal((const void*)address)) {
    atomicOr(&shadow.tally()->failures, NOT_IN_GLOBAL_MEMORY);
    return;
  }
  const Parts<T> parts(value);
  if (parts.special) {
    if (u64* specials = shadow.word_of<T>(address, Words<T>::SPECIALS)) atomicOr(specials, u64(parts.special));
    return;
  }
  const Digits<T> digits(parts);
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
