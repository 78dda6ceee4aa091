// The exact copy of one kernel, loaded as a module of its own that uses the variables of the program's module.
#pragma once

#include "shadow.h"

class Copy {
 public:
  const Plan plan;
  CUfunction function;

  Copy(Plan given, CUfunction original, CUcontext context, const Shadow& shadow)
      : plan(std::move(given)), original_(original) {
    SideStream side;
    CUmodule theirs, ours = loaded(plan.copy);
    CHECKED(cuFuncGetModule, &theirs, original);
    std::vector<u64> addresses = {shadow.starts};
    for (const std::string& name : plan.variables) {
      CUdeviceptr address;
      size_t bytes;
      if (DRIVER(cuModuleGetGlobal)(&address, &bytes, theirs, name.c_str())) {
        throw Skip("the driver does not give the address of its variable `" + demangled(name.c_str()) + "`");
      }
      addresses.push_back(address), variables_.push_back({address, bytes});
      the<Allocations>().add_variable(address, bytes, context);
    }
    CUdeviceptr table;
    CHECKED(cuModuleGetGlobal, &table, nullptr, ours, "workbench_addresses");
    side.upload(table, addresses);
    CHECKED(cuModuleGetFunction, &function, ours, "workbench_exact");
    for (size_t offset, size; !DRIVER(cuFuncGetParamInfo)(original, offsets_.size(), &offset, &size);) {
      offsets_.push_back(offset);
    }
    int most_shared = attribute_of_gpu(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    most_shared -= attribute_of(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    CHECKED(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most_shared);
  }

  // Where each of the launch's arguments is, however the program passes them.
  std::vector<void*> arguments_of(const Launch& launch) const {
    char* packed = launch.packed_arguments();
    if (!packed && !launch.parameters && !offsets_.empty()) throw Skip("it is launched without its arguments");
    std::vector<void*> arguments;
    for (size_t at = 0; at < offsets_.size(); ++at) {
      arguments.push_back(packed ? packed + offsets_[at] : launch.parameters[at]);
    }
    return arguments;
  }

  struct Demand {
    u64 target_bytes;  // of all that the atomics may add to
    bool can_run_twice;
  };

  // Refuses arguments that may overlap where they must not.
  Demand demand_of(const std::vector<void*>& arguments) const {
    std::vector<Region> regions;
    for (const Plan::Pointer& each : plan.pointers) {
      regions.push_back(region_of(fatbin::read<u64>((const char*)arguments.at(each.parameter) + each.offset)));
    }
    regions.insert(regions.end(), variables_.begin(), variables_.end());
    auto may_hold = [&](const Plan::Conflict& each) { return regions[each.first].may_overlap(regions[each.second]); };
    for (const Plan::Conflict& conflict : plan.conflicts) {
      if (may_hold(conflict)) throw Skip(conflict.reason);
    }
    u64 known = 0;
    bool is_all_known = !plan.has_unknown_target;
    for (size_t target : plan.targets) {
      known += regions[target].bytes + ALIGNMENT_SLACK;
      is_all_known &= regions[target].bytes != UNKNOWN_SIZE;
    }
    return {is_all_known ? known : std::max(the<Allocations>().total_bytes(ALIGNMENT_SLACK), LEAST_IF_UNKNOWN),
            plan.can_run_twice && std::none_of(plan.in_place.begin(), plan.in_place.end(), may_hold)};
  }

  void require_to_fit(const Launch& launch) const {
    if (launch.signals_early) throw Skip("its launch has an event or a graph node that does not wait for its sums");
    if (cluster_width(original_) != cluster_width(function)) {
      throw Skip("its clusters are set by cudaFuncSetAttribute. Set them in the launch or with __cluster_dims__");
    }
    if (!plan.may_wait && !launch.is_cooperative) return;
    const u64 threads = launch.threads_of_a_block(), blocks = launch.blocks();
    u64 resident = resident_blocks(function, threads, launch.dynamic_shared_bytes);
    if (resident < blocks && blocks <= resident_blocks(original_, threads, launch.dynamic_shared_bytes)) {
      throw Skip("it may wait for other blocks, and with exact atomics only " + std::to_string(resident) +
                 " are resident at once");
    }
  }

 private:
  // Identities other than addresses. Mappings and the host's memory may be reached at several addresses.
  static constexpr u64 NOWHERE = 0, ANYWHERE = 1, MAPPED = 2;
  static constexpr u64 UNKNOWN_SIZE = 1ull << 56, ALIGNMENT_SLACK = 4096, LEAST_IF_UNKNOWN = 1 << 20;

  // What a pointer can reach: the whole allocation that holds it.
  struct Region {
    u64 identity, bytes;

    bool may_overlap(const Region& other) const {
      if (identity == NOWHERE || other.identity == NOWHERE) return false;
      return identity == other.identity || identity == ANYWHERE || other.identity == ANYWHERE;
    }
  };

  // PTX does not tell a pointer from a size. Linux maps nothing below 64 KiB, so a small number is no pointer.
  static Region region_of(u64 pointer) {
    if (pointer < 1 << 16) return {NOWHERE, 0};
    std::optional<Allocation> home = the<Allocations>().holding(pointer);
    if (!home) return {ANYWHERE, UNKNOWN_SIZE};
    if (home->reservation || home->kind == Memory::pinned) return {MAPPED, UNKNOWN_SIZE};
    return {home->address, home->bytes};
  }

  // 0 without clusters.
  static int cluster_width(CUfunction kernel) {
    int width = 0;
    DRIVER(cuFuncGetAttribute)(&width, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, kernel);
    return width;
  }

  // The compiler may be newer than the driver, which then still knows nearly all of its instructions.
  static CUmodule loaded(std::string ptx) {
    char log[1024] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    for (char& minor = ptx.at(ptx.find('.', ptx.find(".version ") + 1) + 1);; --minor) {
      CUmodule module;
      void* values[] = {log, (void*)sizeof log};
      CUresult failure = DRIVER(cuModuleLoadDataEx)(&module, ptx.c_str(), 2, options, values);
      if (!failure) return module;
      if (failure != CUDA_ERROR_UNSUPPORTED_PTX_VERSION || minor == '0') {
        throw Skip("the driver does not take its rewritten PTX, with CUDA error " + std::to_string(failure) + " (" +
                   std::string(log, strcspn(log, "\n")) + ")");
      }
    }
  }

  CUfunction original_;
  std::vector<size_t> offsets_;
  std::vector<Region> variables_;
};
