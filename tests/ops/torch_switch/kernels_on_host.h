// What kernels/torch/ needs beyond the common shim. The warp's functions are only declared, as those kernels use none.
#include "random/cuda_on_host.h"

#include <cassert>

#define __shared__ static
#define __launch_bounds__(...)

using std::ceil, std::fabs, std::floor, std::fma, std::fmod, std::rint;

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline float cvt_f32_f16(unsigned short a) { return __builtin_bit_cast(_Float16, a); }
inline unsigned short cvt_rn_f16_f32(float a) { return __builtin_bit_cast(unsigned short, _Float16(a)); }

template <class T> T __shfl_xor_sync(unsigned, T, int);
unsigned atomicInc(unsigned*, unsigned);
void __threadfence();
void __syncthreads();
