// Stretches of memory, by address.
#pragma once

#include <map>
#include <memory>

#include "support.h"

enum class Memory { device, managed, pinned };

// What `cuMemCreate` makes. It may be mapped more than once, and keeps its contents meanwhile.
struct Physical {
  int device;
  bool is_fresh = true;  // nothing can have written to it yet
  bool is_exported = false;
};

struct Allocation {
  u64 address, bytes;
  Memory kind = Memory::device;
  CUcontext context = nullptr;  // null if it outlives contexts
  int device = -1;
  // What it is, if a replay must leave it alone: others may write to it, or we cannot tell when it is there.
  const char* unsaved = nullptr;
  u64 number = 0;
  u64 reservation = 0;  // for a mapping, the start of the addresses that the program reserved with it
  std::shared_ptr<Physical> physical;

  u64 end() const { return address + bytes; }
  bool holds(u64 pointer) const { return pointer - address < bytes; }
  bool is_shared_with_host() const { return kind != Memory::device; }
};

// Its entries never overlap.
class AddressMap : public std::map<u64, Allocation> {
 public:
  Allocation* holding(u64 pointer) {
    auto next = upper_bound(pointer);
    return next != begin() && std::prev(next)->second.holds(pointer) ? &std::prev(next)->second : nullptr;
  }

  std::vector<Allocation*> overlapping(u64 address, u64 bytes) {
    std::vector<Allocation*> found;
    Allocation* first = holding(address);
    for (auto each = lower_bound(first ? first->address : address); each != end() && each->first < address + bytes;)
      found.push_back(&each++->second);
    return found;
  }

  void put(const Allocation& allocation) {
    forget(allocation.address, allocation.bytes);
    if (allocation.bytes) emplace(allocation.address, allocation);
  }

  // The rest of an entry that lies partly there is kept.
  void forget(u64 address, u64 bytes) {
    for (Allocation* hit : overlapping(address, bytes)) {
      Allocation old = *hit, below = old, above = old;
      erase(old.address);
      below.bytes = address - old.address;
      above.address = address + bytes, above.bytes = old.end() - above.address;
      if (old.address < address) emplace(below.address, below);
      if (old.end() > above.address) emplace(above.address, above);
    }
  }

  void forget(CUcontext context) {
    for (auto each = begin(); each != end();) each = each->second.context == context ? erase(each) : ++each;
  }
};
