// Moves a tile between global memory and shared memory, where each thread has a row of ITEMS neighbours.
#pragma once
#include "common.cuh"

#ifndef BLOCK
#define BLOCK 128
#define ITEMS 32
#endif
constexpr int TILE = BLOCK * ITEMS;

// Rows are an odd number of 16-byte chunks apart, which spreads them over the banks.
__host__ __device__ constexpr int row_pitch(int item_bytes) { return (ITEMS * item_bytes / 16 | 1) * 16; }

__device__ __forceinline__ void start_copy_16(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(shared))), "l"(global)
               : "memory");
#else
  *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
#endif
}

template <class T> __device__ __forceinline__ void start_copy(T* shared, const T* global) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == alignof(T) && (sizeof(T) == 4 || sizeof(T) == 8))
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(u32(__cvta_generic_to_shared(shared))), "l"(global),
                 "n"(sizeof(T)) : "memory");
  else
#endif
    *shared = *global;
}

__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Each warp moves its own threads' rows, so a warp barrier is all that their readers need.
template <class T, int PITCH> struct Rows {
  static constexpr int CHUNKS = ITEMS * sizeof(T) / 16;
  static_assert(ITEMS * sizeof(T) % 16 == 0, "a row must be whole chunks");
  // The fewest items that fill whole chunks.
  static constexpr int GROUP = sizeof(T) % 16 ? 16 / (sizeof(T) & -sizeof(T)) : 1;
  struct alignas(16) Group { T at[GROUP]; };

  char* base;

  __device__ __forceinline__ T& at(int index) const {
    return reinterpret_cast<T*>(base + index / ITEMS * PITCH)[index % ITEMS];
  }
  __device__ __forceinline__ Group& own_group(int item) const {
    return reinterpret_cast<Group*>(base + threadIdx.x * PITCH)[item / GROUP];
  }

  // Places past `count` get `padding`. Call finish_copies and __syncwarp before reading.
  __device__ __forceinline__ void start_load(const T* source, int count, const T& padding) const {
    if (count == TILE && u64(source) % 16 == 0) {
      each_chunk([&](char* shared, u64 chunk) {
        start_copy_16(shared, reinterpret_cast<const uint4*>(source) + chunk);
      });
    } else {
      each_index([&](int index) {
        if (index < count) start_copy(&at(index), source + index);
        else at(index) = padding;
      });
    }
  }

  __device__ __forceinline__ void store(T* target, int count) const {
    if (count == TILE && u64(target) % 16 == 0) {
      each_chunk([&](char* shared, u64 chunk) {
        __stcs(reinterpret_cast<uint4*>(target) + chunk, *reinterpret_cast<uint4*>(shared));
      });
    } else {
      each_index([&](int index) {
        if (index < count) target[index] = at(index);
      });
    }
  }

 private:
  template <class Visit> __device__ __forceinline__ void each_chunk(Visit visit) const {
    const u32 first_row = threadIdx.x / WARP * WARP, lane = lane_id();
    auto place = [](u32 chunk) { return chunk / CHUNKS * PITCH + chunk % CHUNKS * 16; };
#pragma unroll
    for (u32 step = 0; step < CHUNKS * WARP; step += WARP) {
      // Where a step is whole rows, its addresses are constants away from the first step's.
      u32 offset = WARP % CHUNKS ? place(step + lane) : place(lane) + place(step);
      visit(base + first_row * PITCH + offset, u64(first_row * CHUNKS + lane) + step);
    }
  }

  template <class Visit> __device__ __forceinline__ void each_index(Visit visit) const {
#pragma unroll 4
    for (int step = 0; step < ITEMS; step++) visit(threadIdx.x / WARP * WARP * ITEMS + step * WARP + lane_id());
  }
};

// Reads or writes a thread's own row in rising order, a group at a time. `item` must be known when compiling.
template <class T, int PITCH> struct RowCursor {
  typedef Rows<T, PITCH> R;
  R rows;
  typename R::Group group;

  __device__ __forceinline__ T read(int item) {
    if (item % R::GROUP == 0) group = rows.own_group(item);
    return group.at[item % R::GROUP];
  }

  __device__ __forceinline__ void write(int item, const T& value) {
    group.at[item % R::GROUP] = value;
    if (item % R::GROUP == R::GROUP - 1) rows.own_group(item) = group;
  }
};
