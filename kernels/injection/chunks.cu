// The injected library's kernels. blockIdx.x chooses the chunk, and the blocks along y share it.
#include "injection/chunk.h"

__device__ u64 mix(u64 x) {
  x *= 0x9E3779B97F4A7C15ull;
  x ^= x >> 29;
  x *= 0xBF58476D1CE4E5B9ull;
  return x ^ (x >> 32);
}

__device__ u64 hashed(u64 place, u64 low, u64 high) { return mix(mix(mix(place + 1) + low) + high); }

// Calls `wide` with the offset of each 16 aligned bytes, and `narrow` with that of each other byte.
template <class Wide, class Narrow>
__device__ void each_offset(const Chunk& chunk, Wide wide, Narrow narrow) {
  u64 thread = blockIdx.y * blockDim.x + threadIdx.x, threads = gridDim.y * blockDim.x;
  u64 aligned = chunk.address % 16 ? 0 : chunk.bytes / 16 * 16;
  for (u64 at = thread * 16; at < aligned; at += threads * 16) wide(at);
  for (u64 at = aligned + thread; at < chunk.bytes; at += threads) narrow(at);
}

__device__ ulonglong2& wide_at(u64 address) { return *reinterpret_cast<ulonglong2*>(address); }
__device__ unsigned char& byte_at(u64 address) { return *reinterpret_cast<unsigned char*>(address); }

__device__ void add_up(u64 part, u64* total) {
  for (int distance = 16; distance; distance >>= 1) part += __shfl_down_sync(~0u, part, distance);
  if (threadIdx.x % 32 == 0 && part) atomicAdd(total, part);
}

__device__ void mark_target(u64 word, const Range* ranges, int count, u64* marks) {
  int low = 0, high = count - 1;
  while (low < high) {
    int middle = (low + high + 1) / 2;
    if (ranges[middle].begin <= word)
      low = middle;
    else
      high = middle - 1;
  }
  if (word < ranges[low].end) marks[low] = word;
}

// Marks each of the sorted `ranges` with a word that points into it, and copies the chunks that have a place for that.
extern "C" __global__ void save(const Chunk* chunks, u64* marks, const Range* ranges, int count) {
  const Chunk chunk = chunks[blockIdx.x];
  const u64 begin = count ? ranges[0].begin : 0, span = count ? ranges[count - 1].end - begin : 0;
  auto look = [&](u64 word) {
    if (word - begin < span) mark_target(word, ranges, count, marks);
  };
  each_offset(
      chunk,
      [&](u64 at) {
        ulonglong2 words = wide_at(chunk.address + at);
        if (chunk.saved) wide_at(chunk.saved + at) = words;
        look(words.x), look(words.y);
      },
      [&](u64 at) {
        if (chunk.saved) byte_at(chunk.saved + at) = byte_at(chunk.address + at);
        if ((chunk.address + at) % 8 == 0 && at + 8 <= chunk.bytes) look(*reinterpret_cast<u64*>(chunk.address + at));
      });
}

// For each chunk, a digest of what differs from the saved copy, which is 0 if nothing does.
extern "C" __global__ void compare(const Chunk* chunks, u64* digests, int restore) {
  const Chunk chunk = chunks[blockIdx.x];
  u64 digest = 0;
  each_offset(
      chunk,
      [&](u64 at) {
        ulonglong2 now = wide_at(chunk.address + at), before = wide_at(chunk.saved + at);
        if (now.x == before.x && now.y == before.y) return;
        digest += hashed(at, now.x, now.y);
        if (restore) wide_at(chunk.address + at) = before;
      },
      [&](u64 at) {
        unsigned char now = byte_at(chunk.address + at), before = byte_at(chunk.saved + at);
        if (now == before) return;
        digest += hashed(at, now, 0);
        if (restore) byte_at(chunk.address + at) = before;
      });
  add_up(digest, digests + blockIdx.x);
}

extern "C" __global__ void digest(const Chunk* chunks, u64* digests, u64 first_pointer, u64 end_of_pointers) {
  const Chunk chunk = chunks[blockIdx.x];
  const Range pointers = {first_pointer, end_of_pointers};
  u64 digest = 0;
  auto add = [&](u64 at, u64 low, u64 high) {
    low = unless_a_pointer(low, pointers), high = unless_a_pointer(high, pointers);
    if (low | high) digest += hashed(chunk.salt + at, low, high);
  };
  each_offset(
      chunk,
      [&](u64 at) {
        ulonglong2 words = wide_at(chunk.address + at);
        add(at, words.x, words.y);
      },
      [&](u64 at) {
        u64 word = at / 8 * 8;
        if (chunk.address % 8 || word + 8 > chunk.bytes)
          add(at, byte_at(chunk.address + at), 0);
        else if (at == word)
          add(at, *reinterpret_cast<u64*>(chunk.address + at), 0);
      });
  add_up(digest, digests + blockIdx.x);
}

// Launch it with all the shared memory that a block may have.
extern "C" __global__ void fill_shared(unsigned value, int words) {
  extern __shared__ volatile unsigned shared[];
  for (int i = threadIdx.x; i < words; i += blockDim.x) shared[i] = value;
  for (long long start = clock64(); clock64() - start < 20000;) {
  }  // stays, so that every multiprocessor gets a block
}
