// Sends the host a few words that the kernels before this one have left in device memory.
#include "ops/mailbox.cuh"

extern "C" __global__ void post(const u64* words, u32 count, Mailbox* mailbox) {
  for (u32 k = 0; k < count; k++) mailbox->word[k] = words[k];
  mailbox->deliver();
}
