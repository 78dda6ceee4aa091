// Logs when each kernel ran, those in graphs too, without holding the program up.
#pragma once

#include "support.h"

namespace activity {

constexpr size_t BUFFER_BYTES = 1 << 20;

inline void give_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = (uint8_t*)aligned_alloc(8, BUFFER_BYTES), *bytes = BUFFER_BYTES, *most_records = 0;
}

inline void take_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t, size_t bytes) {
  for (CUpti_Activity* each = nullptr; !CUPTI(cuptiActivityGetNextRecord)(buffer, bytes, &each);) {
    if (each->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    auto& kernel = *(CUpti_ActivityKernel9*)each;  // later versions only add to it
    Record record("ran");
    record.with("name", demangled(kernel.name ? kernel.name : ""));
    record.with("grid_x", kernel.gridX).with("grid_y", kernel.gridY).with("grid_z", kernel.gridZ);
    record.with("block_x", kernel.blockX).with("block_y", kernel.blockY).with("block_z", kernel.blockZ);
    record.with("device", kernel.deviceId).with("stream", kernel.streamId);
    record.with("start_ns", kernel.start).with("end_ns", kernel.end).write();
  }
  size_t dropped = 0;
  CUPTI(cuptiActivityGetNumDroppedRecords)(context, stream, &dropped);
  if (dropped) Record("dropped").with("count", dropped).write();
  free(buffer);
}

inline CUptiResult start() {
  if (CUptiResult failure = CUPTI(cuptiActivityRegisterCallbacks)(give_buffer, take_buffer)) return failure;
  static pid_t process = getpid();
  atexit([] {
    if (getpid() != process) return;  // a forked child
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    Record("ended").write();
  });
  return CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

}  // namespace activity
