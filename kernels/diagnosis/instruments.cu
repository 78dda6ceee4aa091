// The functions that workbench/core/cuda/ptx.py has the user's kernels call. Their PTX is pasted into the user's.
#include "common.cuh"

enum Warps : u32 { FIRST, OTHERS, RANDOM_HALF, OTHER_HALF };

// This mirrors `Settings` in workbench/core/cuda/instrumented.py.
struct Settings {
  u32 site;  // the inserted code reads it, and calls `workbench_delay` only there
  Warps warps;
  u32 seed, nanoseconds;
  u64 patience, fill;
  u32* block_log;
};

constexpr u32 MOST_SITES = 1 << 16, EARLY_VISITS = 8, SHORTEST_DELAY = 20000;

extern "C" {
__constant__ Settings workbench_settings;
__device__ u64 workbench_deadline;
__device__ u8 workbench_reached[MOST_SITES];
}

__device__ __forceinline__ u32 mixed(u32 state, u32 word) {
  state = (state ^ word) * 0x9E3779B1u;
  state = (state ^ state >> 15) * 0x85EBCA6Bu;
  return state ^ state >> 13;
}

__device__ __forceinline__ u64 now() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ __forceinline__ u32 thread_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__device__ __forceinline__ u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ __forceinline__ u32 block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z); }

// Roughly, so that a launch of many waves is not delayed once for each.
__device__ __forceinline__ float waves() {
  u32 multiprocessors;
  asm("mov.u32 %0, %%nsmid;" : "=r"(multiprocessors));
  return fmaxf(__fdividef(float(gridDim.x) * gridDim.y * gridDim.z * block_threads(), 2048.f * multiprocessors), 1);
}

// Takes and returns the thread's count of visits. In a loop, delays become rarer with each pass.
extern "C" __device__ __noinline__ u32 workbench_delay(u32 site, u32 visits) {
  const Settings& settings = workbench_settings;
  if (!visits || !workbench_reached[site]) workbench_reached[site] = 1;
  u32 lanes = __activemask();
  visits = __shfl_sync(lanes, visits, __ffs(lanes) - 1);  // the warp stays together
  u32 occasion = mixed(mixed(settings.seed, site), visits), warp = thread_in_block() / WARP;
  u32 of_block = mixed(occasion, block_rank());
  bool is_in_half = settings.warps < RANDOM_HALF ? warp == 0 : mixed(of_block, warp + 1) >> 31;
  bool is_due = u64(occasion) * (visits + 1) >> 32 < EARLY_VISITS;
  if (settings.nanoseconds && is_due && is_in_half == (settings.warps % 2 == 0)) {
    u64 start = now(), deadline = atomicCAS(&workbench_deadline, 0, start + settings.patience);
    // Blocks wake at different times, or one that waits for its own warps would have waited for all.
    u32 longest = max(u32(__fdividef(settings.nanoseconds, waves())), SHORTEST_DELAY);
    u64 end = start + longest / 4 + __umulhi(of_block, longest);
    while ((!deadline || start < deadline) && now() < end) __nanosleep(1000);
    __syncwarp(lanes);
  }
  return visits + 1;
}

// At a kernel's start, by all threads. A barrier follows.
extern "C" __device__ __noinline__ void workbench_fill(u32 address, u32 bytes) {
  u8* shared = static_cast<u8*>(__cvta_shared_to_generic(address));
  for (u32 i = thread_in_block(); i < bytes; i += block_threads()) shared[i] = workbench_settings.fill >> i % 8 * 8;
}

// As a thread ends. log[0] counts the blocks, and log[1 + k] is the one whose first thread ended k-th.
extern "C" __device__ __noinline__ void workbench_log_block() {
  u32* log = workbench_settings.block_log;
  if (thread_in_block() == 0) log[1 + atomicAdd(log, 1)] = block_rank();
}
