// Whose turn it is, and at which sites threads take turns at all.
#pragma once
#include "sites.h"

#include <time.h>

enum { TURN_MICROSECONDS = 3000, NAP_MICROSECONDS = 50 };

typedef enum { UNSEEN, ORDERED, UNTOUCHED, SERIAL } Handling;

// 0 is forward, 1 is backward, and 2 to 5 interleave. -1 leaves the order to the scheduler.
static int chosen_order(void) {
  const char* text = getenv("WORKBENCH_THREAD_ORDER");
  return text ? atoi(text) : 0;
}

static const char* chosen_sites(void) { return getenv("WORKBENCH_THREAD_SITES"); }

// Each odd order is the one before it, backward. The first two addends of a sum commute, so among four threads each of
// the six orders begins with another pair. Shuffles would leave some pairs out.
static int turn_of(int thread, int count, unsigned call) {
  static const int ranks[3][4] = {{0, 0, 0, 0}, {0, 2, 1, 3}, {0, 2, 3, 1}};
  const int order = chosen_order(), *rank = ranks[order / 2 % 3];
  int earlier = 0;
  for (int other = 0; other < count; ++other) {
    const int lead = rank[(thread + call) % 4] - rank[(other + call) % 4];
    earlier += lead ? lead > 0 : other < thread;
  }
  return order % 2 ? count - 1 - earlier : earlier;
}

static void log_event(const Site* site, const char* event) {
  char fields[64];
  snprintf(fields, sizeof fields, "\"kind\": \"threads\", \"event\": \"%s\"", event);
  log_site(site, fields);
}

// For a site's first call, which it logs as the `event`.
static Handling handling_of(const Site* site, const char* event) {
  if (chosen_sites()) {
    log_event(site, event);
    if (!is_listed(site, chosen_sites())) return SERIAL;
  }
  return chosen_order() < 0 ? UNTOUCHED : ORDERED;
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
