// Logs the plain copies and fills that overlap with a non-blocking stream, which does not wait for them, nor they for
// it. If asked, it adds the missing wait. The names of the hazards mirror `Hazard` in hazards.py.
#pragma once

#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "launch.h"

class PlainCopies {
  // The calls that led to a copy, within the innermost module that is not CUDA's.
  struct Site {
    std::string module;
    std::vector<u64> offsets;  // as addr2line takes them, and the same in every run
    u64 id = 0;
  };

 public:
  const bool is_on = !setting("PLAIN_COPIES").empty();

  void before(const CUpti_CallbackData& call) {
    if (!is_plain(call.functionName)) return;
    if (waits_before_) DRIVER(cuCtxSynchronize)();
    std::lock_guard guard(lock_);
    bool is_early = std::any_of(streams_.begin(), streams_.end(), is_busy);
    latest_ = site_here();
    if (is_early) log("early_copy");
  }

  void after(const CUpti_CallbackData& call) {
    if (waits_after_ && is_plain(call.functionName)) DRIVER(cuCtxSynchronize)();
  }

  void before_launch(CUstream stream) {
    unsigned flags = 0;
    if (DRIVER(cuStreamGetFlags)(stream, &flags) || !(flags & CU_STREAM_NON_BLOCKING)) return;
    std::lock_guard guard(lock_);
    streams_.insert(stream);
    if (latest_.id && is_busy(CU_STREAM_LEGACY)) log("late_copy");
    latest_ = {};
  }

  void forget(CUstream stream) {
    std::lock_guard guard(lock_);
    streams_.erase(stream);
  }

  void forget_all() {
    std::lock_guard guard(lock_);
    streams_.clear();
  }

 private:
  static bool is_plain(const char* call) {
    return (!strncmp(call, "cuMemcpy", 8) || !strncmp(call, "cuMemset", 8)) && !strstr(call, "Async");
  }

  static bool is_busy(CUstream stream) { return DRIVER(cuStreamQuery)(stream) == CUDA_ERROR_NOT_READY; }

  static Site site_here() {
    Site site;
    void* frames[48];
    Dl_info ours, module;
    void* programs = nullptr;
    dladdr((void*)&site_here, &ours);
    for (int frame = 0, count = backtrace(frames, 48); frame < count; ++frame) {
      if (!dladdr(frames[frame], &module) || module.dli_fbase == ours.dli_fbase) continue;
      if (strstr(module.dli_fname, "libcuda") || strstr(module.dli_fname, "libcupti")) continue;
      if (!programs) programs = module.dli_fbase, site.module = module.dli_fname;
      if (module.dli_fbase != programs) continue;
      u64 base = ((const ElfW(Ehdr)*)programs)->e_type == ET_EXEC ? 0 : (u64)programs;
      site.offsets.push_back((u64)frames[frame] - 1 - base);
      site.id = site.id * 1000003 + site.offsets.back();
    }
    return site;
  }

  void log(const char* hazard) {
    if (!logged_.emplace(hazard, latest_.id).second) return;
    Record record("hazard");
    record.with("hazard", hazard).with("file", latest_.module).with("frames", latest_.offsets).write();
  }

  const bool waits_before_ = !setting("AWAIT_early_copy").empty(), waits_after_ = !setting("AWAIT_late_copy").empty();
  std::mutex lock_;
  std::set<CUstream> streams_;
  std::set<std::pair<std::string, u64>> logged_;
  Site latest_;
};
