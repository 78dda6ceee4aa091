// The process's own memory, which kernels can reach on Grace, and elsewhere with HMM.
#pragma once

#include <sys/auxv.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>
#include <string_view>

#include "support.h"

// Where pointers that differ from run to run lie, given an address in the stack and one in a shared library.
//
// Linux puts the stack at the top of 39 to 48 bits, the program at two thirds of that, and mappings, which include
// the GPU's memory, between them; or far lower, if the stack has no limit. The answer must not follow the random
// part of an address, or a number that happens to lie there would count in one run and not in the next.
inline Range pointer_range(u64 stack, u64 library) {
  u64 top = 2ull << (63 - __builtin_clzll(stack)), step = top / 128, program = top / 3 * 2 / step * step;
  return {library >= program ? program : 2 * step, top};
}

inline Range pointer_range() {
  static const Range range = pointer_range(getauxval(AT_RANDOM), (u64)&setting);
  return range;
}

struct HostMapping {
  u64 begin, end;
  bool is_shared;
};

// The writable ones, as they are now.
struct HostMappings {
  std::vector<HostMapping> all;

  HostMappings() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; getline(maps, line);) {
      u64 begin, end;
      char access[5];
      if (sscanf(line.c_str(), "%llx-%llx %4s", &begin, &end, access) != 3 || access[1] != 'w') continue;
      if (line.find(" /dev/nvidia") == std::string::npos) all.push_back({begin, end, access[3] == 's'});
    }
  }

  std::optional<HostMapping> holding(u64 pointer) const {
    auto found = std::partition_point(all.begin(), all.end(), [&](auto& each) { return each.end <= pointer; });
    if (found == all.end() || pointer < found->begin) return {};
    return *found;
  }
};

// Tells whether a launch wrote where some pointers into the host's memory lead.
//
// That a struct holds one proves nothing: so does the padding of many, and every Kokkos view.
class HostWatch {
  static constexpr u64 WINDOW_BYTES = 64 << 10;

 public:
  ~HostWatch() {
    if (memory_ >= 0) close(memory_);
  }

  void add(u64 pointer, const HostMapping& home) {
    if (memory_ < 0) memory_ = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);  // another thread may unmap it meanwhile
    if (memory_ < 0) throw Skip("it may be given ordinary host memory, which is not saved");
    ends_[pointer] = end_of_block(pointer, home).value_or(std::min(pointer + WINDOW_BYTES, home.end));
  }

  void start() { before_ = digest(); }
  bool has_changed() { return digest() != before_; }

 private:
  // If it is the start of a block from glibc's malloc, whose size and three flags lie just before it.
  std::optional<u64> end_of_block(u64 pointer, const HostMapping& home) {
    u64 start = pointer & ~1ull, header = 0;  // the lowest bit may be a flag
    if (start % 16 || pread(memory_, &header, 8, start - 8) != 8) return {};
    u64 size = header & ~7ull, usable = size - (header & 2 ? 16 : 8);
    if (size < 32 || size % 16 || usable > home.end - start) return {};
    return start + usable;
  }

  u64 digest() {
    u64 found = 0, done = 0;
    char piece[1 << 13];
    for (auto [begin, end] : ends_) {
      for (done = std::max(done, begin); done < end;) {
        ssize_t count = pread(memory_, piece, std::min<u64>(sizeof piece, end - done), done);
        if (count <= 0) break;
        found = found * 0x9E3779B97F4A7C15ull + std::hash<std::string_view>()({piece, size_t(count)});
        done += count;
      }
    }
    return found;
  }

  int memory_ = -1;
  std::map<u64, u64> ends_;
  u64 before_ = 0;
};
