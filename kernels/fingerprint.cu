// Fingerprints many arrays in one launch: the digest, the count of non-finite values, the squared norm and a sketch.
// core/fingerprints/host.py is the CPU reference, and docs/recording.md gives the definition.
#include "common.cuh"
#include "fingerprint.h"

static_assert(BUCKETS == WARP, "each lane keeps one sum of the sketch");

constexpr int GROUP = 8;  // a thread takes this many neighbouring elements, and a warp a chunk of 32 groups

// Innermost axis first.
struct Layout {
  int axes;
  const Axis* axis;
};

template <Type TYPE>
constexpr int WIDTH = TYPE == BYTES_8 || TYPE == FLOAT64   ? 8
                      : TYPE == BYTES_4 || TYPE == FLOAT32 ? 4
                      : TYPE == BYTES_1 || TYPE > FLOAT64  ? 1
                                                           : 2;

template <int BYTES> struct alignas(BYTES == 1 ? 8 : 16) Group { u64 words[BYTES]; };

struct Sums {
  u64 digest = 0, non_finite = 0;
  double squares = 0, signed_sums[GROUP] = {};
};

__device__ __forceinline__ u32 hash(u32 x) {
  x *= 0x9E3779B1u;
  x = (x ^ x >> 15) * 0x85EBCA6Bu;
  return (x ^ x >> 13) * 0xC2B2AE35u;
}

__device__ __forceinline__ u64 mix(u64 z) {
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ z >> 27) * 0x94D049BB133111EBull;
  return z ^ z >> 31;
}

__device__ __forceinline__ float from_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

template <Type TYPE> __device__ __forceinline__ double element(const Group<WIDTH<TYPE>>& group, int index) {
  constexpr int BYTES = WIDTH<TYPE>;
  u64 word = group.words[index * BYTES / 8];
  if constexpr (TYPE == FLOAT64) return bit_cast<double>(word);
  u32 bits = Unsigned<BYTES>(word >> index * BYTES % 8 * 8);
  if constexpr (TYPE == FLOAT32) return __uint_as_float(bits);
  if constexpr (TYPE == BFLOAT16) return __uint_as_float(bits << 16);
  if constexpr (TYPE == FLOAT16) return from_half(bits);
  if constexpr (TYPE == FLOAT8_E5M2) return from_half(bits << 8);
  return (bits & 0x7f) == 0x7f ? from_half(0x7e00) : 256 * from_half((bits & 0x80) << 8 | (bits & 0x7f) << 7);
}

// Element i changes its sign if bit 31 - i of `signs` is set.
template <int BYTES> __device__ __forceinline__ Group<BYTES> with_signs_flipped(Group<BYTES> group, u32 signs) {
  if constexpr (BYTES == 2) {  // two at a time, since arithmetic and not memory limits these types
    const u32 pairs = __byte_perm(signs << 1, signs, 0x3276);
#pragma unroll
    for (int i = 0; i < GROUP; i += 2) group.words[i / 4] ^= u64(pairs << i & 0x80008000u) << i % 4 * 16;
  } else {
#pragma unroll
    for (int i = 0; i < GROUP; ++i) {
      group.words[i * BYTES / 8] ^= u64(signs << i & 0x80000000u) << 32 >> (64 - 8 * BYTES) << i * BYTES % 8 * 8;
    }
  }
  return group;
}

template <Type TYPE>
__device__ __forceinline__ void add(Sums& sums, const Group<WIDTH<TYPE>>& group, u64 number, int words) {
  constexpr u64 STEP = 0x9E3779B97F4A7C15ull;
  u64 key = number * (WIDTH<TYPE> * STEP);
#pragma unroll
  for (int word = 0; word < WIDTH<TYPE>; ++word) {
    if (word < words) sums.digest += mix(group.words[word] ^ (key + (word + 1) * STEP));
  }
  if constexpr (TYPE >= FLOAT16) {
    const Group<WIDTH<TYPE>> flipped = with_signs_flipped(group, hash(number));
    double values[GROUP], squares = 0;
#pragma unroll
    for (int i = 0; i < GROUP; ++i) values[i] = element<TYPE>(flipped, i), squares = fma(values[i], values[i], squares);
    if (!isfinite(squares)) {
      squares = 0;
#pragma unroll
      for (int i = 0; i < GROUP; ++i) {
        if (!isfinite(values[i])) values[i] = 0, ++sums.non_finite;
        squares = fma(values[i], values[i], squares);
      }
    }
    sums.squares += squares;
#pragma unroll
    for (int i = 0; i < GROUP; ++i) sums.signed_sums[i] += values[i];
  }
}

// Each lane takes that group of the chunk whose element i falls into bucket `lane ^ i`, so its sums stay in registers.
__device__ __forceinline__ u64 group_of_lane(u64 chunk) {
  u32 bucket = lane_id() ^ hash(~u32(chunk)) >> 27;
  return chunk * WARP + (bucket % 8 * 4 + bucket / 8);
}

struct Position {
  i64 offset;
  u64 left_in_row;
};

__device__ __noinline__ Position position_of(u64 index, Layout layout) {
  Position found = {layout.axes ? 0 : i64(index), GROUP};
#pragma unroll 1
  for (int axis = 0; axis < layout.axes; ++axis) {
    u64 size = layout.axis[axis].size;
    u64 outer = axis + 1 == layout.axes ? 0 : (index | size) >> 32 ? index / size : u32(index) / u32(size);
    u64 along = index - outer * size;
    if (axis == 0) found.left_in_row = size - along;
    found.offset += i64(along) * layout.axis[axis].stride;
    index = outer;
  }
  return found;
}

// For strides, an unaligned start and the last chunk. Elements past the end are zero.
template <int BYTES> __device__ __forceinline__ Group<BYTES> gather(const Array& array, Layout layout, u64 first) {
  auto elements = reinterpret_cast<const Unsigned<BYTES>*>(array.address);
  i64 stride = layout.axes ? layout.axis[0].stride : 1;
  Position at = position_of(first, layout);
  Group<BYTES> group = {};
  if (at.left_in_row >= GROUP && first + GROUP <= array.size) {
    elements += at.offset;
    if (stride == 1 && u64(elements) % alignof(Group<BYTES>) == 0) return *reinterpret_cast<const Group<BYTES>*>(elements);
#pragma unroll
    for (int i = 0; i < GROUP; ++i) group.words[i * BYTES / 8] |= u64(elements[i * stride]) << i * BYTES % 8 * 8;
    return group;
  }
#pragma unroll
  for (int i = 0; i < GROUP; ++i, --at.left_in_row, at.offset += stride) {
    if (first + i >= array.size) break;
    if (!at.left_in_row) at = position_of(first + i, layout);
    group.words[i * BYTES / 8] |= u64(elements[at.offset]) << i * BYTES % 8 * 8;
  }
  return group;
}

template <Type TYPE>
__device__ __forceinline__ void add_chunks(Sums& sums, const Array& array, Layout layout, u64 turn, u32 step) {
  constexpr int BYTES = WIDTH<TYPE>, IN_FLIGHT = BYTES <= 2 ? 4 : 8 / BYTES;
  // Backwards, since the end of an array that has just been written is still in the cache.
  const u64 whole_chunks = array.size / (GROUP * WARP), last = whole_chunks - 1;
  if (!layout.axes && array.address % alignof(Group<BYTES>) == 0) {
    auto groups = reinterpret_cast<const Group<BYTES>*>(array.address);
#pragma unroll 1
    for (; turn + (IN_FLIGHT - 1) * step < whole_chunks; turn += IN_FLIGHT * step) {
      const u64 chunk = last - turn;
      Group<BYTES> loaded[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; ++i) loaded[i] = groups[group_of_lane(chunk - i * step)];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; ++i) add<TYPE>(sums, loaded[i], group_of_lane(chunk - i * step), BYTES);
    }
  }
#pragma unroll 1
  for (; turn * (GROUP * WARP) < array.size; turn += step) {
    u64 number = group_of_lane(turn < whole_chunks ? last - turn : turn), first = number * GROUP;
    if (first >= array.size) continue;
    int words = (min(array.size - first, u64(GROUP)) * BYTES + 7) / 8;
    add<TYPE>(sums, gather<BYTES>(array, layout, first), number, words);
  }
}

// One warp's share of a fingerprint: each lane holds its bucket, and all hold the rest.
struct Totals {
  u64 digest, non_finite;
  double squares, bucket;
};

// In the first warp only.
__device__ __forceinline__ Totals block_totals(const Sums& sums) {
  __shared__ Totals of_thread[BLOCK];
  Totals totals = {sums.digest, sums.non_finite, sums.squares, 0};
#pragma unroll
  for (int i = 0; i < GROUP; ++i) totals.bucket += __shfl_xor_sync(ALL_LANES, sums.signed_sums[i], i);
  of_thread[threadIdx.x] = totals;
  __syncthreads();
  if (threadIdx.x >= WARP) return totals;
  for (int thread = threadIdx.x + WARP; thread < BLOCK; thread += WARP) {
    Totals other = of_thread[thread];
    totals.digest += other.digest, totals.non_finite += other.non_finite;
    totals.squares += other.squares, totals.bucket += other.bucket;
  }
  return {warp_sum(totals.digest), warp_sum(totals.non_finite), warp_sum(totals.squares), totals.bucket};
}

__device__ __forceinline__ double take(double* sum) { return bit_cast<double>(atomicExch((u64*)sum, 0)); }

// True in the block that comes last, whose `totals` are then those of all.
__device__ __forceinline__ bool combine(Totals& totals, Fingerprint& partial, u32 blocks) {
  int lane = lane_id();
  atomicAdd(partial.sketch + lane, totals.bucket);
  if (lane == 0) {
    atomicAdd(&partial.digest, totals.digest), atomicAdd(&partial.non_finite, totals.non_finite);
    atomicAdd(&partial.squares, totals.squares);
  }
  __threadfence();
  __syncwarp();
  u64 earlier = lane == 0 ? atomicAdd(&partial.arrivals, 1) : 0;
  if (__shfl_sync(ALL_LANES, earlier, 0) + 1 < blocks) return false;
  __threadfence();
  totals.bucket = take(partial.sketch + lane);
  if (lane == 0) {
    totals.digest = atomicExch(&partial.digest, 0), totals.non_finite = atomicExch(&partial.non_finite, 0);
    totals.squares = take(&partial.squares), partial.arrivals = 0;
  }
  return true;
}

extern "C" __global__ void __launch_bounds__(BLOCK, 3) fingerprint(const __grid_constant__ Launch launch) {
  int index = 0;
  for (int step = MOST_ARRAYS / 2; step; step /= 2) {
    if (index + step < launch.count && launch.arrays[index + step - 1].blocks_end <= blockIdx.x) index += step;
  }
  Array array = launch.arrays[index];
  u32 first_block = index ? launch.arrays[index - 1].blocks_end : 0, blocks = array.blocks_end - first_block;
  u32 turn = (blockIdx.x - first_block) * (BLOCK / WARP) + threadIdx.x / WARP, step = blocks * (BLOCK / WARP);

  const Layout layout = {array.axes, launch.axes[index % MOST_STRIDED]};
  Sums sums;
  switch (array.type) {
    case BYTES_1: add_chunks<BYTES_1>(sums, array, layout, turn, step); break;
    case BYTES_2: add_chunks<BYTES_2>(sums, array, layout, turn, step); break;
    case BYTES_4: add_chunks<BYTES_4>(sums, array, layout, turn, step); break;
    case BYTES_8: add_chunks<BYTES_8>(sums, array, layout, turn, step); break;
    case FLOAT16: add_chunks<FLOAT16>(sums, array, layout, turn, step); break;
    case BFLOAT16: add_chunks<BFLOAT16>(sums, array, layout, turn, step); break;
    case FLOAT32: add_chunks<FLOAT32>(sums, array, layout, turn, step); break;
    case FLOAT64: add_chunks<FLOAT64>(sums, array, layout, turn, step); break;
    case FLOAT8_E4M3FN: add_chunks<FLOAT8_E4M3FN>(sums, array, layout, turn, step); break;
    case FLOAT8_E5M2: add_chunks<FLOAT8_E5M2>(sums, array, layout, turn, step); break;
  }

  Totals totals = block_totals(sums);
  if (threadIdx.x >= WARP || (blocks > 1 && !combine(totals, launch.partial[index], blocks))) return;
  Fingerprint& finished = launch.finished[index];
  finished.sketch[lane_id()] = totals.bucket;
  if (lane_id() == 0) finished.digest = totals.digest, finished.non_finite = totals.non_finite, finished.squares = totals.squares;
  __threadfence_system();
  __syncwarp();
  if (lane_id() == 0) *(volatile u64*)&finished.arrivals = 1;
}
