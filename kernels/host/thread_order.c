// Preloaded into a program, it makes threads take turns in an order that WORKBENCH_THREAD_ORDER chooses.
// Every such order is one that the system's scheduler might give, so a sound program keeps its result.
// Left alone, a busy machine can run them in the same order every time, and hide a race or a varying sum.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))

enum { TURN_MICROSECONDS = 3000, NAP_MICROSECONDS = 50, FIRST_REGIONS = 8, SITES = 128, DELAYED_THREADS = 64 };

typedef void (*Body)(void*);

typedef struct {
  void (*parallel)(Body, void*, unsigned, unsigned);
  int (*thread_number)(void);
  int (*thread_count)(void);
} Runtime;

typedef struct {
  Body body;
  void* data;
  Runtime runtime;
  unsigned call;
  atomic_int finished;
} Region;

typedef struct {
  void* (*body)(void*);
  void* data;
  long delay_microseconds;
} Start;

static unsigned chosen_order(void) {
  const char* text = getenv("WORKBENCH_THREAD_ORDER");
  return text ? (unsigned)atoi(text) : 0;
}

static uint32_t mixed(uint32_t value) {
  value = (value ^ (value >> 16)) * 0x45d9f3bu;
  value = (value ^ (value >> 16)) * 0x45d9f3bu;
  return value ^ (value >> 16);
}

// Order 0 is forward, 1 is backward, and any other is a shuffle.
static int turn_of(int thread, int count, unsigned call) {
  unsigned order = chosen_order();
  if (order < 2) return order ? count - 1 - thread : thread;
  uint32_t seed = mixed(order * 65537u + call);
  int earlier = 0;
  for (int other = 0; other < count; ++other) earlier += mixed(seed + other) < mixed(seed + thread);
  return earlier;
}

static void nap(long microseconds) {
  struct timespec time = {0, microseconds * 1000};
  nanosleep(&time, NULL);
}

static long now_in_microseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

// The wait has a limit, since the threads before this one may be waiting for it at a barrier.
static void run_in_turn(void* argument) {
  Region* region = argument;
  int turn = turn_of(region->runtime.thread_number(), region->runtime.thread_count(), region->call);
  long limit = now_in_microseconds() + (long)turn * TURN_MICROSECONDS;
  while (atomic_load(&region->finished) < turn && now_in_microseconds() < limit) nap(NAP_MICROSECONDS);
  region->body(region->data);
  atomic_fetch_add(&region->finished, 1);
}

// Each of a Python program's libraries may bring an OpenMP runtime of its own, which only that library can see.
static Runtime runtime_of(Body body) {
  void* scope = RTLD_NEXT;
  Dl_info caller;
  if (!dlsym(scope, "GOMP_parallel") && dladdr((void*)body, &caller)) {
    scope = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  Runtime runtime = {
      dlsym(scope, "GOMP_parallel"), dlsym(scope, "omp_get_thread_num"), dlsym(scope, "omp_get_num_threads")};
  if (!runtime.parallel) abort();
  return runtime;
}

// What GCC compiles `#pragma omp parallel` to. Each place is ordered in its first calls, and then ever more rarely.
EXPORTED void GOMP_parallel(Body body, void* data, unsigned threads, unsigned flags) {
  static _Thread_local struct {
    Body body;
    Runtime runtime;
    unsigned calls;
  } sites[SITES];
  unsigned site = mixed((uint32_t)(uintptr_t)body) % SITES;
  if (sites[site].body != body) {
    sites[site].body = body;
    sites[site].runtime = runtime_of(body);
  }
  unsigned call = sites[site].calls++;
  Region region = {body, data, sites[site].runtime, call, 0};
  if (call < FIRST_REGIONS || !(call & (call - 1))) {
    region.runtime.parallel(run_in_turn, &region, threads, flags);
  } else {
    region.runtime.parallel(body, data, threads, flags);
  }
}

static void* start_late(void* argument) {
  Start start = *(Start*)argument;
  free(argument);
  nap(start.delay_microseconds);
  return start.body(start.data);
}

// Threads that the program starts itself are ordered in groups of eight.
EXPORTED int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*), void* data) {
  static atomic_uint started;
  int (*create)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*) = dlsym(RTLD_NEXT, "pthread_create");
  unsigned number = atomic_fetch_add(&started, 1);
  if (number >= DELAYED_THREADS) return create(thread, attributes, body, data);
  Start* start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  *start = (Start){body, data, (long)turn_of(number % 8, 8, number / 8) * TURN_MICROSECONDS};
  int error = create(thread, attributes, start_late, start);
  if (error) free(start);
  return error;
}
