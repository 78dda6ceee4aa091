// The kernels that follow an exact copy: `fold`, `clear`, and then one thread of `settle`.
#include "exact_atomics/fold.cu"
#include "injection/exact/trouble.h"

// Leaves the shadow ready for the next launch. Each copy adds one to `starts`, which proves that it ran, and alone.
extern "C" __global__ void settle(u64* memory, u32 tiles, u32* starts, u32 kernel, volatile Trouble* on_host) {
  const Shadow shadow{memory, tiles};
  const u32 started = atomicExch(starts, 0), failures = shadow.tally()->failures;
  shadow.reset_tally();
  __threadfence();  // the next copy may be a dependent launch, which does not wait for our writes
  if ((started == 1 && !failures) || on_host->kind != Trouble::none) return;
  on_host->kernel = kernel;
  __threadfence_system();
  on_host->kind = started == 0               ? Trouble::copy_did_not_run
                  : started > 1              ? Trouble::copies_overlapped
                  : (failures & OUT_OF_ROOM) ? Trouble::out_of_room
                                             : Trouble::not_in_global_memory;
}
