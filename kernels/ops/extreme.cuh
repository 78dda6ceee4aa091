// The least or the greatest of some elements, as an integer key that no order of comparing can change.
#pragma once
#include "ops/elements.cuh"

// Keys rise towards the wanted extreme, so zero is neutral. A NaN has the highest key of all.
template <bool LEAST> struct Extreme {
  typedef Layout<Element> L;
  typedef Choose<sizeof(Element) == 8, u64, u32>::type Key;
  static constexpr Key ALL_BITS = L::Bits(-1), DIRECTION = LEAST ? ALL_BITS : 0;
  static constexpr Key SIGN = IS_FLOAT<Element> || IS_SIGNED<Element> ? L::SIGN : 0;

  Key best = 0;

  __device__ __forceinline__ void add(Element value) {
    Key bits = bit_cast<L::Bits>(value), key = bits ^ (IS_FLOAT<Element> && bits & SIGN ? ALL_BITS : SIGN) ^ DIRECTION;
    best = max(best, IS_FLOAT<Element> && (bits & ~SIGN) > L::INFINITE ? ALL_BITS : key);
  }

  __device__ __forceinline__ void add(const Extreme& other) { best = max(best, other.best); }

  __device__ __forceinline__ Element result() const {
    Key key = best ^ DIRECTION, bits = key ^ (IS_FLOAT<Element> && !(key & SIGN) ? ALL_BITS : SIGN);
    return bit_cast<Element>(L::Bits(IS_FLOAT<Element> && best == ALL_BITS ? Key(L::AGREED_NAN) : bits));
  }
};
