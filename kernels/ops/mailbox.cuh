// Host memory in which a kernel leaves a few words for a waiting thread. The host side is workbench.ops.mailbox.py.
#pragma once
#include "common.cuh"

struct Mailbox {
  volatile u64 delivered;
  u64 word[7];

  // Call it once, from the thread that wrote the words.
  __device__ __forceinline__ void deliver() {
    __threadfence_system();
    delivered = 1;
  }
};
