// Runs kernels/exact_atomics on host threads.
#include <algorithm>
#include <barrier>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#define __builtin_assume(condition)
#define atomicCAS_system atomicCAS
#define __trap __builtin_trap
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

using std::max, std::min;

struct Index { unsigned x, y, z; };
static thread_local Index threadIdx, blockIdx;
static Index blockDim, gridDim;
static std::barrier<>* block_barrier;
static const void* not_global;

static void __syncthreads() { block_barrier->arrive_and_wait(); }
static void __syncwarp(unsigned) {}
static bool __isGlobal(const void* address) { return address != not_global; }
static int __ffs(unsigned word) { return __builtin_ffs(word); }
static int __clzll(long long word) { return __builtin_clzll(word); }
static unsigned __activemask() { return 1; }
template <class T, class U> T atomicAdd(T* at, U value) { return __sync_fetch_and_add(at, value); }
template <class T, class U> T atomicOr(T* at, U value) { return __sync_fetch_and_or(at, value); }
template <class T> T atomicCAS(T* at, T old, T value) { return __sync_val_compare_and_swap(at, old, value); }

// The headers name these, but a warp of one lane calls none.
void __threadfence();
float __uint_as_float(unsigned);
unsigned __float_as_uint(float), atomicInc(unsigned*, unsigned), __ballot_sync(unsigned, bool), __popc(unsigned);
template <class T> T __shfl_sync(unsigned, T, int);
template <class T> T __shfl_xor_sync(unsigned, T, int);

#include "exact_atomics/add.cu"
#include "exact_atomics/fold.cu"

template <class Body> static void in_threads(unsigned count, Body body) {
  std::vector<std::jthread> threads;
  for (unsigned thread = 0; thread < count; thread++) threads.emplace_back(body, thread);
}

static void launch(void (*kernel)(u64*, u32), u64* memory, u32 tiles) {
  std::barrier<> barrier(PAGE_TARGETS);
  block_barrier = &barrier, blockDim = {PAGE_TARGETS}, gridDim = {2};
  for (unsigned block = 0; block < gridDim.x; block++) {
    in_threads(PAGE_TARGETS, [=](unsigned thread) { threadIdx = {thread}, blockIdx = {block}, kernel(memory, tiles); });
  }
}

extern "C" {
void add_all(u64* memory, u32 tiles, const u64* addresses, const void* values, u64 count, bool is_float64) {
  constexpr unsigned THREADS = 4;
  in_threads(THREADS, [=](unsigned thread) {
    for (u64 i = thread; i < count; i += THREADS) {
      if (is_float64) workbench_add_f64(memory, tiles, addresses[i], ((const double*)values)[i]);
      else workbench_add_f32(memory, tiles, addresses[i], ((const float*)values)[i]);
    }
  });
}
u32 fold_and_clear(u64* memory, u32 tiles) {
  launch(fold, memory, tiles), launch(clear, memory, tiles);
  const u32 failures = Shadow{memory, tiles}.tally()->failures;
  reset_tally(memory, tiles);
  return failures;
}
void declare_not_global(const void* address) { not_global = address; }
int words_of(int nbytes) { return 1 + (nbytes == 8 ? Words<double>::SPECIALS : Words<float>::SPECIALS); }
}
