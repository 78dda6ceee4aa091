// The library that the CUDA driver loads into a program when CUDA_INJECTION64_PATH names it.
//
// Its settings are the variables WORKBENCH_INJECTION_*, which workbench/execution/injection/agent.py describes.
#include <sstream>
#include <utility>

#include "activity.h"
#include "exact/exact_atomics.h"
#include "margins.h"
#include "plain_copies.h"
#include "watcher.h"

namespace {

struct Fills {
  std::string fresh_memory = setting("FILL"), shared_memory = setting("SHARED_FILL");
};

bool is_of_interest(const char* call) {
  for (const char* start : {"cuMem", "cuLaunch", "cuGraphLaunch", "cuStreamBeginCapture", "cuStreamEndCapture",
                            "cuStreamWriteValue", "cuStreamBatchMemOp", "cuSurfObject", "cuIpc",
                            "cuGraphAddMemAllocNode", "cuGraphAddNode", "cuExternalMemoryGetMappedBuffer",
                            "cuGraphicsResourceGetMappedPointer", "cuMulticastBind", "cuModuleGetGlobal",
                            "cuLibraryGetGlobal", "cuLibraryGetManaged"}) {
    if (starts_with(call, start)) return true;
  }
  if (the<ExactAtomics>().is_on && ExactAtomics::follows(call)) return true;
  return the<PlainCopies>().is_on && starts_with(call, "cuStreamDestroy");
}

// The stream in whose order this call allocates, if it is of that kind.
std::optional<CUstream> ordering_stream(const CUpti_CallbackData& call) {
  if (starts_with(call.functionName, "cuMemAllocAsync")) {
    return stream_meant(((const cuMemAllocAsync_params*)call.functionParams)->hStream, call);
  }
  if (starts_with(call.functionName, "cuMemAllocFromPoolAsync")) {
    return stream_meant(((const cuMemAllocFromPoolAsync_params*)call.functionParams)->hStream, call);
  }
  return {};
}

void fill(const Allocation& fresh, std::optional<CUstream> ordered_on) {
  if (the<Fills>().fresh_memory.empty() || fresh.bytes < 4) return;
  CUdevice current = -1;
  if (fresh.physical && (DRIVER(cuCtxGetDevice)(&current) || current != fresh.device)) return;  // it has no access
  CUstream stream = ordered_on.value_or(nullptr);
  if (!ordered_on) CHECKED(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);  // adds no order to the program's streams
  CHECKED(cuMemsetD32Async, fresh.address, std::stoul(the<Fills>().fresh_memory), fresh.bytes / 4, stream);
  the<Margins>().fill(fresh, stream);
  if (ordered_on) return;
  BesideCaptures beside_captures;
  DRIVER(cuStreamSynchronize)(stream), DRIVER(cuStreamDestroy)(stream);
}

// Returns whether a launch is being checked.
bool on_entry(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  Watcher& watcher = the<Watcher>();
  PlainCopies& copies = the<PlainCopies>();
  bool watches_copies = copies.is_on && !watcher.captures;  // to ask about a stream would end its capture
  if (starts_with(call.functionName, "cuStreamDestroy"))
    copies.forget(((const cuStreamDestroy_v2_params*)call.functionParams)->hStream);
  if (watches_copies) copies.before(call);
  if (std::optional<Launch> launch = launch_of(id, call)) {
    if (watches_copies) copies.before_launch(launch->stream);
    const std::string& value = the<Fills>().shared_memory;
    // Asking loads the kernel. In a pause after the fill, another process could take its turn and overwrite it.
    if (!value.empty() && !watcher.captures && (!launch->handle || launch->has_shared_memory()))
      the<Gpus>().of(call.context).fill_shared(std::stoul(value), launch->stream);
    if (the<ExactAtomics>().is_on && watcher.mode == Mode::paused) return the<ExactAtomics>().before(*launch), false;
    return watcher.before(std::move(*launch));
  }
  if (the<ExactAtomics>().is_on && starts_with(call.functionName, "cuStreamEndCapture")) {
    CUstream stream = ((const cuStreamEndCapture_params*)call.functionParams)->hStream;
    the<ExactAtomics>().end_capture(call.context, stream_meant(stream, call));
  }
  the<Margins>().before(id, call.functionParams);
  bool allocates = id == CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2 || id == CUPTI_DRIVER_TRACE_CBID_cuMemCreate ||
                   ordering_stream(call).has_value();
  if ((allocates || id == CUPTI_DRIVER_TRACE_CBID_cuMemGetInfo_v2) && call.context && watcher.has_replayed &&
      !watcher.may_be_waiting()) {
    std::unique_lock alone(watcher.gate, 10ms);  // freeing waits for the GPU, as the line above allows for
    u64 bytes = allocates ? ((const cuMemAlloc_v2_params*)call.functionParams)->bytesize : ~0ull;  // the second of each
    if (alone && !watcher.captures) the<Gpus>().of(call.context).leave_room_for(bytes);
  }
  return false;
}

void on_success(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  Watcher& watcher = the<Watcher>();
  watcher.captures += starts_with(call.functionName, "cuStreamBeginCapture");
  watcher.surfaces +=
      (id == CUPTI_DRIVER_TRACE_CBID_cuSurfObjectCreate) - (id == CUPTI_DRIVER_TRACE_CBID_cuSurfObjectDestroy);
  the<HostWrites>().any = true;
  if (!watcher.captures) the<PlainCopies>().after(call);
  if (watcher.mode == Mode::digests && starts_with(call.functionName, "cuMemcpyHtoD")) {
    auto* p = (const cuMemcpyHtoD_v2_params*)call.functionParams;  // the asynchronous one begins alike
    if (!the<Allocations>().has(p->dstDevice)) {
      the<HostWrites>().to_variables += digest_on_host({(const char*)p->srcHost, p->ByteCount}, 0);
    }
  }
  std::optional<CUstream> stream = ordering_stream(call);
  bool is_captured = stream && is_capturing(*stream);
  for (const Allocation& fresh : the<Allocations>().after(id, call.functionParams, call.context, is_captured))
    fill(fresh, stream);
}

// A program that was promised exact atomics must not go on without them.
void report(const std::exception& error) {
  if (the<ExactAtomics>().is_on) end_the_program(std::string("atomics cannot be made exact: ") + error.what());
  Record("error").with("reason", error.what()).write();
}

void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  static thread_local int depth = 0;
  static thread_local bool is_checked = false;
  bool is_entry = call.callbackSite == CUPTI_API_ENTER;
  if (is_our_call || (is_entry ? depth++ : --depth)) return;
  Watcher& watcher = the<Watcher>();
  bool has_succeeded = !is_entry && *(CUresult*)call.functionReturnValue == CUDA_SUCCESS;
  is_our_call = true;
  try {
    if (!is_entry && the<ExactAtomics>().is_on) the<ExactAtomics>().after(id, call);
    if (is_entry)
      is_checked = false, is_checked = on_entry(id, call);
    else if (is_checked)
      watcher.after(has_succeeded);
    else if (has_succeeded)
      on_success(id, call);
  } catch (const std::exception& error) {
    report(error);
  }
  is_our_call = false;
  if (is_checked) return;
  if (is_entry) {
    watcher.gate.lock_shared();
    the<Allocations>().before(id, call.functionParams);
  } else {
    if (starts_with(call.functionName, "cuStreamEndCapture") && watcher.captures) --watcher.captures;
    watcher.gate.unlock_shared();
  }
}

void on_event(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) return on_driver_call(id, *(const CUpti_CallbackData*)data);
  auto& resource = *(const CUpti_ResourceData*)data;
  if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    auto& module = *(const CUpti_ModuleResourceData*)resource.resourceDescriptor;
    the<Modules>().read(module.pCubin, module.cubinSize);
  } else {
    the<Allocations>().forget(resource.context), the<Gpus>().forget(resource.context);
    the<ExactAtomics>().forget(resource.context);
    the<PlainCopies>().forget_all();
  }
}

CUptiResult subscribe() {
  CUpti_SubscriberHandle subscriber;
  if (CUptiResult failure = CUPTI(cuptiSubscribe)(&subscriber, on_event, nullptr)) return failure;
  for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; ++id) {
    const char* name = nullptr;
    if (!CUPTI(cuptiGetCallbackName)(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) && name && is_of_interest(name)) {
      CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
  }
  for (auto id : {CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING}) {
    if (CUptiResult failure = CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id)) return failure;
  }
  return CUPTI_SUCCESS;
}

// What launchers say of this process, by which two runs' processes are paired.
void log_ranks() {
  Record record("process");
  std::istringstream names(setting("RANK_VARIABLES"));
  for (std::string name; names >> name;) {
    if (const char* value = getenv(name.c_str())) record.with(name.c_str(), value);
  }
  record.write();
}

bool has_been_told_a_mode = false;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void workbench_set_mode(const char* name) {
  has_been_told_a_mode = true;
  the<Watcher>().mode = !strcmp(name, "replay")    ? Mode::replay
                        : !strcmp(name, "digests") ? Mode::digests
                                                   : Mode::paused;
}

void workbench_set_stack_signal(int signal, int file) { the<Watcher>().python = {signal, file}; }

void workbench_set_operation(u64 number, u64 site, int is_a_replay, int checked) {
  current_operation = {number, site, !!is_a_replay, Checked(checked)};
}

int InitializeInjection() {
  // The driver calls it again in a forked process, such as a loader's worker, which has inherited our subscription.
  static bool has_started = false;
  if (std::exchange(has_started, true)) return 1;
  try {
    std::string mode = setting("MODE");
    if (!has_been_told_a_mode) workbench_set_mode(mode.c_str());
    the<Watcher>().read_skipped();
    Record("started").with("time", Clock::now().time_since_epoch().count()).write();
    log_ranks();
    if (mode == "digests") atexit([] { Record("ended").write(); });  // tells a finished run from a killed one
    CUptiResult failure = mode == "activity" ? activity::start() : subscribe();
    if (failure == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
      throw Skip("another tool in the program, such as a profiler, is using CUPTI, which serves one at a time");
    }
    if (failure) throw Skip("CUPTI did not start, with error " + std::to_string(failure));
  } catch (const std::exception& error) {
    report(error);
  }
  return 1;
}
}
#pragma GCC visibility pop
