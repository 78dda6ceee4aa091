// One launch, whichever call of the driver makes it.
#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <thread>

#include "support.h"

struct Launch {
  std::string symbol;
  CUcontext context;
  CUstream stream;
  CUfunction handle = nullptr;  // null for a graph; it may be a CUkernel
  std::vector<u64> grid, block;
  unsigned dynamic_shared_bytes = 0;
  void **parameters = nullptr, **extra = nullptr;
  // Launches any kernel in the same shape.
  std::function<CUresult(CUfunction, void** parameters, void** extra)> with;
  u64 number = 0;
  // Has the call launch another kernel. CUPTI does not promise that this takes effect.
  std::function<void(CUfunction, void** parameters)> replace;
  bool is_cooperative = false;
  bool signals_early = false;  // others may learn of its end, or change it, other than through its stream

  u64 blocks() const { return grid[0] * grid[1] * grid[2]; }
  u64 threads_of_a_block() const { return block[0] * block[1] * block[2]; }

  CUresult again() const { return with(handle, parameters, extra); }

  // The runtime passes a CUkernel, whose module is loaded only now.
  CUfunction function() {
    CUmodule module;
    if (function_) return function_;
    if (!DRIVER(cuFuncGetModule)(&module, handle)) return function_ = handle;
    auto get_function = DRIVER(cuKernelGetFunction);
    std::thread([&] {  // CUPTI need not report a load that is made within its own callback
      is_our_call = true;
      DRIVER(cuCtxSetCurrent)(context);
      get_function(&function_, (CUkernel)handle);
    })
        .join();
    if (!function_) throw Skip("its module could not be found");
    return function_;
  }

  bool has_shared_memory() {
    int bytes = 0;
    CHECKED(cuFuncGetAttribute, &bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function());
    return bytes || dynamic_shared_bytes;
  }

  char* packed_arguments() const {
    for (void** option = extra; option && *option != CU_LAUNCH_PARAM_END; option += 2) {
      if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER) return (char*)option[1];
    }
    return nullptr;
  }

  // The bytes of each.
  std::vector<std::string> arguments() {
    const char* packed = packed_arguments();
    std::vector<std::string> found;
    size_t offset, size;
    while (handle && (packed || parameters) && !DRIVER(cuFuncGetParamInfo)(function(), found.size(), &offset, &size)) {
      found.emplace_back(packed ? packed + offset : (const char*)parameters[found.size()], size);
    }
    return found;
  }

  CUfunction function_ = nullptr;
};

inline u64 word_at(const std::string& bytes, size_t offset) {
  u64 word = 0;
  memcpy(&word, bytes.data() + offset, std::min<size_t>(8, bytes.size() - offset));
  return word;
}

inline bool points_into(const std::vector<std::string>& arguments, u64 address, u64 bytes) {
  for (const std::string& argument : arguments) {
    for (size_t at = 0; at + 8 <= argument.size(); ++at) {  // a struct may be packed
      if (word_at(argument, at) - address < bytes) return true;
    }
  }
  return false;
}

// A call whose name ends in _ptsz takes the null stream to mean this thread's own.
inline CUstream stream_meant(CUstream stream, const CUpti_CallbackData& call) {
  return !stream && strstr(call.functionName, "_ptsz") ? CU_STREAM_PER_THREAD : stream;
}

template <class Parameters>
auto replacing(Parameters* call) {
  return [call](CUfunction function, void** parameters) {
    call->f = function, call->kernelParams = parameters;
    if constexpr (!std::is_same_v<Parameters, cuLaunchCooperativeKernel_params>) call->extra = nullptr;
  };
}

inline std::optional<Launch> launch_of(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  auto described = [&](const auto& shape, CUfunction handle, void** parameters, void** extra) {
    return Launch{call.symbolName ? call.symbolName : "",
                  call.context,
                  stream_meant(shape.hStream, call),
                  handle,
                  {shape.gridDimX, shape.gridDimY, shape.gridDimZ},
                  {shape.blockDimX, shape.blockDimY, shape.blockDimZ},
                  shape.sharedMemBytes,
                  parameters,
                  extra};
  };
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz: {
      auto p = *(const cuLaunchKernel_params*)call.functionParams;
      Launch launch = described(p, p.f, p.kernelParams, p.extra);
      launch.with = [p, stream = launch.stream](CUfunction kernel, void** parameters, void** extra) {
        return DRIVER(cuLaunchKernel)(kernel, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY, p.blockDimZ,
                                      p.sharedMemBytes, stream, parameters, extra);
      };
      launch.replace = replacing((cuLaunchKernel_params*)call.functionParams);
      return launch;
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz: {
      auto p = *(const cuLaunchCooperativeKernel_params*)call.functionParams;
      Launch launch = described(p, p.f, p.kernelParams, nullptr);
      launch.with = [p, stream = launch.stream](CUfunction kernel, void** parameters, void**) {
        return DRIVER(cuLaunchCooperativeKernel)(kernel, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY,
                                                 p.blockDimZ, p.sharedMemBytes, stream, parameters);
      };
      launch.replace = replacing((cuLaunchCooperativeKernel_params*)call.functionParams);
      launch.is_cooperative = true;
      return launch;
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz: {
      auto p = *(const cuLaunchKernelEx_params*)call.functionParams;
      if (!p.config) return {};
      CUlaunchConfig config = *p.config;
      Launch launch = described(config, p.f, p.kernelParams, p.extra);
      config.hStream = launch.stream;
      launch.with = [config](CUfunction kernel, void** parameters, void** extra) {
        return DRIVER(cuLaunchKernelEx)(&config, kernel, parameters, extra);
      };
      launch.replace = replacing((cuLaunchKernelEx_params*)call.functionParams);
      for (auto* each = config.attrs; each != config.attrs + config.numAttrs; ++each) {
        launch.is_cooperative |= each->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && each->value.cooperative;
        launch.signals_early |= each->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
                                each->id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE;
      }
      return launch;
    }
    case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz:
      return Launch{"CUDA graph", call.context,
                    stream_meant(((const cuGraphLaunch_params*)call.functionParams)->hStream, call)};
  }
  return {};
}

// The kernel that a call puts into a node of a graph, which launches it later.
inline std::optional<Launch> node_of(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  auto of_kernel = [&](const auto& node) -> std::optional<Launch> {
    CUfunction handle = node.func ? node.func : (CUfunction)node.kern;
    const char* symbol = "";
    if (DRIVER(cuFuncGetName)(&symbol, handle)) DRIVER(cuKernelGetName)(&symbol, (CUkernel)handle);
    return Launch{symbol, call.context, nullptr, handle};
  };
  auto of_any = [&](const CUgraphNodeParams& node) {
    return node.type == CU_GRAPH_NODE_TYPE_KERNEL ? of_kernel(node.kernel) : std::nullopt;
  };
  const void* parameters = call.functionParams;
  switch (id) {
    case CALL(cuGraphAddKernelNode_v2):
      return of_kernel(*PARAMETERS(cuGraphAddKernelNode_v2).nodeParams);
    case CALL(cuGraphKernelNodeSetParams_v2):
      return of_kernel(*PARAMETERS(cuGraphKernelNodeSetParams_v2).nodeParams);
    case CALL(cuGraphExecKernelNodeSetParams_v2):
      return of_kernel(*PARAMETERS(cuGraphExecKernelNodeSetParams_v2).nodeParams);
    case CALL(cuGraphAddNode):
      return of_any(*PARAMETERS(cuGraphAddNode).nodeParams);
    case CALL(cuGraphAddNode_v2):
      return of_any(*PARAMETERS(cuGraphAddNode_v2).nodeParams);
    case CALL(cuGraphNodeSetParams):
      return of_any(*PARAMETERS(cuGraphNodeSetParams).nodeParams);
    case CALL(cuGraphExecNodeSetParams):
      return of_any(*PARAMETERS(cuGraphExecNodeSetParams).nodeParams);
  }
  return {};
}

inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return DRIVER(cuStreamIsCapturing)(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE;
}
