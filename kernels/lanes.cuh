// Exact arithmetic on bit patterns: the device twin of workbench/core/bits.py.
// Defines: WIDTH (bits in a lane), MANTISSA and BIAS (0 for integers), SIGNED, LANES (2 for complex), ENCODING.
#pragma once
#include "common.cuh"

#ifndef WIDTH
#define WIDTH 32
#define MANTISSA 23
#define BIAS 127
#define SIGNED 0
#define LANES 1
#define ENCODING IEEE
#endif

enum { IEEE, FN, FNUZ, FNU };  // see Format.encoding

typedef Unsigned<WIDTH / 8> Lane;               // as stored
typedef Choose<WIDTH == 64, u64, u32>::type Bits;  // as computed with

constexpr bool IS_FLOAT = BIAS > 0;
constexpr bool IS_SIGNED_FLOAT = IS_FLOAT && ENCODING != FNU;
constexpr Bits SIGN = Bits(1) << (WIDTH - 1);
constexpr Bits MAGNITUDE = SIGN - 1;
constexpr Bits INFINITE = MAGNITUDE >> MANTISSA << MANTISSA;
constexpr int ULP_BUCKETS = 65;

__device__ __forceinline__ bool is_nan(Bits bits) {
  if (ENCODING == IEEE) return IS_FLOAT && (bits & MAGNITUDE) > INFINITE;
  if (ENCODING == FNUZ) return bits == SIGN;
  return (ENCODING == FN ? bits | SIGN : bits) == 0xFF;
}

__device__ __forceinline__ Bits order_key(Bits bits) {
  if (IS_SIGNED_FLOAT) return bits ^ (bits & SIGN ? SIGN | MAGNITUDE : SIGN);
  return SIGNED ? bits ^ SIGN : bits;
}

__device__ __forceinline__ Bits key_distance(Bits a, Bits b) {
  Bits steps = max(a, b) - min(a, b);
  return IS_SIGNED_FLOAT ? steps - ((a ^ b) >> (WIDTH - 1)) : steps;
}

__device__ __forceinline__ int ulp_bucket(Bits distance) {
  return WIDTH == 64 ? 64 - __clzll(distance) : 32 - __clz(u32(distance));
}

__device__ __forceinline__ double float8_value(Bits bits) {
  if (is_nan(bits)) return __longlong_as_double(0x7FF8000000000000ll);
  const Bits magnitude = IS_SIGNED_FLOAT ? bits & MAGNITUDE : bits, hidden_bit = Bits(1) << MANTISSA;
  const bool is_subnormal = MANTISSA > 0 && magnitude < hidden_bit;
  const int exponent = is_subnormal ? 1 : int(magnitude >> MANTISSA);
  double size = ldexp(double(magnitude % hidden_bit + (is_subnormal ? 0 : hidden_bit)), exponent - BIAS - MANTISSA);
  if (ENCODING == IEEE && magnitude == INFINITE) size = __longlong_as_double(0x7FF0000000000000ll);
  return magnitude == bits ? size : -size;
}

__device__ __forceinline__ double lane_value(Bits bits) {
  if (!IS_FLOAT) return SIGNED ? double(i64(u64(bits) << (64 - WIDTH)) >> (64 - WIDTH)) : double(bits);
  if (WIDTH == 8) return float8_value(bits);
  if (WIDTH == 64) return __longlong_as_double(bits);
  if (MANTISSA != 10) return __uint_as_float(u32(u64(bits) << 32 >> (WIDTH % 64)));  // float32 or bfloat16
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(bits)));
  return value;
}
