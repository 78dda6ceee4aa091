// A context's shadow, in which copies sum. Launches take turns with it, in the order in which the host makes them.
#pragma once

#include <chrono>

#include "../../exact_atomics/tally.h"
#include "plan.h"
#include "trouble.h"

// Orders none of the program's streams.
class SideStream {
 public:
  SideStream() { DRIVER(cuStreamCreate)(&stream_, CU_STREAM_NON_BLOCKING); }
  ~SideStream() { DRIVER(cuStreamDestroy)(stream_); }

  void zero(u64 address, u64 bytes) {
    CHECKED(cuMemsetD8Async, address, 0, bytes, stream_);
    CHECKED(cuStreamSynchronize, stream_);
  }

  void upload(u64 address, const std::vector<u64>& words) {
    CHECKED(cuMemcpyHtoDAsync, address, words.data(), words.size() * sizeof(u64), stream_);
    CHECKED(cuStreamSynchronize, stream_);
  }

 private:
  BesideCaptures beside_captures_;
  CUstream stream_ = nullptr;
};

inline int attribute_of(CUfunction function, CUfunction_attribute which) {
  int value = 0;
  CHECKED(cuFuncGetAttribute, &value, which, function);
  return value;
}

inline int attribute_of_gpu(CUdevice_attribute which) {
  CUdevice device;
  int value = 0;
  CHECKED(cuCtxGetDevice, &device);
  CHECKED(cuDeviceGetAttribute, &value, which, device);
  return value;
}

inline u64 resident_blocks(CUfunction function, int threads, size_t shared_bytes) {
  int each = 0;
  CHECKED(cuOccupancyMaxActiveBlocksPerMultiprocessor, &each, function, threads, shared_bytes);
  return u64(each) * attribute_of_gpu(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

// 0 outside a capture.
inline u64 capture_of(CUstream stream) {
  // Each CUDA gives the plain name more parameters, and every driver keeps this first form.
  using Query = CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*);
  static auto query = (Query)exported(driver_library(), "cuStreamGetCaptureInfo");
  CUstreamCaptureStatus status;
  cuuint64_t capture = 0;
  return query(stream, &status, &capture) || status == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : capture;
}

class Shadow {
  static constexpr u64 SHARE_OF_GPU_MEMORY = 16, FIRST_TRIAL_TILES = 1 << 14, GROWTH = 4;
  static constexpr std::chrono::seconds LONGEST_WAIT{2};

  struct Pass {
    CUfunction kernel;
    u64 blocks, threads;
  };

 public:
  CUdeviceptr address = 0, starts = 0;
  unsigned tiles = 0;
  u64 bytes = 0;
  volatile Trouble* trouble = nullptr;
  bool is_in_a_graph = false;

  explicit Shadow(const Plan& plan) {
    SideStream side;
    CUmodule module;
    CHECKED(cuModuleLoadData, &module, plan.folding.data());
    fold_ = pass_of(module, "fold"), clear_ = pass_of(module, "clear");
    CHECKED(cuModuleGetFunction, &settle_, module, "settle");
    CHECKED(cuMemAlloc, &starts, sizeof(unsigned));
    side.zero(starts, sizeof(unsigned));
    CHECKED(cuMemHostAlloc, (void**)&trouble, sizeof(Trouble), CU_MEMHOSTALLOC_DEVICEMAP);
    trouble->kind = Trouble::none;
    size_t free, total;
    CHECKED(cuMemGetInfo, &free, &total);
    u64 chosen = strtoull(setting("SHADOW_MIB").c_str(), nullptr, 10) << 20;
    most_bytes_ = chosen ? chosen : total / SHARE_OF_GPU_MEMORY;
  }

  // What always suffices for targets of this size or for so many threads, or as near as is allowed.
  u64 ample_tiles(const Plan& plan, u64 target_bytes, u64 threads) const {
    size_t at = 0;
    while (at + 1 < plan.rooms.size() && plan.rooms[at].target_bytes < target_bytes &&
           plan.rooms[at].threads < threads && plan.rooms[at + 1].bytes <= most_bytes_) {
      ++at;
    }
    return plan.rooms[at].tiles;
  }

  // Within a turn. The host must wait for a trial, which it may not if the stream is waiting for the host.
  void make_room(const Plan& plan, u64 ample, bool can_run_twice, CUstream stream) {
    const u64 first = next_trial(crowded_tiles_, ample);
    const bool is_a_trial = can_run_twice && std::max<u64>(tiles, first) < ample && !capture_ && drains_soon(stream);
    grow(plan, is_a_trial ? first : ample);
    if (!tiles) throw Skip("the GPU has no memory left for its sums");
    trial_limit_ = is_a_trial ? ample : 0;
  }

  // After a copy. True if it was a trial that ran out of room, and must be launched again.
  bool has_grown_after_a_trial(const Plan& plan, CUstream stream) {
    if (tiles >= trial_limit_) return false;
    BesideCaptures beside_captures;
    if (DRIVER(cuStreamSynchronize)(stream)) return false;  // the kernel has failed
    Tally tally;
    CHECKED(cuMemcpyDtoHAsync, &tally, address, sizeof tally, stream);
    CHECKED(cuStreamSynchronize, stream);
    if (tally.claimed_tiles * GROWTH > tiles) crowded_tiles_ = tiles;
    if (tally.failures != OUT_OF_ROOM) return false;
    const u64 old_address = address, old_bytes = bytes;
    grow(plan, next_trial(tiles, trial_limit_));
    if (address == old_address) return false;
    CHECKED(cuMemsetD8Async, old_address, 0, old_bytes, stream);  // a graph may still use it
    CHECKED(cuMemsetD8Async, starts, 0, sizeof(unsigned), stream);
    return true;
  }

  // Within a capture, the turns become edges of the graph. The graph then takes a turn as a whole.
  void begin_turn(CUstream stream) {
    capture_ = capture_of(stream);
    if (auto last = last_turns_.find(capture_); last != last_turns_.end()) {
      CHECKED(cuStreamWaitEvent, stream, last->second, 0);
    }
  }

  void end_turn(CUstream stream) {
    CUevent& event = last_turns_[capture_];
    if (!event) CHECKED(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    CHECKED(cuEventRecord, event, stream);
    is_in_a_graph |= capture_ != 0;
  }

  void end_capture(CUstream stream) {
    auto last = last_turns_.find(capture_of(stream));
    if (last == last_turns_.end() || !last->first) return;
    DRIVER(cuEventDestroy)(last->second);
    last_turns_.erase(last);
  }

  void fold(CUstream stream, unsigned kernel) {
    void* arguments[] = {&address, &tiles, &starts, &kernel, &trouble};
    for (const Pass& pass : {fold_, clear_, Pass{settle_, 1, 1}}) {
      unsigned blocks = std::min<u64>(pass.blocks, tiles / 2);
      CHECKED(cuLaunchKernel, pass.kernel, blocks, 1, 1, pass.threads, 1, 1, 0, stream, arguments, nullptr);
    }
  }

 private:
  // As in shadow.py.
  static u64 next_trial(u64 too_few, u64 ample) {
    const u64 trial = std::max(too_few * GROWTH, FIRST_TRIAL_TILES);
    return trial * GROWTH >= ample ? ample : trial;
  }

  static bool drains_soon(CUstream stream) {
    const auto deadline = std::chrono::steady_clock::now() + LONGEST_WAIT;
    BesideCaptures beside_captures;
    for (;;) {
      const CUresult state = DRIVER(cuStreamQuery)(stream);
      if (state != CUDA_ERROR_NOT_READY || std::chrono::steady_clock::now() > deadline) return state == CUDA_SUCCESS;
    }
  }

  // As near to `wanted` as the GPU allows. The memory that it leaves is kept, since a graph may use it, and is less in
  // all than the new.
  void grow(const Plan& plan, u64 wanted) {
    for (auto room = plan.rooms.rbegin(); tiles < wanted && room != plan.rooms.rend() && room->tiles > tiles; ++room) {
      if (room->tiles > wanted) continue;
      SideStream side;
      CUdeviceptr fresh;
      if (DRIVER(cuMemAlloc)(&fresh, room->bytes)) continue;
      side.zero(fresh, room->bytes);
      address = fresh, tiles = room->tiles, bytes = room->bytes;
    }
  }

  // Its launch bounds give the size of its blocks.
  static Pass pass_of(CUmodule module, const char* name) {
    CUfunction kernel;
    CHECKED(cuModuleGetFunction, &kernel, module, name);
    int threads = attribute_of(kernel, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    return {kernel, resident_blocks(kernel, threads, 0), u64(threads)};
  }

  Pass fold_, clear_;
  CUfunction settle_;
  u64 most_bytes_, capture_ = 0, trial_limit_ = 0, crowded_tiles_ = 0;
  std::map<u64, CUevent> last_turns_;  // by capture
};
