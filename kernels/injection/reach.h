// What a launch can reach: through its arguments, its module's variables, and pointers in what those lead to.
#pragma once

#include <set>
#include <utility>

#include "gpu.h"
#include "launch.h"
#include "modules.h"

// Making one throws if a replay could change memory that is not saved.
class Reach {
 public:
  std::vector<std::string> arguments, constants;
  std::vector<Allocation> to_save;
  HostWatch on_host;
  bool prints = false;

  Reach(Launch& launch, Gpu& gpu, bool is_from_pytorch)
      : arguments(launch.arguments()), launch_(launch), gpu_(gpu),
        memory_(the<Allocations>().seen_from(launch.context, gpu.device)) {
    // PyTorch gives its kernels only tensors, but leaves old pointers of every kind in unused parts of their arguments.
    if (!is_from_pytorch) add_other_variables();
    add_module();
    for (auto& [_, each] : memory_) {
      if (!each.unsaved) to_save.push_back(each);
    }
    bool reaches_the_host = gpu.attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
    watches_the_host_ = reaches_the_host && !is_from_pytorch;
    if (to_save.size() < memory_.size() || watches_the_host_) follow_pointers();
    require_known_arguments(reaches_the_host);
  }

 private:
  void add_other_variables() {
    for (auto& [address, variable] : the<Allocations>().variables()) {
      if (memory_.overlapping(address, variable.bytes).empty()) memory_.put(variable);
    }
  }

  void add_module() {
    CUmodule module;
    CHECKED(cuFuncGetModule, &module, launch_.function());
    std::string trouble = "its module's variables are not known";
    bool has_all_of_one = false;
    std::set<std::string> constant_names;
    CUdeviceptr address;
    size_t bytes;
    for (const ModuleContents& contents : the<Modules>().with_kernel(launch_.symbol)) {
      if (contents.allocates) throw Skip("its module calls malloc or free, whose heap cannot be saved");
      prints |= contents.prints;
      constant_names.insert(contents.constants.begin(), contents.constants.end());
      bool has_all = true;
      for (auto& [name, size] : contents.variables) {
        if (!DRIVER(cuModuleGetGlobal)(&address, &bytes, module, name.c_str()))
          add_variable(address, bytes);
        else if (size > 1)
          has_all = false, trouble = "the variable " + demangled(name.c_str()) + " cannot be saved";
      }
      has_all_of_one |= has_all;
    }
    if (!has_all_of_one) throw Skip(trouble);
    for (const std::string& name : constant_names) {  // Kokkos passes its larger functors in one
      if (DRIVER(cuModuleGetGlobal)(&address, &bytes, module, name.c_str())) continue;
      CHECKED(cuMemcpyDtoH, constants.emplace_back(bytes, 0).data(), address, bytes);
      if (!the<Allocations>().has(address)) memory_.forget(address, bytes);
    }
  }

  void add_variable(u64 address, u64 bytes) {
    if (!the<Allocations>().has(address)) memory_.put({address, bytes});
    if (bytes > 1) the<Allocations>().add_variable(address, bytes, launch_.context);
    if (bytes >= 8) own_variables_.push_back(address);
  }

  void follow_pointers() {
    std::vector<Range> ranges, host_ranges;
    for (auto& [address, each] : memory_) ranges.push_back({address, each.end()});
    for (const HostMapping& each : watches_the_host_ ? host().all : std::vector<HostMapping>()) {
      if (each.begin >> 32) host_ranges.push_back({each.begin, each.end});  // below that, any index would look like one
    }
    for (u64 address : own_variables_) follow(address);
    for (auto* given : {&arguments, &constants}) {
      for (const std::string& bytes : *given) {
        for (size_t at = 0; at + 8 <= bytes.size(); ++at) {  // a struct may be packed
          if (!follow(word_at(bytes, at)) && at % 8 == 0) watch(word_at(bytes, at));
        }
      }
    }
    while (!unread_.empty()) {
      std::vector<Chunk> chunks = chunks_of(std::exchange(unread_, {}));
      for (u64 pointer : gpu_.pointers_in(chunks, ranges)) follow(pointer);
      if (host_ranges.empty()) continue;
      for (u64 pointer : gpu_.pointers_in(chunks, host_ranges)) {
        if (!memory_.holding(pointer)) watch(pointer);
      }
    }
  }

  // Returns whether it leads into memory that we know. An array may span all the mappings of a reservation.
  bool follow(u64 pointer) {
    const Allocation* target = memory_.holding(pointer);
    if (!target || reached_.count(target->address)) return target;
    reach(*target);
    if (!target->reservation) return true;
    for (auto& [address, each] : memory_) {
      if (each.reservation == target->reservation && !reached_.count(address)) reach(each);
    }
    return true;
  }

  void reach(const Allocation& target) {
    if (target.unsaved) throw Skip(std::string("it can reach ") + target.unsaved + ", which is not saved");
    reached_.insert(target.address), unread_.push_back(target);
  }

  void watch(u64 pointer) {
    std::optional<HostMapping> home = watches_the_host_ ? host().holding(pointer) : std::nullopt;
    if (!home) return;
    // On this thread's stack, what lies below the list of arguments belongs to the driver or to us.
    auto is_here = [&](u64 address) { return home->begin <= address && address < home->end; };
    u64 our_frame = (u64)__builtin_frame_address(0), list = (u64)launch_.parameters;
    if (is_here(our_frame) && pointer < (is_here(list) ? list : our_frame) && pointer + STACK_BYTES > our_frame) return;
    on_host.add(pointer, *home);
  }

  // Memory that came by a way that we do not follow.
  void require_known_arguments(bool reaches_the_host) {
    for (const std::string& argument : arguments) {
      u64 pointer = argument.size() == 8 ? word_at(argument, 0) : 0;
      if (pointer >> 32 == 0 || pointer >> 56 || memory_.holding(pointer) || memory_.holding(pointer - 1)) continue;
      CUdeviceptr start;
      size_t bytes;
      if (!DRIVER(cuMemGetAddressRange)(&start, &bytes, pointer)) {
        throw Skip("it is given memory of another GPU, process or module, which is not saved");
      }
      if (reaches_the_host && host().holding(pointer))
        throw Skip("it is given ordinary host memory, which is not saved");
    }
  }

  const HostMappings& host() { return host_ ? *host_ : host_.emplace(); }

  static constexpr u64 STACK_BYTES = 1 << 20;

  Launch& launch_;
  Gpu& gpu_;
  AddressMap memory_;
  std::optional<HostMappings> host_;
  std::vector<u64> own_variables_;
  std::set<u64> reached_;
  std::vector<Allocation> unread_;
  bool watches_the_host_ = false;
};
