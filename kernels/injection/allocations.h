// Follows the memory that the program allocates.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "support.h"

enum class Memory { device, managed, pinned };

struct Allocation {
  u64 address, bytes;
  Memory kind = Memory::device;
  CUcontext context = nullptr;  // null if it outlives contexts
  int device = -1;
  u64 number = 0;

  u64 end() const { return address + bytes; }
  bool holds(u64 pointer) const { return pointer - address < bytes; }
  bool is_shared_with_host() const { return kind != Memory::device; }
};

class Allocations {
 public:
  // Returns the memory that this call, which has succeeded, made.
  std::optional<Allocation> after(CUpti_CallbackId call, const void* parameters, CUcontext context) {
    std::optional<Allocation> made = made_by(call, parameters, context);
    if (!made || !made->bytes) return {};
    std::lock_guard guard(lock_);
    bool is_fresh = !forget(made->address, made->bytes);  // access to a mapping may be granted again
    made->number = ++count_;
    live_[made->address] = *made;
    return is_fresh ? made : std::nullopt;
  }

  void before(CUpti_CallbackId call, const void* parameters) {
    std::lock_guard guard(lock_);
    switch (call) {
      case CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2:
      case CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync:
      case CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync_ptsz:
      case CUPTI_DRIVER_TRACE_CBID_cuMemFreeHost:
      case CUPTI_DRIVER_TRACE_CBID_cuMemHostUnregister: {
        u64 pointer = *(const u64*)parameters;  // the first of each of these calls
        live_.erase(on_device_.count(pointer) ? on_device_[pointer] : pointer);
        on_device_.erase(pointer);
        break;
      }
      case CUPTI_DRIVER_TRACE_CBID_cuMemUnmap: {
        auto* p = (const cuMemUnmap_params*)parameters;
        forget(p->ptr, p->size);
      }
    }
  }

  void forget(CUcontext context) {
    std::lock_guard guard(lock_);
    for (auto each = live_.begin(); each != live_.end();)
      each = each->second.context == context ? live_.erase(each) : ++each;
  }

  // What a kernel in this context can reach, by address.
  std::vector<Allocation> of(CUcontext context, int device) {
    std::lock_guard guard(lock_);
    std::vector<Allocation> found;
    for (auto& [_, each] : live_) {
      if (each.is_shared_with_host() || (each.context ? each.context == context : each.device == device))
        found.push_back(each);
    }
    return found;
  }

  bool has(u64 pointer) {
    std::lock_guard guard(lock_);
    auto next = live_.upper_bound(pointer);
    return next != live_.begin() && std::prev(next)->second.holds(pointer);
  }

 private:
  std::optional<Allocation> made_by(CUpti_CallbackId call, const void* parameters, CUcontext context) {
    switch (call) {
      case CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2: {
        auto* p = (const cuMemAlloc_v2_params*)parameters;
        return Allocation{*p->dptr, p->bytesize, Memory::device, context};
      }
      case CUPTI_DRIVER_TRACE_CBID_cuMemAllocPitch_v2: {
        auto* p = (const cuMemAllocPitch_v2_params*)parameters;
        return Allocation{*p->dptr, *p->pPitch * p->Height, Memory::device, context};
      }
      case CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged: {
        auto* p = (const cuMemAllocManaged_params*)parameters;
        return Allocation{*p->dptr, p->bytesize, Memory::managed, context};
      }
      case CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync:
      case CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync_ptsz:
      case CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync:
      case CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync_ptsz: {
        auto* p = (const cuMemAllocAsync_params*)parameters;  // the others begin alike
        int device = -1;
        DRIVER(cuPointerGetAttribute)(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, *p->dptr);
        if (device < 0) DRIVER(cuCtxGetDevice)(&device);
        return Allocation{*p->dptr, p->bytesize, Memory::device, nullptr, device};
      }
      case CUPTI_DRIVER_TRACE_CBID_cuMemSetAccess: {
        auto* p = (const cuMemSetAccess_params*)parameters;
        for (const CUmemAccessDesc* access = p->desc; access != p->desc + p->count; ++access) {
          if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE &&
              access->location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
            return Allocation{p->ptr, p->size, Memory::device, nullptr, access->location.id};
          }
        }
        return {};
      }
      case CUPTI_DRIVER_TRACE_CBID_cuMemAllocHost_v2:
      case CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc: {
        auto* p = (const cuMemAllocHost_v2_params*)parameters;  // the other begins alike
        return pinned(*p->pp, p->bytesize, context);
      }
      case CUPTI_DRIVER_TRACE_CBID_cuMemHostRegister_v2: {
        auto* p = (const cuMemHostRegister_v2_params*)parameters;
        return pinned(p->p, p->bytesize, context);
      }
    }
    return {};
  }

  std::optional<Allocation> pinned(void* on_host, u64 bytes, CUcontext context) {
    CUdeviceptr address;
    if (DRIVER(cuMemHostGetDevicePointer)(&address, on_host, 0)) return {};
    std::lock_guard guard(lock_);
    on_device_[(u64)on_host] = address;
    return Allocation{address, bytes, Memory::pinned, context};
  }

  // A part of a mapping may be unmapped by itself. Returns whether anything lay there.
  bool forget(u64 address, u64 bytes) {
    auto each = live_.upper_bound(address);
    if (each != live_.begin() && std::prev(each)->second.holds(address)) --each;
    std::vector<Allocation> hit;
    for (; each != live_.end() && each->first < address + bytes; each = live_.erase(each)) hit.push_back(each->second);
    for (Allocation old : hit) {
      Allocation below = old, above = old;
      below.bytes = address - old.address;
      above.address = address + bytes, above.bytes = old.end() - above.address;
      if (old.address < address) live_[below.address] = below;
      if (old.end() > above.address) live_[above.address] = above;
    }
    return !hit.empty();
  }

  std::mutex lock_;
  std::map<u64, Allocation> live_;
  std::map<u64, u64> on_device_;  // where kernels see pinned memory
  u64 count_ = 0;
};
