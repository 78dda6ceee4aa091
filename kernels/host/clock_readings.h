// Logs where a native program reads the clock, since a C++ engine takes its seed without any call that could be seen.
// The sites that are chosen by WORKBENCH_FIXED_CLOCK_4521 and the like get a clock that moves only when it is read.
// There are two such clocks, so that a timer on the second leaves a seed from the first as it is.
#pragma once
#include "own_calls.h"

#include <sys/time.h>
#include <time.h>

enum { MOST_LOGGED_READINGS = 256 };
static const long BILLION = 1000000000, TICK = 1001001001;  // so that a reading changes in every unit

static struct {
  long first_tick, until;
} fixed_clock;

static long real_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec;
}

// Gives nanoseconds, or 0 for the real clock. In the end all get that, or a wait for a real time would never be over.
static long fixed_reading(void* return_address) {
  static __thread long ticks[2] __attribute__((tls_model("initial-exec")));
  if (!fixed_clock.first_tick && !is_among_the_first(return_address, MOST_LOGGED_READINGS)) return 0;
  if (fixed_clock.first_tick && real_seconds() > fixed_clock.until) return 0;
  const int choice = choice_for_call("\"kind\": \"clock\"", "WORKBENCH_FIXED_CLOCK_");
  return choice ? (fixed_clock.first_tick + ticks[choice > 1]++) * TICK : 0;
}

static time_t (*real_time)(time_t*);
static time_t on_time(time_t* copy) {
  const long fixed = fixed_reading(__builtin_return_address(0));
  if (fixed && copy) *copy = fixed / BILLION;
  return fixed ? fixed / BILLION : real_time(copy);
}

static int (*real_gettimeofday)(struct timeval*, void*);
static int on_gettimeofday(struct timeval* now, void* zone) {
  const long fixed = fixed_reading(__builtin_return_address(0));
  const int error = real_gettimeofday(now, zone);
  if (fixed && now && !error) *now = (struct timeval){fixed / BILLION, fixed % BILLION / 1000};
  return error;
}

static int (*real_clock_gettime)(clockid_t, struct timespec*);
static int on_clock_gettime(clockid_t clock, struct timespec* now) {
  const long fixed = fixed_reading(__builtin_return_address(0));
  const int error = real_clock_gettime(clock, now);
  if (fixed && !error) *now = (struct timespec){fixed / BILLION, fixed % BILLION};
  return error;
}

// Those that return a number of `unit` nanoseconds.
#define WATCH_CLOCK(name, unit)                                    \
  static long (*real_##name)(void);                                \
  static long on_##name(void) {                                    \
    const long fixed = fixed_reading(__builtin_return_address(0)); \
    return fixed ? fixed / unit : real_##name();                   \
  }

WATCH_CLOCK(clock, 1000)
WATCH_CLOCK(system_clock, 1)
WATCH_CLOCK(steady_clock, 1)

// WORKBENCH_CLOCK holds the first tick, and for how many seconds the clock stays fixed.
__attribute__((constructor)) static void watch_the_clock(void) {
  const char* setting = getenv("WORKBENCH_CLOCK");
  if (setting && sscanf(setting, "%ld %ld", &fixed_clock.first_tick, &fixed_clock.until) == 2) {
    fixed_clock.until += real_seconds();
  }
  take_over("time", on_time, &real_time);
  take_over("gettimeofday", on_gettimeofday, &real_gettimeofday);
  take_over("clock_gettime", on_clock_gettime, &real_clock_gettime);
  take_over("clock", on_clock, &real_clock);
  take_over("_ZNSt6chrono3_V212system_clock3nowEv", on_system_clock, &real_system_clock);
  take_over("_ZNSt6chrono3_V212steady_clock3nowEv", on_steady_clock, &real_steady_clock);
}
