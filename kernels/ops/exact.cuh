// Exact sums: floats as integers, added into 64-bit limbs and rounded once. The twin is workbench/ops/exact.py.
// A position counts powers of two above the type's smallest subnormal.
#pragma once
#include "ops/elements.cuh"

enum : u32 { SAW_PLUS_INFINITY = 1, SAW_MINUS_INFINITY = 2, SAW_NAN = SAW_PLUS_INFINITY | SAW_MINUS_INFINITY };

// A float as ±magnitude × 2^position, or else as one of the SAW_ flags.
template <class T> struct Parts {
  typename Choose<sizeof(T) == 8, u64, u32>::type magnitude;
  int position;
  bool negative;
  u32 special;

  __device__ __forceinline__ explicit Parts(T value) {
    typedef Layout<T> L;
    typedef decltype(magnitude) Word;
    Word bits = bit_cast<typename L::Bits>(value), absolute = bits & (L::SIGN - 1);
    negative = bits & L::SIGN;
    position = max(int(absolute >> L::MANTISSA), 1) - 1;
    magnitude = absolute - (Word(position) << L::MANTISSA);
    special = absolute < L::INFINITE ? 0 : absolute > L::INFINITE ? SAW_NAN
              : negative ? SAW_MINUS_INFINITY : SAW_PLUS_INFINITY;
  }
};

// Adds `value` to `sum` and returns what the rounding lost: NaN if anything overflowed or was not finite.
__device__ __forceinline__ double add_and_lose(double& sum, double value) {
  double rounded = sum + value, added = rounded - sum, lost = (sum - (rounded - added)) + (value - added);
  sum = rounded;
  return lost;
}

// The float nearest to the sum of limb(k) × 2^(lowest + k × digit_bits), ties to even.
template <class T, class Limb>
__device__ __forceinline__ T round_limbs(Limb limb, int limbs, int digit_bits, int lowest, u32 special) {
  typedef Layout<T> L;
  typedef typename L::Bits Bits;
  if (special == SAW_NAN) return bit_cast<T>(Bits(L::AGREED_NAN));
  if (special) return bit_cast<T>(Bits(special == SAW_MINUS_INFINITY ? L::SIGN | L::INFINITE : L::INFINITE));

  i64 carry = 0;
#pragma unroll 1
  for (int k = 0; k < limbs; k++) carry = (limb(k) + carry) >> digit_bits;
  const bool negative = carry < 0;

  // The leading 64 bits of the magnitude. The last of them also says whether anything nonzero lies below.
  u64 leading = 0;
  int top = -(1 << 20);
  carry = 0;
#pragma unroll 1
  for (int k = 0; k <= limbs; k++) {
    u64 digit = carry;
    if (k < limbs) {
      carry += negative ? -limb(k) : limb(k);
      digit = carry & ((1ll << digit_bits) - 1);
      carry >>= digit_bits;
    }
    if (!digit) continue;
    int zeros = __clzll(digit), new_top = lowest + k * digit_bits + 63 - zeros, shift = new_top - top;
    u64 below = shift < 64 ? leading >> shift | (leading << (64 - shift) != 0) : leading != 0;
    leading = digit << zeros | below;
    top = new_top;
  }
  if (!leading) return bit_cast<T>(Bits(0));

  int kept = min(top, L::MANTISSA) + 1;
  u64 mantissa = leading >> (64 - kept), dropped = leading << kept;
  mantissa += (dropped | (mantissa & 1)) > 1ull << 63;
  u64 bits = min((u64(top + 1 - kept) << L::MANTISSA) + mantissa, u64(L::INFINITE));
  return bit_cast<T>(Bits(negative ? bits | L::SIGN : bits));
}
