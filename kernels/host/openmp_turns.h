// Stands in for the calls that GCC compiles OpenMP to. A serial region has one thread.
#pragma once
#include "turns.h"

#include <stdbool.h>

enum { FIRST_TIMES = 8, CACHED_FUNCTIONS = 64 };

typedef void (*Body)(void*);

typedef struct {
  Body body;
  void* data;
  unsigned call;
  atomic_long turns_ended;
} Region;

// One thread's part in a region. All threads have a turn from its start, and another from each barrier.
typedef struct {
  Region* region;
  int number, count;
  unsigned round;
  int chunks;
  bool has_turn;
} Member;

typedef struct {
  const char* name;
  void *caller, *function;
} Lookup;

static _Thread_local Member* member;  // null outside a region that is ordered

// Each of a Python program's libraries may bring an OpenMP runtime of its own, which only that library can see.
static void* original(const char* name, void* caller) {
  static _Thread_local Lookup cache[CACHED_FUNCTIONS];
  const unsigned slot = mixed((uintptr_t)name * 31 + (uintptr_t)caller) % CACHED_FUNCTIONS;
  if (cache[slot].name == name && cache[slot].caller == caller) return cache[slot].function;
  void* function = dlsym(RTLD_NEXT, name);
  Dl_info module;
  if (!function && dladdr(caller, &module)) function = dlsym(dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  if (!function) abort();
  cache[slot] = (Lookup){name, caller, function};
  return function;
}

#define ORIGINAL(name, caller) ((__typeof__(&name))original(#name, caller))
// A body's last call returns straight into this library.
#define CALLER (member ? (void*)member->region->body : __builtin_return_address(0))

// Turns cost time, so a site's calls and a call's barriers get them at first, and then ever more rarely.
static bool is_ordered(unsigned time) { return time < FIRST_TIMES || !(time & (time - 1)); }

// The wait has a limit, since those threads may be waiting for this one, as in an `ordered` loop.
static void wait_for_turns(int turns) {
  const long wanted = (long)member->round * member->count + turns;
  const long limit = now_in_microseconds() + (long)turns * TURN_MICROSECONDS;
  while (atomic_load(&member->region->turns_ended) < wanted && now_in_microseconds() < limit) nap(NAP_MICROSECONDS);
}

static void begin_turn(void) {
  member->has_turn = true;
  member->chunks = 0;
  if (is_ordered(member->round)) wait_for_turns(turn_of(member->number, member->count, member->region->call));
}

static void end_turn(void) {
  if (member->has_turn) atomic_fetch_add(&member->region->turns_ended, 1);
  member->has_turn = false;
}

static void run_in_turn(void* argument) {
  Region* region = argument;
  int (*number)(void) = original("omp_get_thread_num", region->body);
  int (*count)(void) = original("omp_get_num_threads", region->body);
  Member self = {region, number(), count()}, *outer = member;
  member = &self;
  begin_turn();
  region->body(region->data);
  end_turn();
  member = outer;
}

// Changes the arguments with which a region is started.
static void prepare(Region* region, Body* body, void** data, unsigned* threads) {
  void* address = *body;
  Record* record = record_of((uintptr_t)address);
  if (!record) return;
  if (atomic_load(&record->state) == UNSEEN) {
    const Site site = site_among(address, &address, 1);
    atomic_store(&record->state, handling_of(&site, "region"));
  }
  const Handling handling = atomic_load(&record->state);
  region->call = atomic_fetch_add(&record->calls, 1);
  if (handling == SERIAL) *threads = 1;
  if (handling == ORDERED && is_ordered(region->call)) {
    *body = run_in_turn;
    *data = region;
  }
}

#define EXPANDED(...) __VA_ARGS__
#define REGION(name, parameters, arguments)                                          \
  EXPORTED void name(Body body, void* data, unsigned threads, EXPANDED parameters) { \
    Region region = {body, data};                                                    \
    Member* outer = member;                                                          \
    member = NULL;                                                                   \
    prepare(&region, &body, &data, &threads);                                        \
    ORIGINAL(name, region.body)(body, data, threads, EXPANDED arguments);            \
    member = outer;                                                                  \
  }

REGION(GOMP_parallel, (unsigned flags), (flags))
REGION(GOMP_parallel_sections, (unsigned count, unsigned flags), (count, flags))

#define BARRIER(name)         \
  EXPORTED void name(void) {  \
    if (member) end_turn();   \
    ORIGINAL(name, CALLER)(); \
    if (!member) return;      \
    ++member->round;          \
    begin_turn();             \
  }

BARRIER(GOMP_barrier)
BARRIER(GOMP_loop_end)

// Under a dynamic schedule, the first thread would do all the work in every order. So after a few chunks, whose number
// goes with the order, each thread keeps the next one waiting until all have had their turn.
static void take_chunk(void) {
  if (!member || !member->has_turn || !is_ordered(member->round) || ++member->chunks <= chosen_order()) return;
  end_turn();
  wait_for_turns(member->count);
}

#define CHUNKS(name, type)                                     \
  EXPORTED bool name(type* start, type* end) {                 \
    const bool has_chunk = ORIGINAL(name, CALLER)(start, end); \
    if (has_chunk) take_chunk();                               \
    return has_chunk;                                          \
  }

#define SCHEDULE(kind, parameters, arguments)                                               \
  REGION(GOMP_parallel_loop_##kind, (long start, long end, long step, EXPANDED parameters), \
         (start, end, step, EXPANDED arguments))                                            \
  CHUNKS(GOMP_loop_##kind##_next, long)                                                     \
  CHUNKS(GOMP_loop_ull_##kind##_next, unsigned long long)

SCHEDULE(dynamic, (long chunk, unsigned flags), (chunk, flags))
SCHEDULE(guided, (long chunk, unsigned flags), (chunk, flags))
SCHEDULE(nonmonotonic_dynamic, (long chunk, unsigned flags), (chunk, flags))
SCHEDULE(nonmonotonic_guided, (long chunk, unsigned flags), (chunk, flags))
SCHEDULE(runtime, (unsigned flags), (flags))
SCHEDULE(nonmonotonic_runtime, (unsigned flags), (flags))
SCHEDULE(maybe_nonmonotonic_runtime, (unsigned flags), (flags))
