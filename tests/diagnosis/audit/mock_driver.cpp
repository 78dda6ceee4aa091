// Enough of the CUDA driver and of CUPTI to run the injected library without a GPU.
//
// Device memory is the host's, a kernel is a host function that takes one struct of 24 bytes and runs at once, and the
// program's own file is its module. The library's kernels are the real ones, run as one thread for each chunk.
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

namespace library {
#undef __device__
#undef __global__
#undef __shared__
#define __device__
#define __global__
#define __shared__
struct Index { unsigned x, y; } threadIdx{0, 0}, blockIdx{0, 0}, blockDim{1, 1}, gridDim{1, 1};
struct ulonglong2 { unsigned long long x, y; };
volatile unsigned shared[1];
inline unsigned long long __shfl_down_sync(unsigned, unsigned long long, int) { return 0; }
inline void atomicAdd(unsigned long long* total, unsigned long long part) { *total += part; }
inline long long clock64() { return clock(); }
#include "injection/chunks.cu"
}  // namespace library

namespace {
using library::u64;
struct Argument { char bytes[24]; };
struct Block { size_t bytes; int file; };

const auto CONTEXT = (CUcontext)1;
const auto PROGRAM = (CUmodule)1, ANOTHER = (CUmodule)2;
CUpti_CallbackFunc subscriber;
std::map<u64, Block> blocks;
std::map<CUpti_CallbackId, bool> enabled;
bool is_capturing;

#define REPORTED_CALLS(X)                                                                                              \
  X(cuMemAlloc_v2) X(cuMemAllocAsync) X(cuMemFree_v2) X(cuMemAllocHost_v2) X(cuMemHostRegister_v2) X(cuLaunchKernel)   \
  X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle_v2) X(cuIpcCloseMemHandle) X(cuMemCreate) X(cuMemAddressReserve)           \
  X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemRelease) X(cuMemExportToShareableHandle)                          \
  X(cuMemImportFromShareableHandle) X(cuGraphAddMemAllocNode) X(cuModuleGetGlobal_v2) X(cuModuleLoad)                  \
  X(cuCtxSynchronize)
#define NAMED(name) {CUPTI_DRIVER_TRACE_CBID_##name, #name},
const std::map<CUpti_CallbackId, const char*> NAMES = {REPORTED_CALLS(NAMED)};

// Reports a call on entry, and again at the end of its scope.
template <class Parameters>
struct Reported {
  CUpti_CallbackId id;
  Parameters parameters;
  CUresult result = CUDA_SUCCESS;
  CUpti_CallbackData data = {};

  Reported(CUpti_CallbackId id, Parameters given, const char* symbol = nullptr) : id(id), parameters(given) {
    data.functionName = NAMES.at(id), data.functionParams = &parameters, data.functionReturnValue = &result;
    data.context = CONTEXT, data.symbolName = symbol;
    report(CUPTI_API_ENTER);
  }
  ~Reported() { report(CUPTI_API_EXIT); }

  void report(CUpti_ApiCallbackSite site) {
    data.callbackSite = site;
    if (enabled[id]) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  }
};
#define REPORT(name, ...) Reported<name##_params> reported(CUPTI_DRIVER_TRACE_CBID_##name, {__VA_ARGS__})

CUresult done(...) { return CUDA_SUCCESS; }

int new_file(size_t bytes) {
  int file = memfd_create("device", 0);
  return ftruncate(file, bytes) ? -1 : file;
}

u64 mapped(int file, size_t bytes, u64 at = 0) {
  u64 address = (u64)mmap((void*)at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), file, 0);
  blocks[address] = {bytes, file};
  return address;
}

u64 allocated(size_t bytes) { return mapped(new_file(bytes), bytes); }

template <class T>
T at(void** parameters, int index) { return *(T*)parameters[index]; }
}  // namespace

extern "C" {
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
  return subscriber = callback, CUPTI_SUCCESS;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, uint32_t id, const char** name) {
  return *name = NAMES.count(id) ? NAMES.at(id) : nullptr, CUPTI_SUCCESS;
}
CUptiResult cuptiEnableCallback(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) enabled[id] = true;
  return CUPTI_SUCCESS;
}

CUresult cuInit(unsigned) {
  const char* path = getenv("CUDA_INJECTION64_PATH");
  if (!path) return done();
  ((int (*)())dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
  std::string image = (std::ostringstream() << std::ifstream("/proc/self/exe").rdbuf()).str();
  CUpti_ModuleResourceData module = {1, image.size(), image.data()};
  CUpti_ResourceData resource = {CONTEXT, {}, &module};
  subscriber(nullptr, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &resource);
  return done();
}

CUresult cuCtxGetDevice(CUdevice* device) { return done(*device = 0); }
CUresult cuCtxSetCurrent(CUcontext) { return done(); }
CUresult cuCtxSynchronize() {
  Reported<int> reported(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, 0);
  return done();
}
CUresult cuDeviceGetName(char* name, int, CUdevice) { return done(strcpy(name, "mock")); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return done(*value = 9);
  return done(*value = which != CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}
CUresult cuPointerGetAttribute(void* device, CUpointer_attribute, CUdeviceptr) { return done(*(int*)device = 0); }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return done(); }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return done(*stream = (CUstream)16); }
CUresult cuStreamDestroy(CUstream) { return done(); }
CUresult cuStreamGetFlags(CUstream, unsigned* flags) { return done(*flags = 0); }
CUresult cuStreamQuery(CUstream) { return done(); }
CUresult cuStreamSynchronize(CUstream) { return done(); }
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return done(is_capturing = true); }
CUresult cuStreamEndCapture(CUstream, CUgraph*) { return done(is_capturing = false); }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return done(*status = CUstreamCaptureStatus(is_capturing));
}
CUresult first_capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*) asm("cuStreamGetCaptureInfo");
CUresult first_capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* capture) {
  return *capture = 1, cuStreamIsCapturing(stream, status);
}
CUresult cuEventCreate(CUevent* event, unsigned) { return done(*event = (CUevent)1); }
CUresult cuEventRecord(CUevent, CUstream) { return done(); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return done(); }
CUresult cuGraphCreate(CUgraph*, unsigned) { return done(); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec*, CUgraph, unsigned long long) { return done(); }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return done(); }
CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                                CUDA_MEM_ALLOC_NODE_PARAMS* allocation) {
  REPORT(cuGraphAddMemAllocNode, node, graph, after, count, allocation);
  return done(allocation->dptr = allocated(allocation->bytesize));
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) { return done(memcpy((void*)to, (void*)from, bytes)); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) { return cuMemcpy(to, (u64)from, bytes); }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) { return cuMemcpy((u64)to, from, bytes); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return cuMemcpyHtoD(to, from, bytes);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream) {
  return done(memset((void*)to, value, count));
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream) {
  return done(std::fill_n((unsigned*)to, count, value));
}
CUresult cuMemGetInfo(size_t* free, size_t* total) { return done(*free = *total = 1ull << 32); }
CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* bytes, CUdeviceptr pointer) {
  for (auto [address, block] : blocks) {
    if (pointer - address < block.bytes) return done(*start = address, *bytes = block.bytes);
  }
  return CUDA_ERROR_NOT_FOUND;
}
CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  REPORT(cuMemAlloc_v2, pointer, bytes);
  return done(*pointer = allocated(bytes));
}
CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t bytes, CUstream stream) {
  REPORT(cuMemAllocAsync, pointer, bytes, stream);
  return done(*pointer = allocated(bytes));
}
CUresult cuMemFree(CUdeviceptr pointer) {
  REPORT(cuMemFree_v2, pointer);
  return munmap((void*)pointer, blocks[pointer].bytes), done(blocks.erase(pointer));
}
CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  REPORT(cuMemAllocHost_v2, pointer, bytes);
  return done(*pointer = (void*)allocated(bytes));
}
CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) { return done(*pointer = malloc(bytes)); }
CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned flags) {
  REPORT(cuMemHostRegister_v2, pointer, bytes, flags);
  return done();
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr* pointer, void* on_host, unsigned) { return done(*pointer = (u64)on_host); }

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr pointer) {
  REPORT(cuIpcGetMemHandle, handle, pointer);
  return done(sprintf(handle->reserved, "/proc/%d/fd/%d", getpid(), blocks[pointer].file));
}
CUresult cuIpcOpenMemHandle(CUdeviceptr* pointer, CUipcMemHandle handle, unsigned flags) {
  REPORT(cuIpcOpenMemHandle_v2, pointer, handle, flags);
  int file = open(handle.reserved, O_RDWR);
  return done(*pointer = mapped(file, lseek(file, 0, SEEK_END)));
}
CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) {
  REPORT(cuIpcCloseMemHandle, pointer);
  return done();
}

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
  return done(*bytes = 1 << 16);
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* kind, u64 flags) {
  REPORT(cuMemCreate, handle, bytes, kind, flags);
  return done(*handle = new_file(bytes));
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  REPORT(cuMemRelease, handle);
  return done(close(handle));
}
CUresult cuMemAddressReserve(CUdeviceptr* pointer, size_t bytes, size_t alignment, CUdeviceptr wanted, u64 flags) {
  REPORT(cuMemAddressReserve, pointer, bytes, alignment, wanted, flags);
  return done(*pointer = (u64)mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}
CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, u64 flags) {
  REPORT(cuMemMap, pointer, bytes, offset, handle, flags);
  return done(mprotect((void*)mapped(handle, bytes, pointer), bytes, PROT_NONE));
}
CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
  REPORT(cuMemUnmap, pointer, bytes);
  return done(mprotect((void*)pointer, bytes, PROT_NONE), blocks.erase(pointer));
}
CUresult cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc* access, size_t count) {
  REPORT(cuMemSetAccess, pointer, bytes, access, count);
  return done(mprotect((void*)pointer, bytes, PROT_READ | PROT_WRITE));
}
CUresult cuMemExportToShareableHandle(void* file, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                                      u64 flags) {
  REPORT(cuMemExportToShareableHandle, file, handle, type, flags);
  return done(*(int*)file = dup(handle));
}
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* file,
                                        CUmemAllocationHandleType type) {
  REPORT(cuMemImportFromShareableHandle, handle, file, type);
  return done(*handle = dup((long)file));
}

CUresult cuModuleLoad(CUmodule* module, const char* file) {
  REPORT(cuModuleLoad, module, file);
  return done(*module = strstr(file, ".ptx") ? PROGRAM : ANOTHER);
}
CUresult cuModuleLoadDataEx(CUmodule* module, const void*, unsigned, CUjit_option*, void**) {
  return done(*module = ANOTHER);
}
CUresult cuModuleLoadData(CUmodule* module, const void*) { return done(*module = ANOTHER); }
CUresult cuModuleGetGlobal(CUdeviceptr* pointer, size_t* bytes, CUmodule module, const char* name) {
  REPORT(cuModuleGetGlobal_v2, pointer, bytes, module, name);
  *pointer = module == PROGRAM ? (u64)dlsym(RTLD_DEFAULT, name) : allocated(8);
  return bytes ? done(*bytes = 8) : done();
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  return done(*function = (CUfunction)dlsym(RTLD_DEFAULT, name));
}
CUresult cuFuncGetModule(CUmodule* module, CUfunction) { return done(*module = PROGRAM); }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) { return done(*value = 0); }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return done(); }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, size_t) { return done(*blocks = 1); }
CUresult cuFuncGetParamInfo(CUfunction, size_t index, size_t* offset, size_t* size) {
  return index ? CUDA_ERROR_INVALID_VALUE : done(*offset = 0, *size = sizeof(Argument));
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned ty,
                        unsigned tz, unsigned shared, CUstream stream, void** p, void** extra) {
  using namespace library;
  Dl_info kernel;
  dladdr(function, &kernel);
  Reported<cuLaunchKernel_params> reported(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                                           {function, blocks, y, z, threads, ty, tz, shared, stream, p, extra},
                                           kernel.dli_sname);
  if (!getenv("MOCK_IGNORES_CHANGES")) function = reported.parameters.f, p = reported.parameters.kernelParams;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (function == (CUfunction)save)
      save(at<Chunk*>(p, 0), at<u64*>(p, 1), at<Range*>(p, 2), at<int>(p, 3));
    else if (function == (CUfunction)compare)
      compare(at<Chunk*>(p, 0), at<u64*>(p, 1), at<int>(p, 2));
    else if (function == (CUfunction)digest)
      digest(at<Chunk*>(p, 0), at<u64*>(p, 1), at<u64>(p, 2), at<u64>(p, 3));
    else if (!strcmp(kernel.dli_sname, "settle"))
      ((void (*)(void**))function)(p);
    else
      ((void (*)(Argument))function)(at<Argument>(p, 0));
  }
  return done();
}
}
