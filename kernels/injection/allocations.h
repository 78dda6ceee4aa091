// Follows the memory that the program allocates, maps, imports and exports.
#pragma once

#include <mutex>
#include <optional>
#include <utility>

#include "address_map.h"
#include "host_memory.h"

namespace unsaved {
inline const char* const SHARED = "memory that is shared with another process or device";
inline const char* const OF_A_GRAPH = "memory that a CUDA graph allocated";
inline const char* const ELSEWHERE = "memory of another GPU or context";
inline const char* const READ_ONLY = "a mapping that its GPU may not write to";
inline const char* const MAPPED_TWICE = "memory that is mapped at two addresses";
inline const char* const VARIABLE = "a variable of another module";
}  // namespace unsaved

class Allocations {
 public:
  // For a call that has succeeded. Returns the memory that it gave the program and that holds no data yet.
  std::vector<Allocation> after(CUpti_CallbackId call, const void* parameters, CUcontext context, bool is_captured) {
    std::optional<Allocation> made = made_by(call, parameters, context, is_captured);
    std::lock_guard guard(lock_);
    if (!made) {
      follow(call, parameters, context);
      if (call == CALL(cuMemSetAccess)) return grant(PARAMETERS(cuMemSetAccess));
      return {};
    }
    made->number = ++count_;
    live_.put(*made);
    if (made->unsaved || made->kind == Memory::pinned) return {};
    return {*made};
  }

  void before(CUpti_CallbackId call, const void* parameters) {
    std::lock_guard guard(lock_);
    switch (call) {
      case CALL(cuMemFree_v2):
      case CALL(cuMemFreeAsync):
      case CALL(cuMemFreeAsync_ptsz):
      case CALL(cuMemFreeHost):
      case CALL(cuMemHostUnregister):
      case CALL(cuIpcCloseMemHandle): {
        u64 pointer = *(const u64*)parameters;  // the first of each of these calls
        Allocation* freed = live_.holding(on_device_.count(pointer) ? on_device_[pointer] : pointer);
        // A graph allocates at the same address whenever it is launched.
        if (freed && freed->unsaved != unsaved::OF_A_GRAPH) live_.erase(u64(freed->address));
        on_device_.erase(pointer);
        break;
      }
      case CALL(cuMemUnmap):
        live_.forget(PARAMETERS(cuMemUnmap).ptr, PARAMETERS(cuMemUnmap).size);
        break;
      case CALL(cuMemAddressFree):
        reservations_.erase(PARAMETERS(cuMemAddressFree).ptr);
        break;
      case CALL(cuMemRelease):
        physical_.erase(PARAMETERS(cuMemRelease).handle);
    }
  }

  void forget(CUcontext context) {
    std::lock_guard guard(lock_);
    live_.forget(context), variables_.forget(context);
  }

  // All memory, as a kernel in this context sees it. Neighbouring mappings of one reservation are joined.
  AddressMap seen_from(CUcontext context, int device) {
    std::lock_guard guard(lock_);
    std::map<Physical*, int> mappings;
    for (auto& [_, each] : live_) ++mappings[each.physical.get()];
    AddressMap seen;
    Allocation* last = nullptr;
    for (auto [address, each] : live_) {
      if (each.physical && mappings[each.physical.get()] > 1) each.unsaved = unsaved::MAPPED_TWICE;
      if (each.physical && each.physical->is_exported) each.unsaved = unsaved::SHARED;
      bool is_here = each.is_shared_with_host() || (each.context ? each.context == context : each.device == device);
      if (!each.unsaved && !is_here) each.unsaved = unsaved::ELSEWHERE;
      bool is_neighbour = last && each.reservation && last->reservation == each.reservation && last->end() == address;
      if (is_neighbour && last->unsaved == each.unsaved)
        last->bytes += each.bytes;
      else
        last = &seen.emplace(address, each).first->second;
    }
    return seen;
  }

  void add_variable(u64 address, u64 bytes, CUcontext context) {
    std::lock_guard guard(lock_);
    put_variable(address, bytes, context);
  }

  // Those of each module that has run, or whose address the program has asked for.
  AddressMap variables() {
    std::lock_guard guard(lock_);
    return variables_;
  }

  bool has(u64 pointer) {
    std::lock_guard guard(lock_);
    return live_.holding(pointer);
  }

  // The allocation or variable.
  std::optional<Allocation> holding(u64 pointer) {
    std::lock_guard guard(lock_);
    for (AddressMap* each : {&live_, &variables_}) {
      if (Allocation* home = each->holding(pointer)) return *home;
    }
    return {};
  }

  // As of the latest allocation, with some bytes more for each.
  u64 total_bytes(u64 slack) {
    std::lock_guard guard(lock_);
    if (std::exchange(totalled_at_, count_) == count_) return total_bytes_;
    total_bytes_ = 0;
    for (auto& [_, each] : live_) total_bytes_ += each.bytes + slack;
    return total_bytes_;
  }

 private:
  std::optional<Allocation> made_by(CUpti_CallbackId call, const void* parameters, CUcontext context,
                                    bool is_captured) {
    switch (call) {
      case CALL(cuMemAlloc_v2):
        return Allocation{*PARAMETERS(cuMemAlloc_v2).dptr, PARAMETERS(cuMemAlloc_v2).bytesize, Memory::device, context};
      case CALL(cuMemAllocPitch_v2): {
        auto& p = PARAMETERS(cuMemAllocPitch_v2);
        return Allocation{*p.dptr, *p.pPitch * p.Height, Memory::device, context};
      }
      case CALL(cuMemAllocManaged): {
        auto& p = PARAMETERS(cuMemAllocManaged);
        return Allocation{*p.dptr, p.bytesize, Memory::managed, context};
      }
      case CALL(cuMemAllocAsync):
      case CALL(cuMemAllocAsync_ptsz):
      case CALL(cuMemAllocFromPoolAsync):
      case CALL(cuMemAllocFromPoolAsync_ptsz): {
        auto& p = PARAMETERS(cuMemAllocAsync);  // the others begin alike
        if (is_captured) return of_a_graph(*p.dptr, p.bytesize);
        int device = -1;
        DRIVER(cuPointerGetAttribute)(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, *p.dptr);
        if (device < 0) DRIVER(cuCtxGetDevice)(&device);
        return Allocation{*p.dptr, p.bytesize, Memory::device, nullptr, device};
      }
      case CALL(cuMemAllocHost_v2):
      case CALL(cuMemHostAlloc):  // it begins alike
        return pinned(*PARAMETERS(cuMemAllocHost_v2).pp, PARAMETERS(cuMemAllocHost_v2).bytesize, context);
      case CALL(cuMemHostRegister_v2): {
        auto& p = PARAMETERS(cuMemHostRegister_v2);
        std::optional<Allocation> made = pinned(p.p, p.bytesize, context);
        std::optional<HostMapping> home = HostMappings().holding((u64)p.p);
        if (made && home && home->is_shared) made->unsaved = unsaved::SHARED;
        return made;
      }
      case CALL(cuGraphAddMemAllocNode): {
        auto& node = *PARAMETERS(cuGraphAddMemAllocNode).nodeParams;
        return of_a_graph(node.dptr, node.bytesize);
      }
      case CALL(cuGraphAddNode):
        return made_by(*PARAMETERS(cuGraphAddNode).nodeParams);
      case CALL(cuGraphAddNode_v2):
        return made_by(*PARAMETERS(cuGraphAddNode_v2).nodeParams);
      case CALL(cuIpcOpenMemHandle):
      case CALL(cuIpcOpenMemHandle_v2):
      case CALL(cuMemPoolImportPointer):
      case CALL(cuExternalMemoryGetMappedBuffer):
      case CALL(cuGraphicsResourceGetMappedPointer_v2): {
        CUdeviceptr *pointer = *(CUdeviceptr* const*)parameters, start;  // the first of each of these calls
        size_t bytes;
        if (!pointer) return {};
        if (DRIVER(cuMemGetAddressRange)(&start, &bytes, *pointer)) start = *pointer, bytes = 1;
        return Allocation{start, bytes, Memory::device, nullptr, -1, unsaved::SHARED};
      }
    }
    return {};
  }

  static std::optional<Allocation> made_by(const CUgraphNodeParams& node) {
    if (node.type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) return {};
    return of_a_graph(node.alloc.dptr, node.alloc.bytesize);
  }

  static Allocation of_a_graph(u64 address, u64 bytes) {
    return {address, bytes, Memory::device, nullptr, -1, unsaved::OF_A_GRAPH};
  }

  std::optional<Allocation> pinned(void* on_host, u64 bytes, CUcontext context) {
    CUdeviceptr address;
    if (DRIVER(cuMemHostGetDevicePointer)(&address, on_host, 0)) return {};
    std::lock_guard guard(lock_);
    on_device_[(u64)on_host] = address;
    return Allocation{address, bytes, Memory::pinned, context};
  }

  void follow(CUpti_CallbackId call, const void* parameters, CUcontext context) {
    switch (call) {
      case CALL(cuMemAddressReserve):
        return reservations_.put({*PARAMETERS(cuMemAddressReserve).ptr, PARAMETERS(cuMemAddressReserve).size});
      case CALL(cuMemCreate): {
        auto& p = PARAMETERS(cuMemCreate);
        if (p.prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
          physical_[*p.handle] = std::make_shared<Physical>(Physical{p.prop->location.id});
        return;
      }
      case CALL(cuMemRetainAllocationHandle): {
        auto& p = PARAMETERS(cuMemRetainAllocationHandle);
        if (Allocation* mapping = live_.holding((u64)p.addr)) physical_[*p.handle] = mapping->physical;
        return;
      }
      case CALL(cuMemMap):
        return map(PARAMETERS(cuMemMap));
      case CALL(cuMemExportToShareableHandle):
        return export_handle(PARAMETERS(cuMemExportToShareableHandle).handle);
      case CALL(cuMulticastBindMem):
        return export_handle(PARAMETERS(cuMulticastBindMem).memHandle);
      case CALL(cuMulticastBindAddr):
        return export_range(PARAMETERS(cuMulticastBindAddr).memptr, PARAMETERS(cuMulticastBindAddr).size);
      case CALL(cuMemGetHandleForAddressRange): {
        auto& p = PARAMETERS(cuMemGetHandleForAddressRange);
        return export_range(p.dptr, p.size);
      }
      case CALL(cuIpcGetMemHandle):
        return export_range(PARAMETERS(cuIpcGetMemHandle).dptr, 1);
      case CALL(cuMemPoolExportPointer):
        return export_range(PARAMETERS(cuMemPoolExportPointer).ptr, 1);
      case CALL(cuModuleGetGlobal_v2):
      case CALL(cuLibraryGetGlobal):
      case CALL(cuLibraryGetManaged): {
        auto& p = PARAMETERS(cuModuleGetGlobal_v2);  // the others begin alike
        if (p.dptr) put_variable(*p.dptr, p.bytes ? *p.bytes : 1, context);
      }
    }
  }

  // A handle that `cuMemCreate` did not make on a GPU is imported, a multicast object, or the host's memory.
  void map(const cuMemMap_params& p) {
    Allocation mapping{p.ptr, p.size};
    if (auto known = physical_.find(p.handle); known != physical_.end()) mapping.physical = known->second;
    if (Allocation* reserved = reservations_.holding(p.ptr)) mapping.reservation = reserved->address;
    mapping.device = mapping.physical ? mapping.physical->device : -1;
    mapping.unsaved = mapping.physical ? unsaved::READ_ONLY : unsaved::SHARED;
    mapping.number = ++count_;
    live_.put(mapping);
  }

  // Memory is fresh only the first time that it can be written, at whichever address.
  std::vector<Allocation> grant(const cuMemSetAccess_params& p) {
    std::vector<Allocation> fresh;
    for (Allocation* mapping : live_.overlapping(p.ptr, p.size)) {
      if (!mapping->physical) continue;
      bool is_granted = false;
      for (const CUmemAccessDesc* access = p.desc; access != p.desc + p.count; ++access) {
        bool may_write = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        is_granted |= may_write;
        if (access->location.type == CU_MEM_LOCATION_TYPE_DEVICE && access->location.id == mapping->device)
          mapping->unsaved = may_write ? nullptr : unsaved::READ_ONLY;
      }
      if (mapping->physical->is_fresh && !mapping->unsaved) fresh.push_back(*mapping);
      if (is_granted) mapping->physical->is_fresh = false;
    }
    return fresh;
  }

  void export_handle(CUmemGenericAllocationHandle handle) {
    if (auto known = physical_.find(handle); known != physical_.end() && known->second) export_memory(*known->second);
  }

  void export_range(u64 address, u64 bytes) {
    for (Allocation* each : live_.overlapping(address, bytes)) {
      if (each->physical)
        export_memory(*each->physical);
      else if (!each->unsaved)
        each->unsaved = unsaved::SHARED;
    }
  }

  static void export_memory(Physical& physical) { physical.is_exported = true, physical.is_fresh = false; }

  void put_variable(u64 address, u64 bytes, CUcontext context) {
    variables_.put({address, bytes, Memory::device, context, -1, unsaved::VARIABLE});
  }

  std::mutex lock_;
  AddressMap live_, reservations_, variables_;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> physical_;
  std::map<u64, u64> on_device_;  // where kernels see pinned memory
  u64 count_ = 0, totalled_at_ = 0, total_bytes_ = 0;
};
