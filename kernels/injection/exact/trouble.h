// What the GPU tells the host about the first launch whose sums were lost.
#pragma once

struct Trouble {
  enum Kind : unsigned { none, copy_did_not_run, copies_overlapped, out_of_room, not_in_global_memory } kind;
  unsigned kernel;
};
