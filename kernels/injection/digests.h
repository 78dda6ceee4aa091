// Logs digests of what a launch is given and of the memory that it leaves, so that two runs can be compared.
#pragma once

#include <atomic>
#include <numeric>

#include "check.h"

inline u64 digest_on_host(const std::string& bytes, u64 digest) {
  for (size_t at = 0; at < bytes.size(); at += 8) {
    u64 word = unless_a_pointer(word_at(bytes, at), pointer_range());
    digest = (digest ^ digest >> 29 ^ word) * 0x9E3779B97F4A7C15ull + 1;
  }
  return digest;
}

// What the host has done since the last launch.
struct HostWrites {
  std::atomic<bool> any{true};
  std::atomic<u64> to_variables{0};  // a digest of all copies to `__constant__` and `__device__` variables
  u64 memory_digest = 0;             // after that launch
};

class Digests : public Check {
 public:
  Digests(Launch& launch, Gpu& gpu) : launch_(launch), gpu_(gpu) {
    HostWrites& host = the<HostWrites>();
    std::vector<std::string> arguments = launch.arguments();
    std::vector<Allocation> allocations;
    for (auto& [address, each] : the<Allocations>().seen_from(launch.context, gpu.device)) {
      if ((each.unsaved || each.kind == Memory::pinned) && !points_into(arguments, address, each.bytes)) continue;
      if (each.unsaved) {
        has_unseen_input_ = true;
        continue;
      }
      allocations.push_back(each);
      shares_memory_ |= each.is_shared_with_host();
    }
    chunks_ = chunks_of(allocations);
    before_ = host.any.exchange(true) || shares_memory_ ? of_memory() : host.memory_digest;
    arguments_ = host.to_variables;
    for (const std::string& argument : arguments) arguments_ = digest_on_host(argument, arguments_);
  }

  void finish(Clock::duration) override {
    HostWrites& host = the<HostWrites>();
    host.memory_digest = of_memory(), host.any = shares_memory_;
    Record record("digests");
    record.with("launch", launch_.number).with("arguments", arguments_).with("before", before_);
    record.with("after", host.memory_digest).with("unseen", has_unseen_input_).write();
  }

 private:
  u64 of_memory() {
    std::vector<u64> digests = gpu_.digests(chunks_);
    return std::accumulate(digests.begin(), digests.end(), 0ull);
  }

  Launch& launch_;
  Gpu& gpu_;
  std::vector<Chunk> chunks_;
  u64 before_, arguments_;
  bool shares_memory_ = false, has_unseen_input_ = false;
};
