// Takes over calls that a native program makes itself, and none of its libraries'.
#pragma once
#include "imports.h"
#include "sites.h"

#include <errno.h>
#include <sys/auxv.h>

enum { OWN_FRAMES = 10, UNSEEN = 0, LEFT_ALONE };

static void* within_the_program(void) { return (void*)getauxval(AT_PHDR); }

// As the shell or the launcher that starts the user's program is.
static int is_a_system_program(void) {
  char path[sizeof "/usr/bin/"] = {0};
  if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) return 1;
  return strstr(path, "/usr/bin/") == path || strstr(path, "/bin/") == path;
}

// A function that the program defines, or whose address is a stub of its own, is left alone.
static void take_over(const char* name, void* function, void* original) {
  Dl_info program, definer;
  void* frame;
  if (!dladdr(within_the_program(), &program) || !dladdr(dlsym(RTLD_DEFAULT, name), &definer)) return;
  if (definer.dli_fbase == program.dli_fbase || is_a_system_program()) return;
  if (redirect(dlopen(NULL, RTLD_LAZY), name, function, original)) backtrace(&frame, 1);  // the first one allocates
}

// To find a call's site takes microseconds, which is too long for each turn of an inner loop.
static int is_among_the_first(void* return_address, unsigned calls) {
  Record* record = record_of((uintptr_t)return_address);
  return record && record->calls < calls && ++record->calls;
}

// Logs the site of the call that is under way, once. Gives the value of the variable `prefix` + its number, or 0.
static int choice_for_call(const char* fields, const char* prefix) {
  const int callers_errno = errno;
  void* calls[OWN_FRAMES];
  const int count = calls_under_way(calls, OWN_FRAMES);
  unsigned long key = 0;
  for (int index = 0; index < count; ++index) key = key * 1000003 + (uintptr_t)calls[index];
  Record* record = record_of(key | 1ul << 63);
  if (record && record->state == UNSEEN) {
    const Site site = site_among(within_the_program(), calls, count);
    char variable[96];
    snprintf(variable, sizeof variable, "%s%lu", prefix, site.id);
    const char* choice = getenv(variable);
    if (atomic_exchange(&record->state, LEFT_ALONE + (choice ? atoi(choice) : 0)) == UNSEEN) log_site(&site, fields);
  }
  errno = callers_errno;
  return record ? record->state - LEFT_ALONE : 0;
}
