// Lengthens the program's allocations by a margin of NaN, which a read beyond their ends then finds.
#pragma once

#include "address_map.h"
#include "support.h"

class Margins {
  // A margin ends where the next allocation can begin, so it also lies before that one.
  static constexpr size_t ALIGNMENT = 512;

 public:
  // At the entry of every call.
  void before(CUpti_CallbackId call, const void* parameters) {
    requested_ = 0;
    if (!least_bytes_) return;
    switch (call) {
      case CALL(cuMemAlloc_v2):
      case CALL(cuMemAllocManaged):
      case CALL(cuMemAllocAsync):
      case CALL(cuMemAllocAsync_ptsz):
      case CALL(cuMemAllocFromPoolAsync):
      case CALL(cuMemAllocFromPoolAsync_ptsz): {
        size_t& bytes = ((cuMemAlloc_v2_params*)parameters)->bytesize;  // the second of each
        requested_ = bytes;
        if (bytes) bytes = std::max(bytes, (bytes + least_bytes_ + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
        break;
      }
      case CALL(cuMemAllocPitch_v2): {
        size_t& rows = ((cuMemAllocPitch_v2_params*)parameters)->Height;
        requested_ = rows;
        if (rows) ++rows;
      }
    }
    call_ = call;
  }

  // After that call, and after any other fill of its memory.
  void fill(const Allocation& fresh, CUstream stream) const {
    if (!requested_) return;
    if (call_ == CALL(cuMemAlloc_v2)) {  // CUPTI does not promise that a change to a call takes effect
      size_t given = 0;
      CHECKED(cuMemGetAddressRange, nullptr, &given, fresh.address);
      if (given < requested_ + least_bytes_) end_the_program("the driver did not lengthen an allocation");
    }
    const u64 start = call_ == CALL(cuMemAllocPitch_v2) ? fresh.bytes / (requested_ + 1) * requested_ : requested_;
    CHECKED(cuMemsetD8Async, fresh.address + start, 0xff, fresh.bytes - start, stream);
  }

 private:
  const size_t least_bytes_ = strtoull(setting("MARGIN").c_str(), nullptr, 10);
  static inline thread_local size_t requested_ = 0;
  static inline thread_local CUpti_CallbackId call_ = 0;
};
