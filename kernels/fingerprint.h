// What fingerprint.cu is given and what it writes, for the host too.
#pragma once

#ifndef MOST_ARRAYS  // a power of two; room for fewer makes a launch quicker
#define MOST_ARRAYS 128
#endif

constexpr int BLOCK = 256;
constexpr int BUCKETS = 32;
constexpr int MOST_AXES = 8;
constexpr int MOST_STRIDED = 4;  // only the first arrays of a launch may have axes

// Integers have only a digest, so they are known by their width.
enum Type : unsigned short {
  BYTES_1, BYTES_2, BYTES_4, BYTES_8, FLOAT16, BFLOAT16, FLOAT32, FLOAT64, FLOAT8_E4M3FN, FLOAT8_E5M2
};

struct Array {
  unsigned long long address, size;
  Type type;
  unsigned short axes;  // none if it is contiguous
  unsigned blocks_end;  // its blocks follow those of the array before it
};

struct Axis {
  unsigned long long size;
  long long stride;  // in elements
};

struct Fingerprint {
  unsigned long long digest, non_finite;
  double squares;
  unsigned long long arrivals;  // in the host's memory, 1 once the rest is there
  double sketch[BUCKETS];
};

struct Launch {
  Fingerprint* partial;   // on the device; zero before and after
  Fingerprint* finished;  // in pinned host memory, so that the host never has to ask the GPU
  unsigned long long count;
  Axis axes[MOST_STRIDED][MOST_AXES];
  Array arrays[MOST_ARRAYS];
};
