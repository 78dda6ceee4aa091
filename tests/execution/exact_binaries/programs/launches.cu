// launches CASE: float atomics, launched in each way that CUDA has. It prints how many sums are not the exact one, and
// how many are not even near it. A line that stands in the way of exact atomics ends in the name of its case.
#include <cooperative_groups.h>
#include <cuda.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <map>
#include <thread>

#include "common.cuh"

constexpr int N = 1 << 18, BINS = 100, BLOCKS = 64, THREADS = 256;
constexpr double UNIT = 0x1p-30;  // every addend is a whole number of these, so the host can sum in integers

std::vector<float> addends;
float* x;

struct Sums {
  std::vector<float> expected = std::vector<float>(BINS);
  float* out = on_gpu(expected);

  // What one launch does.
  void add(double factor = 1) {
    std::vector<long long> units(BINS);
    for (int i = 0; i < N; ++i) units[i % BINS] += (long long)(factor * addends[i] / UNIT);
    for (int bin = 0; bin < BINS; ++bin) expected[bin] = float(units[bin] + (long long)(expected[bin] / UNIT)) * UNIT;
  }

  void report() const {
    int inexact = 0, wrong = 0;
    const std::vector<float> found = on_host(out, BINS);
    for (int bin = 0; bin < BINS; ++bin) {
      inexact += found[bin] != expected[bin], wrong += !(fabs(found[bin] - expected[bin]) <= 1e-3 * expected[bin]);
    }
    printf("inexact %d wrong %d", inexact, wrong);
    if (inexact) printf(" with sums of %.9g %.9g %.9g", found[0], found[1], found[2]);
    printf("\n");
  }
};

#define RUN(kernel, stream, ...)                       \
  kernel<<<BLOCKS, THREADS, 0, stream>>>(__VA_ARGS__); \
  CHECK(cudaGetLastError())

__constant__ float factors[4];
__device__ float bins[BINS], powers[2] = {1, 1};
__device__ float* chosen_power = powers + 1;
static __device__ unsigned visits;
__managed__ float managed_factor;
__device__ unsigned arrivals, next_task;

extern "C" __global__ void deposit(float* out, const float* x) { EACH(i, N) atomicAdd(out + i % BINS, x[i]); }

__global__ void count(int* counts) { EACH(i, N) atomicAdd(counts + i % BINS, 1); }

__global__ void by_constants(float* out, const float* x) {
  EACH(i, N) atomicAdd(out + i % BINS, factors[i % 3] * factors[3] * x[i]);
}

__global__ void by_variables(const float* x) {
  EACH(i, N) atomicAdd(bins + i % BINS, powers[0] * x[i]), atomicAdd(&visits, 1);
}

__global__ void by_managed(float* out, const float* x) { EACH(i, N) atomicAdd(out + i % BINS, managed_factor * x[i]); }

__global__ void by_a_pointer(float* out, const float* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(out + i % BINS, *chosen_power * x[i]);
}

__global__ void through_a_table(float* const* outs, const float* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(outs[i % BINS], x[i]);
}

__global__ void staged(float* out, const float* x, int last) {
  extern __shared__ float stage[];
  EACH(i, N) {
    stage[last - threadIdx.x] = x[i];
    __syncthreads();
    atomicAdd(out + (i ^ 1) % BINS, stage[last - (threadIdx.x ^ 1)]);
    __syncthreads();
  }
}

__global__ void grid_barrier(float* out, const float* x, float* copy) {
  EACH(i, N) atomicAdd(out + i % BINS, x[i]);
  cooperative_groups::this_grid().sync();
  EACH(bin, BINS) copy[bin] = out[bin];  // grid_barrier
}

__global__ void last_block(float* out, const float* x, float* copy) {
  __shared__ bool is_last;
  EACH(i, N) atomicAdd(out + i % BINS, x[i]);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc(&arrivals, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (is_last && threadIdx.x < BINS) copy[threadIdx.x] = ((volatile float*)out)[threadIdx.x];  // last_block
}

__global__ void work_queue(float* out, const float* x) {
  for (unsigned i; (i = atomicAdd(&next_task, 1)) < N;) atomicAdd(out + i % BINS, x[i]);
}

__global__ void float_tickets(float* out, const float* x, float* next) {
  for (int i; (i = atomicAdd(next, 1)) < N;) {  // float_tickets
    atomicAdd(out + i % BINS, x[i]);
  }
}

__global__ void spread(float* out, const float* x) { EACH(i, N) atomicAdd(out + 64 * i, x[i]); }

__global__ void far_apart(float* out, int* visits, const int* before, int count) {
  EACH(i, count) atomicAdd(out + 2048 * i, 1), visits[i] = before[i] + 1;
}

__global__ void one_each(float* out, int* visits) { atomicAdd(out + 2048 * threadIdx.x, ++visits[threadIdx.x]); }

cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void order(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
  CHECK(cudaEventRecord(event, earlier));
  CHECK(cudaStreamWaitEvent(later, event));
}

template <class Work>
cudaGraph_t captured(Work work) {
  cudaGraph_t graph;
  cudaStream_t stream = new_stream();
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work(stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

void launch(cudaGraph_t graph) {
  cudaGraphExec_t runnable;
  CHECK(cudaGraphInstantiate(&runnable, graph));
  CHECK(cudaGraphLaunch(runnable, new_stream()));
}

#define DRIVER(name, ...) \
  CHECK((cudaError_t)((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__))

const char* image_file;

std::map<std::string, void (*)(Sums&)> cases;

struct Listed {
  Listed(const char* name, void (*run)(Sums&)) { cases[name] = run; }
};

#define CASE(name)                          \
  void case_##name(Sums& sums);             \
  Listed listed_##name(#name, case_##name); \
  void case_##name(Sums& sums)

CASE(plain) {
  RUN(count, 0, on_gpu(std::vector<int>(BINS)));
  for (int round = 0; round < 3; ++round) {
    RUN(deposit, 0, sums.out, x);
    sums.add();
  }
}

CASE(constants) {
  for (float factor : {2, 8}) {
    const float values[] = {factor, factor, factor, 2};
    CHECK(cudaMemcpyToSymbolAsync(factors, values, sizeof values));
    RUN(by_constants, 0, sums.out, x);
    sums.add(2 * factor);
  }
}

CASE(variables) {
  const float values[] = {4, 2};
  unsigned counted;
  CHECK(cudaMemcpyToSymbol(powers, values, sizeof values));
  RUN(by_variables, 0, x);
  CHECK(cudaGetSymbolAddress((void**)&sums.out, bins));
  by_a_pointer<<<N / THREADS, THREADS>>>(sums.out, x);
  RUN(deposit, 0, sums.out, x);
  sums.add(4), sums.add(2), sums.add();
  CHECK(cudaMemcpyFromSymbol(&counted, visits, sizeof counted));
  if (counted != N) exit(1);
}

CASE(managed) {
  managed_factor = 4;
  CHECK(cudaMallocManaged(&sums.out, BINS * sizeof(float)));
  std::fill_n(sums.out, BINS, 0);
  RUN(by_managed, 0, sums.out, x);
  sums.add(4);
}

CASE(table) {
  std::vector<float*> outs;
  for (int bin = 0; bin < BINS; ++bin) outs.push_back(sums.out + bin);
  through_a_table<<<N / THREADS, THREADS>>>(on_gpu(outs), x);
  sums.add();
}

CASE(shared_memory) {
  const int floats = 15 << 10;
  CHECK(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * floats));
  staged<<<BLOCKS, THREADS, 4 * floats>>>(sums.out, x, floats - 1);
  sums.add();
}

CASE(streams) {
  cudaStream_t streams[] = {new_stream(), new_stream(), new_stream(), cudaStreamPerThread};
  for (int round = 0; round < 40; ++round) {
    RUN(deposit, streams[round % 4], sums.out, x);
  }
  for (int round = 0; round < 40; ++round) sums.add();
}

CASE(threads) {
  std::vector<Sums> own(4);
  std::vector<std::thread> threads;
  for (Sums& each : own) {
    threads.emplace_back([&each] {
      for (int round = 0; round < 20; ++round) deposit<<<BLOCKS, THREADS>>>(each.out, x);
      for (int round = 0; round < 20; ++round) each.add();
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (Sums& each : own) each.report();
}

CASE(graph) {
  cudaStream_t branch = new_stream();
  cudaGraph_t graph = captured([&](cudaStream_t stream) {
    order(stream, branch);
    RUN(deposit, stream, sums.out, x);
    RUN(by_constants, branch, sums.out, x);
    order(branch, stream);
  });
  const float values[] = {2, 2, 2, 2};
  CHECK(cudaMemcpyToSymbol(factors, values, sizeof values));
  CHECK(cudaDeviceSynchronize());
  for (int round = 0; round < 5; ++round) {
    launch(graph);
    RUN(deposit, branch, sums.out, x);
  }
  for (int round = 0; round < 5; ++round) sums.add(), sums.add(4), sums.add();
}

CASE(graph_node) {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  void* arguments[] = {&sums.out, &x};
  const cudaKernelNodeParams kernel = {(void*)deposit, BLOCKS, THREADS, 0, arguments};
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
  launch(graph);
  sums.add();
}

CASE(parallel_graphs) {
  cudaGraph_t graph, child = captured([&](cudaStream_t stream) { RUN(deposit, stream, sums.out, x); });
  cudaGraphNode_t node;
  CHECK(cudaGraphCreate(&graph, 0));
  for (int round = 0; round < 8; ++round) {
    CHECK(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
    sums.add();
  }
  launch(graph);
}

CASE(extended) {
  int major;
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  cudaLaunchAttribute may_start_early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  may_start_early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {BLOCKS, THREADS, 0, 0, &may_start_early, major >= 9};
  for (int round = 0; round < 40; ++round) CHECK(cudaLaunchKernelEx(&config, deposit, sums.out, x));
  for (int round = 0; round < 40; ++round) sums.add();
}

CASE(pool) {
  cudaStream_t stream = new_stream();
  CHECK(cudaMallocAsync(&sums.out, BINS * sizeof(float), stream));
  CHECK(cudaMemsetAsync(sums.out, 0, BINS * sizeof(float), stream));
  RUN(deposit, stream, sums.out, x);
  sums.add();
}

CASE(reset) {
  RUN(deposit, 0, sums.out, x);
  CHECK(cudaDeviceReset());
  x = on_gpu(addends), sums = Sums();
  RUN(deposit, 0, sums.out, x);
  sums.add();
}

CASE(forked) {
  RUN(deposit, 0, sums.out, x);
  sums.add();
  if (!fork()) cudaDeviceSynchronize(), _exit(0);
  int status;
  if (wait(&status); status) exit(1);
}

CASE(clusters) {
  CHECK(cudaFuncSetAttribute(deposit, cudaFuncAttributeRequiredClusterWidth, 2));
  CHECK(cudaFuncSetAttribute(deposit, cudaFuncAttributeRequiredClusterHeight, 1));
  CHECK(cudaFuncSetAttribute(deposit, cudaFuncAttributeRequiredClusterDepth, 1));
  RUN(deposit, 0, sums.out, x);
  sums.add();
}

CASE(driver) {
  struct {
    float *out, *x;
  } packed = {sums.out, x};
  size_t bytes = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  for (int round = 0; round < 2; ++round) {
    CUmodule module;
    CUfunction function;
    DRIVER(cuModuleLoad, &module, image_file);
    DRIVER(cuModuleGetFunction, &function, module, "deposit");
    DRIVER(cuLaunchKernel, function, BLOCKS, 1, 1, THREADS, 1, 1, 0, nullptr, nullptr, extra);
    CHECK(cudaDeviceSynchronize());
    DRIVER(cuModuleUnload, module);
    sums.add();
  }
}

void cooperate(void* kernel, float* out, float* copy = nullptr) {
  void* arguments[] = {&out, &x, &copy};
  CHECK(cudaLaunchCooperativeKernel(kernel, 16, THREADS, arguments));
}

CASE(cooperative) {
  cooperate((void*)deposit, sums.out);
  sums.add();
}

CASE(grid_barrier) {
  cooperate((void*)grid_barrier, Sums().out, sums.out);
  sums.add();
}

CASE(last_block) {
  RUN(last_block, 0, Sums().out, x, sums.out);
  sums.add();
}

CASE(work_queue) {
  RUN(work_queue, 0, sums.out, x);
  sums.add();
}

CASE(float_tickets) {
  RUN(float_tickets, 0, sums.out, x, Sums().out);
  sums.add();
}

CASE(one_allocation) {
  std::vector<float> both = addends;
  both.resize(N + BINS);
  float* array = on_gpu(both);
  RUN(deposit, 0, sums.out = array + N, array);
  sums.add();
}

CASE(many_targets) { RUN(spread, 0, on_gpu(std::vector<float>(64 * N)), x); }

// Into 1 GiB, whose full room would be a sixteenth of the GPU. The first room is too small.
template <class Around> void add_far_apart(bool is_in_place, Around around) {
  constexpr int WRITTEN = 20000;
  float* out;
  CHECK(cudaMalloc(&out, 1 << 30));
  CHECK(cudaMemset(out, 0, 1 << 30));
  int *visits = on_gpu(std::vector<int>(WRITTEN)), *before = is_in_place ? visits : on_gpu(std::vector<int>(WRITTEN));
  cudaStream_t stream = new_stream();
  around(stream, [&] { RUN(far_apart, stream, out, visits, before, WRITTEN); });
  std::vector<float> expected(2048 * WRITTEN);
  for (int i = 0; i < WRITTEN; ++i) expected[2048 * i] = 1;
  if (on_host(out, expected.size()) != expected || on_host(visits, WRITTEN) != std::vector<int>(WRITTEN, 1)) exit(1);
}

CASE(sparse) {
  add_far_apart(false, [](cudaStream_t, auto run) { run(); });
}

CASE(sparse_in_place) {
  add_far_apart(true, [](cudaStream_t, auto run) { run(); });
}

CASE(sparse_beside_a_capture) {
  add_far_apart(false, [](cudaStream_t, auto run) { captured([&](cudaStream_t) { run(); }); });
}

// A graph of a kernel that updates in place cannot be tried twice, but its threads bound what it adds.
CASE(few_in_a_graph) {
  float* out;
  CHECK(cudaMalloc(&out, 1 << 30));
  CHECK(cudaMemset(out, 0, 1 << 30));
  int* visits = on_gpu(std::vector<int>(1000));
  CHECK(cudaDeviceSynchronize());
  cudaGraph_t graph = captured([&](cudaStream_t stream) { one_each<<<1, 1000, 0, stream>>>(out, visits); });
  launch(graph), launch(graph);
  std::vector<float> expected(2048 * 1000);
  for (int i = 0; i < 1000; ++i) expected[2048 * i] = 1 + 2;
  if (on_host(out, expected.size()) != expected) exit(1);
}

int main(int count, char** words) {
  for (int i = 0; i < N; ++i) {
    const int digits = generator() >> 40, exponent = generator() % 8;
    addends.push_back(ldexp(digits * UNIT, exponent));
  }
  x = on_gpu(addends), image_file = words[2];
  Sums sums;
  cases.at(words[1])(sums);
  sums.report();
}
