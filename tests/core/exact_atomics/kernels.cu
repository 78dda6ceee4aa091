// Kernels with float atomics. A line that stands in the way of exact ones ends in a part of the reason.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define ARGUMENTS float *out, const float *x, int *k, int n
#define EACH(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

struct Arrays {
  float* out;
  int* k;
};

__device__ float energy;
__device__ unsigned arrivals;
__device__ float* current = &energy;
__constant__ float charge;
__constant__ float* const outputs[] = {&energy, nullptr};

__device__ __noinline__ float square(float value) { return value * value; }
__device__ __noinline__ float element(const float* values, int at) { return values[at]; }
__device__ __noinline__ void add_far_away(float* total, float value) { atomicAdd(total, value); }
__device__ __noinline__ float after_barrier(const float* values, int at) {
  asm volatile("bar.sync 1, 64;" ::: "memory");
  return values[at];
}
__device__ __noinline__ float cube(float value) { return value * value * value; }
__device__ float (*powers[])(float) = {square, cube};

KERNEL deposit(ARGUMENTS) { EACH(i) atomicAdd(out + k[i], x[i]); }

KERNEL deposit_float64(double* out, const double* x, int* k, int n) { EACH(i) atomicAdd(out + k[i], x[i]); }

KERNEL total_of_warps(ARGUMENTS) {
  float sum = 0;
  EACH(i) sum += x[i];
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

KERNEL __launch_bounds__(256) neighbours_and_a_variable(ARGUMENTS) {
  __shared__ float tile[256];
  EACH(i) {
    tile[threadIdx.x] = sinf(x[i]) + square(x[i]);
    __syncthreads();
    atomicAdd(out + k[i] - 1, tile[255 - threadIdx.x]), atomicAdd_block(out + k[i] + 1, 0.5f);
    atomicAdd_system(&energy, x[i]);
    if (x[i] > 9) printf("%d;\n", i);
    __syncthreads();
  }
}

KERNEL either_array(float* out, float* other, const float* x, const int* offsets, int n) {
  EACH(i) atomicAdd((float*)((char*)(x[i] > 0 ? out : other) + offsets[i]), x[i]);
}

KERNEL queue_of_integers(ARGUMENTS) {
  for (int i; (i = atomicAdd(k, 1)) < n;) atomicAdd(out + i % 7, x[i]);
}

KERNEL through_a_table(float** outs, const float* x) { atomicAdd(outs[blockIdx.x], x[threadIdx.x]); }

KERNEL through_a_struct(Arrays arrays) { atomicAdd(arrays.out + arrays.k[threadIdx.x], 1); }

KERNEL charges(ARGUMENTS) { EACH(i) atomicAdd(out + k[i], charge * x[i]); }

KERNEL searched_bins(float* out, const float* x, const float* edges, int bins, int n) {
  EACH(i) {
    const float *low = edges, *high = edges + bins;
    while (high - low > 1) (x[i] < low[(high - low) / 2] ? high : low) = low + (high - low) / 2;
    atomicAdd(out + (low - edges), 1);
  }
}

KERNEL marks_its_particles(ARGUMENTS, float* squares) {
  EACH(i) atomicAdd(out + k[i], x[i]), squares[i] = square(x[i]);
}

KERNEL moves_its_particles(ARGUMENTS) { EACH(i) atomicAdd(out + k[i]++, x[i]); }

KERNEL moves_one_particle(double* out, const double* x, int* k, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(out + k[i]++, x[i]), atomicAdd(out + k[i] + 128, -x[i]);
}

KERNEL counts_its_particles(ARGUMENTS, int* count) { EACH(i) atomicAdd(out + k[i], x[i]), atomicAdd(count, 1); }

KERNEL seeded_by_the_clock(ARGUMENTS) {
  const int cell = clock64() % n;
  k[cell] = 1, atomicAdd(out + cell, 1);
}

KERNEL moves_through_a_texture(float* out, float* x, cudaTextureObject_t of_x) {
  x[threadIdx.x] = tex1Dfetch<float>(of_x, threadIdx.x) + 1;
  atomicAdd(out, 1);
}

KERNEL in_assembly(ARGUMENTS) { asm volatile("/* one; more */ red.global.add.f32 [%0], 1.0;" ::"l"(out)); }

KERNEL no_parameters() { atomicAdd(&energy, 1); }

KERNEL through_a_variable() { atomicAdd(current, 1); }

KERNEL through_a_constant(int which) { atomicAdd(outputs[which], 1); }

KERNEL largest_by_compare_and_swap(ARGUMENTS) {
  for (int seen = *k; atomicCAS(k, seen, __float_as_int(fmaxf(__int_as_float(seen), x[0] + x[1]))) != seen;) seen = *k;
}

KERNEL integers_only(ARGUMENTS) { EACH(i) atomicAdd(k, k[i]); }

KERNEL last_block(ARGUMENTS) {
  EACH(i) atomicAdd(out, x[i]);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && atomicInc(&arrivals, gridDim.x) == gridDim.x - 1) {
    k[0] = out[0] / n;  // target later
  }
}

KERNEL queue_of_floats(ARGUMENTS) {
  k[threadIdx.x] = atomicAdd(out, x[threadIdx.x]);  // returns
}

KERNEL grid_barrier(float* out, const float* x, float* scaled, int n) {
  EACH(i) atomicAdd(out, x[i]);
  cooperative_groups::this_grid().sync();
  EACH(i) scaled[i] = x[i] / out[0];  // target later
}

KERNEL next_iteration(ARGUMENTS) {
  EACH(i) {
    const float weight = out[k[i]];  // target later
    atomicAdd(out + i, weight * x[i]);
  }
}

KERNEL waits_for_a_sum(ARGUMENTS) {
  if (blockIdx.x > 0) {
    atomicAdd(out, 1);
  } else {
    while (*(volatile float*)out < n) {}  // target later
  }
}

KERNEL chained_blocks(ARGUMENTS) {
  while (atomicAdd(k, 0) != blockIdx.x) {}
  const float before = out[0];  // target later
  atomicAdd(out, before * x[blockIdx.x]);
  atomicAdd(k, 1);
}

KERNEL specialized_warps(ARGUMENTS) {
  if (threadIdx.x < 32) {
    atomicAdd(out, x[threadIdx.x]);
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    k[0] = out[0];  // target later
  }
}

KERNEL overwritten(ARGUMENTS) {
  atomicAdd(out + k[0], x[0]);
  out[n] = 0;  // target later
}

KERNEL cleared_by_one_block(ARGUMENTS) {
  if (blockIdx.x == 0 && threadIdx.x == 0) out[0] = 0;  // may race
  __syncthreads();
  EACH(i) atomicAdd(out, x[i]);
}

KERNEL cleared_through_a_table(float** table, const float* x) {
  if (blockIdx.x == 0 && threadIdx.x == 0) table[0][0] = 0;  // may race
  atomicAdd(table[1], x[threadIdx.x]);
}

KERNEL updated_in_place(ARGUMENTS) {
  const float share = out[threadIdx.x] / n;  // may race
  atomicAdd(out + k[threadIdx.x], share);
}

KERNEL updated_through_a_table(float** table, int* k) {
  const float share = table[0][threadIdx.x];  // may race
  atomicAdd(table[0] + k[threadIdx.x], share);
}

KERNEL updated_through_a_struct(Arrays arrays) {
  const float share = arrays.out[threadIdx.x];  // may race
  atomicAdd(arrays.out + arrays.k[threadIdx.x], share);
}

KERNEL read_through_a_table(float* out, float** table, int* k) {
  const float* other = table[0];
  atomicAdd(out, 1);
  k[0] = *other;  // target later
}

KERNEL read_in_a_function(ARGUMENTS) {
  atomicAdd(out, x[0]);
  k[0] = element(out, n);  // target later
}

KERNEL signals_another_kernel(ARGUMENTS) {
  atomicAdd(out, x[threadIdx.x]);
  __threadfence();  // fence
  atomicAdd(k, 1);
}

KERNEL in_shared_memory(ARGUMENTS) {
  __shared__ float sum;
  atomicAdd(&sum, x[threadIdx.x]);  // shared memory
  __syncthreads();
  atomicAdd(out, sum);
}

KERNEL in_either_memory(ARGUMENTS) {
  extern __shared__ float sums[];
  atomicAdd(n > 0 ? sums : out, x[threadIdx.x]);  // shared memory
}

KERNEL halves(__half* out, const __half* x) {
  atomicAdd(out, x[threadIdx.x]);  // 16-bit
}

KERNEL not_inlined(ARGUMENTS) {
  add_far_away(out, x[threadIdx.x]);  // not inlined
}

KERNEL through_a_function_pointer(ARGUMENTS) {
  const float value = powers[n](x[0]);  // not known
  atomicAdd(out, value);
}

KERNEL atomics_behind_a_pointer(ARGUMENTS) {
  out[0] = powers[n](x[0]);  // not known
}

KERNEL by_compare_and_swap(ARGUMENTS) {
  for (int seen = 0, assumed = 1; seen != assumed;) {
    assumed = seen;
    seen = atomicCAS(k, assumed, __float_as_int(__int_as_float(assumed) + x[threadIdx.x]));  // atomicCAS
  }
}

KERNEL by_reading_and_swapping(ARGUMENTS) {
  for (bool is_done = false; !is_done;) {
    const float old = *(volatile float*)out, sum = old + x[threadIdx.x];
    is_done = atomicCAS((int*)out, __float_as_int(old), __float_as_int(sum)) == __float_as_int(old);  // atomicCAS
  }
}

KERNEL offset_from_another_array(float** table, float* out, const char* text) {
  const char* end = text;
  while (*end) end++;
  atomicAdd((float*)((char*)table[0] + (end - (const char*)table[1])), 1);
  out[0] = 0;  // target later
}

KERNEL barrier_in_a_function(ARGUMENTS) {
  if (threadIdx.x < 32) {
    atomicAdd(out, x[threadIdx.x]);
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    k[0] = after_barrier(out, n);  // target later
  }
}

KERNEL adders_exit(ARGUMENTS) {
  if (threadIdx.x < 32) {
    atomicAdd(out, x[threadIdx.x]);
    return;
  }
  __syncthreads();
  k[0] = out[0];  // target later
}
