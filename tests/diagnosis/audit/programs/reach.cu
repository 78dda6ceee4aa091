// Adds 1 to memory of every kind, by every way of reaching it, and prints what is there afterwards.
//
// nvcc builds it for a GPU, and g++ for mock_driver.cpp. Each case has a kernel of its name.
#include <cuda.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#ifndef __CUDACC__
#define __global__
#define __constant__ __attribute__((section(".nv.constant3")))
#define __device__ __attribute__((section(".nv.global")))
#endif

#define OK(call) \
  if (int error = (int)(call)) fprintf(stderr, "line %d: error %d from %s\n", __LINE__, error, #call), exit(3)

// As a Kokkos view or a PyTorch functor is passed. `data` leads to the number by so many further pointers.
struct View {
  CUdeviceptr data;
  long hops;
  void* owner;
};

__constant__ CUdeviceptr in_a_constant;
__device__ CUdeviceptr in_a_variable;

#define KERNEL(name)                                                                           \
  extern "C" __global__ void name(View view) {                                                 \
    CUdeviceptr pointer = view.data ? view.data : in_a_constant ? in_a_constant : in_a_variable; \
    for (long hop = 0; hop < view.hops; ++hop) pointer = *(CUdeviceptr*)pointer;               \
    *(int*)pointer += 1;                                                                       \
  }
KERNEL(own) KERNEL(own_by_pointers) KERNEL(own_with_an_owner) KERNEL(pinned_by_a_constant)
KERNEL(captured) KERNEL(node) KERNEL(graph_by_pointers) KERNEL(graph_by_a_constant) KERNEL(graph_by_a_variable)
KERNEL(other_module) KERNEL(shared_pages) KERNEL(ipc_exported) KERNEL(ipc_imported)
KERNEL(mapping) KERNEL(mapped_again) KERNEL(mapped_twice) KERNEL(mapping_exported) KERNEL(mapping_imported)
KERNEL(on_the_heap) KERNEL(on_the_stack) KERNEL(heap_by_pointers)

void launch(void (*kernel)(View), View view) {
  void* arguments[] = {&view};
#ifdef __CUDACC__
  OK(cudaLaunchKernel((void*)kernel, 1, 1, arguments));
#else
  OK(cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
#endif
  OK(cuCtxSynchronize());
}

void start() {
#ifdef __CUDACC__
  OK(cudaFree(0));
#else
  OK(cuInit(0));
#endif
}

void set(CUdeviceptr& symbol, CUdeviceptr value) {
#ifdef __CUDACC__
  OK(cudaMemcpyToSymbol(symbol, &value, 8));
#else
  symbol = value;
#endif
}

CUdeviceptr zeroed(CUdeviceptr number) {
  OK(cuMemsetD32Async(number, 0, 1, nullptr));
  OK(cuCtxSynchronize());
  return number;
}

CUdeviceptr holding(CUdeviceptr value, size_t bytes = 8) {
  CUdeviceptr pointer;
  OK(cuMemAlloc(&pointer, bytes));
  OK(cuMemcpyHtoD(pointer, &value, 8));
  OK(cuCtxSynchronize());
  return pointer;
}

void print(const char* name, CUdeviceptr number) {
  int value;
  OK(cuMemcpy((CUdeviceptr)&value, number, 4));
  printf("%s %d\n", name, value), fflush(stdout);
}

#define CASE(kernel, number, ...) launch(kernel, View{__VA_ARGS__}), print(#kernel, number)

void ordinary() {
  CUdeviceptr number = holding(0);
  CASE(own, number, number);
  CASE(own_by_pointers, number, holding(holding(zeroed(number))), 2);
  CASE(own_with_an_owner, number, zeroed(number), 0, (char*)calloc(1, 100) + 1);
  OK(cuMemAllocHost((void**)&number, 4));
  *(int*)number = 0, set(in_a_constant, number);
  CASE(pinned_by_a_constant, number), set(in_a_constant, 0);

  CUmodule module;
  size_t bytes;
  OK(cuModuleLoadData(&module, ".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .u64 theirs;\n"));
  OK(cuModuleGetGlobal(&number, &bytes, module, "theirs"));
  CASE(other_module, number, zeroed(number));
}

void launch_graph(CUgraph graph) {
  CUgraphExec executable;
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  OK(cuGraphLaunch(executable, nullptr));
}

void graphs() {
  CUstream stream;
  CUgraph graph;
  CUdeviceptr number;
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuMemAllocAsync(&number, 128, stream));
  OK(cuStreamEndCapture(stream, &graph));
  launch_graph(graph);
  CASE(captured, number, zeroed(number));
  CASE(graph_by_pointers, number, holding(holding(zeroed(number))), 2);
  set(in_a_constant, zeroed(number)), CASE(graph_by_a_constant, number), set(in_a_constant, 0);
  set(in_a_variable, zeroed(number)), CASE(graph_by_a_variable, number), set(in_a_variable, 0);

  CUDA_MEM_ALLOC_NODE_PARAMS allocation = {};
  CUgraphNode added;
  allocation.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, allocation.bytesize = 128;
  allocation.poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  OK(cuGraphCreate(&graph, 0));
  OK(cuGraphAddMemAllocNode(&added, graph, nullptr, 0, &allocation));
  launch_graph(graph);
  CASE(node, allocation.dptr, zeroed(allocation.dptr));
  number = holding(0);
  CASE(own, number, number);  // pointers to all that are still in memory, where this kernel cannot reach them
}

struct Mappings {
  CUmemAllocationProp kind = {};
  CUmemGenericAllocationHandle memory;
  size_t bytes;

  explicit Mappings(CUmemAllocationHandleType sharing) {
    kind.type = CU_MEM_ALLOCATION_TYPE_PINNED, kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    kind.requestedHandleTypes = sharing;
    OK(cuMemGetAllocationGranularity(&bytes, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemCreate(&memory, bytes, &kind, 0));
  }

  CUdeviceptr map() {
    CUdeviceptr address;
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemAddressReserve(&address, 2 * bytes, 0, 0, 0));
    OK(cuMemMap(address, bytes, 0, memory, 0));
    OK(cuMemSetAccess(address, bytes, &access, 1));
    return address;
  }
};

void mappings() {
  Mappings of(CU_MEM_HANDLE_TYPE_NONE);
  CUdeviceptr first = of.map();
  print("fresh", first);
  CASE(mapping, first, zeroed(first));
  OK(cuMemUnmap(first, of.bytes));
  CUdeviceptr second = of.map();
  CASE(mapped_again, second, second);
  CUdeviceptr third = of.map();
  CASE(mapped_twice, second, third);
}

void imports() {
  Mappings of(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  CUdeviceptr first = zeroed(of.map());
  int file;
  OK(cuMemExportToShareableHandle(&file, of.memory, of.kind.requestedHandleTypes, 0));
  CASE(mapping_exported, first, first);
  OK(cuMemUnmap(first, of.bytes));
  OK(cuMemRelease(of.memory));
  OK(cuMemImportFromShareableHandle(&of.memory, (void*)(long)file, of.kind.requestedHandleTypes));
  CUdeviceptr second = of.map();
  CASE(mapping_imported, second, second);
}

void shared_with_the_host() {
  void* pages = mmap(nullptr, 1 << 16, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CUdeviceptr number;
  OK(cuMemHostRegister(pages, 1 << 16, CU_MEMHOSTREGISTER_DEVICEMAP));
  OK(cuMemHostGetDevicePointer(&number, pages, 0));
  CASE(shared_pages, number, number);
}

void pageable() {
  int is_possible = 0, local = 0;
  OK(cuDeviceGetAttribute(&is_possible, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0));
  OK(!is_possible);
  CUdeviceptr number = (CUdeviceptr)calloc(1 << 20, 1), other = (CUdeviceptr)calloc(4, 1);
  CASE(on_the_heap, other, other);
  CASE(on_the_stack, (CUdeviceptr)&local, (CUdeviceptr)&local);
  CASE(heap_by_pointers, number, holding(number), 1);
}

void ipc() {
  int ends[2], status;
  CUipcMemHandle handle;
  CUdeviceptr number;
  OK(pipe(ends));
  if (!fork()) {
    close(ends[1]), start();
    OK(read(ends[0], &handle, sizeof handle) != sizeof handle);
    OK(cuIpcOpenMemHandle(&number, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    CASE(ipc_imported, number, number);
    OK(cuIpcCloseMemHandle(number));
    return;
  }
  start(), number = holding(0, 2 << 20);
  OK(cuIpcGetMemHandle(&handle, number));
  OK(write(ends[1], &handle, sizeof handle) != sizeof handle);
  wait(&status);
  OK(status);
  CASE(ipc_exported, number, number);
}

int main(int, char** words) {
  std::string what = words[1];
  if (what == "ipc") return ipc(), 0;
  start();
  if (what == "ordinary") ordinary();
  if (what == "graphs") graphs();
  if (what == "mappings") mappings();
  if (what == "imports") imports();
  if (what == "shared") shared_with_the_host();
  if (what == "pageable") pageable();
  if (what == "rank") launch(own, {holding(holding(atoi(words[2]))), 1});  // with data of its own, and pointers
}
