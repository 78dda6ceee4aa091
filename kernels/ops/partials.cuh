// Partial results that fit in registers and merge in any order. REDUCTION chooses one as `Partial`.
//
// A float sum is kept as an interval that holds the exact sum, by rounding each addition down and up. Where both ends
// round to one value, that is the exact sum rounded once. Where they do not, the result is UNSETTLED.
#pragma once
#include "ops/exact.cuh"
#include "ops/extreme.cuh"

enum { SUM, MINIMUM, MAXIMUM };
#ifndef REDUCTION
#define REDUCTION SUM
#endif

constexpr Layout<Element>::Bits UNSETTLED = Layout<Element>::AGREED_NAN | 1;

struct alignas(16) Interval {
  double low = 0, high = 0;

  __device__ __forceinline__ void add(const Interval& other) {
    low = __dadd_rd(low, other.low), high = __dadd_ru(high, other.high);
  }
};

template <class T> __device__ __forceinline__ T if_equal(T low, T high) {
  typedef typename Layout<T>::Bits Bits;
  return bit_cast<Bits>(low) == bit_cast<Bits>(high) ? low : bit_cast<T>(Bits(UNSETTLED));
}

// float32 and narrower. A double cannot overflow here, so infinities and NaN look after themselves.
template <class T> struct FloatSum {
  Interval sum;

  __device__ __forceinline__ void add(T value) { sum.add({widen(value), widen(value)}); }
  __device__ __forceinline__ void add(const FloatSum& other) { sum.add(other.sum); }
  __device__ __forceinline__ T result() const { return if_equal(rounded(sum.low), rounded(sum.high)); }

  static __device__ __forceinline__ T rounded(double end) {
    end += 0.0;  // -0.0 becomes 0.0
    if (SAME<T, float>) return narrow<T>(float(end));
    const float cut = __double2float_rz(end);  // rounded to odd, so that rounding twice does no harm
    return narrow<T>(__uint_as_float(__float_as_uint(cut) | (cut != end)));
  }
};

// float64: a rounded sum, and an interval for what its roundings lost.
template <> struct FloatSum<double> {
  Interval lost;
  double sum = 0;

  __device__ __forceinline__ void add(double value) {
    const double error = add_and_lose(sum, value);
    lost.add({error, error});
  }
  __device__ __forceinline__ void add(const FloatSum& other) { add(other.sum), lost.add(other.lost); }
  __device__ __forceinline__ double result() const {
    const double low = sum + lost.low + 0.0;
    return low == sum + lost.high ? low : bit_cast<double>(u64(UNSETTLED));
  }
};

template <class T> struct IntegerSum {
  u64 sum = 0;

  __device__ __forceinline__ void add(T value) { sum += widen(value); }
  __device__ __forceinline__ void add(const IntegerSum& other) { sum += other.sum; }
  __device__ __forceinline__ u64 result() const { return sum; }
};

typedef Choose<REDUCTION != SUM, Extreme<REDUCTION == MINIMUM>,
               Choose<IS_FLOAT<Element>, FloatSum<Element>, IntegerSum<Element>>::type>::type Partial;
typedef decltype(Partial().result()) Reduced;

__device__ __forceinline__ bool is_unsettled(Reduced result) {
  return REDUCTION == SUM && IS_FLOAT<Element> && bit_cast<Unsigned<sizeof(Reduced)>>(result) == UNSETTLED;
}
