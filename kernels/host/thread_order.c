// Preloaded into a program, it makes threads take turns in an order that WORKBENCH_THREAD_ORDER chooses.
// Every such order is one that the system's scheduler might give, so a sound program keeps its result.
// Left alone, a busy machine can run them in the same order every time, and hide a race or a varying sum.
//
// If WORKBENCH_THREAD_SITES is set, it also logs each parallel region and each call that starts threads. Only the sites
// that this lists then take turns, and all others run serially.
#include "openmp_turns.h"
#include "started_threads.h"
