// Shared by the injected library and its kernels.
#pragma once

typedef unsigned long long u64;

// A stretch of the program's memory, and the place of its saved copy.
struct Chunk {
  u64 address, saved, bytes, salt;
};

struct Range {
  u64 begin, end;
};

// Pointers differ from one process to the next, so digests that are compared between two leave them out.
#ifdef __CUDACC__
__device__
#endif
    inline u64 unless_a_pointer(u64 word, Range pointers) {
  return pointers.begin <= word && word < pointers.end ? 0 : word;
}
