// Stands in for pthread_create. At a serial site, each thread runs to its end before the call returns.
#pragma once
#include "turns.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>

enum { GROUP = 8, DELAYED_THREADS = 64, NAPS_OF_A_SLEEPER = 200, NOT_YET_OPEN = -2 };

typedef struct {
  void* (*body)(void*);
  void* data;
  long delay_microseconds;
  atomic_int* status_file;  // where the thread leaves the descriptor through which it is watched, or null
} Start;

static void* run_thread(void* argument) {
  Start start = *(Start*)argument;
  free(argument);
  if (start.status_file) atomic_store(start.status_file, open("/proc/thread-self/stat", O_RDONLY | O_CLOEXEC));
  if (start.delay_microseconds) nap(start.delay_microseconds);
  return start.body(start.data);
}

// False if it waits for something instead, as a pool's thread does: asleep, or spinning for longer than a run takes.
static bool wait_for_its_end(int status_file) {
  const char* seconds = getenv("WORKBENCH_THREAD_SECONDS");
  const long limit = now_in_microseconds() + (seconds ? atol(seconds) : 1) * 1000000;
  for (int asleep = 0; asleep < NAPS_OF_A_SLEEPER; nap(NAP_MICROSECONDS)) {
    char status[128] = "";
    if (pread(status_file, status, sizeof status - 1, 0) < 0) return errno == ESRCH;
    if (now_in_microseconds() > limit) break;
    const char* name_end = strrchr(status, ')');
    asleep = name_end && name_end[2] == 'S' ? asleep + 1 : 0;
  }
  return false;
}

static bool is_in(void* address, const char* library) {
  Dl_info module;
  return dladdr(address, &module) && strstr(module.dli_fname, library);
}

// The caller of std::thread, and not the C++ runtime.
static Site starting_site(void* return_address) {
  void* calls[MOST_FRAMES];
  const int count = calls_under_way(calls, MOST_FRAMES);
  int first = 0;
  while (first < count && calls[first] != (char*)return_address - 1) ++first;
  while (first < count && (is_in(calls[first], "/libstdc++.") || is_in(calls[first], "/libc++."))) ++first;
  return site_among(first < count ? calls[first] : return_address, calls, count);
}

// Threads are ordered in groups, by their number in the process: a compiler can make two sites of one line.
EXPORTED int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*), void* data) {
  static atomic_uint started;
  __typeof__(&pthread_create) create = dlsym(RTLD_NEXT, "pthread_create");
  if (is_in(__builtin_return_address(0), "/libgomp")) return create(thread, attributes, body, data);
  const Site site = chosen_sites() ? starting_site(__builtin_return_address(0)) : (Site){.id = 1};
  Record* record = record_of(site.id);
  if (!record) return create(thread, attributes, body, data);
  if (atomic_load(&record->state) == UNSEEN) atomic_store(&record->state, handling_of(&site, "start"));
  const Handling handling = atomic_load(&record->state);
  if (handling == UNTOUCHED || (handling == ORDERED && atomic_fetch_add(&record->calls, 1) >= DELAYED_THREADS)) {
    return create(thread, attributes, body, data);
  }

  Start* start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  atomic_int status_file = NOT_YET_OPEN;
  *start = (Start){body, data, 0, handling == SERIAL ? &status_file : NULL};
  if (handling == ORDERED) {
    const unsigned number = atomic_fetch_add(&started, 1);
    start->delay_microseconds = (long)turn_of(number % GROUP, GROUP, number / GROUP) * TURN_MICROSECONDS;
  }
  const int error = create(thread, attributes, run_thread, start);
  if (error) free(start);
  if (error || handling != SERIAL) return error;

  while (atomic_load(&status_file) == NOT_YET_OPEN) nap(NAP_MICROSECONDS);
  if (!wait_for_its_end(status_file)) {
    log_event(&site, "waits");
    atomic_store(&record->state, UNTOUCHED);
  }
  close(status_file);
  return 0;
}
