// Preloaded into a native program, this logs the seed that each call site gives to the C library's generators or takes
// from std::random_device. At the sites that WORKBENCH_FIXED_SEEDS lists, as in " 4521 4630 ", the seed follows
// from the number in WORKBENCH_SEED.
#include "clock_readings.h"
#include "sites.h"

#define RANDOM_DEVICE "_ZNSt13random_device9_M_getvalEv"

enum { FRAMES = 8 };

static void log_event(const Site* site, const char* event, const char* name, unsigned long seed) {
  char fields[256];
  const char* format = "\"kind\": \"generator\", \"event\": \"%s\", \"name\": \"%s\", \"seed\": %lu";
  snprintf(fields, sizeof fields, format, event, name, seed);
  log_site(site, fields);
}

static unsigned long seed_to_use(const char* name, void* return_address, unsigned long given, unsigned long first) {
  const char *fixed_sites = getenv("WORKBENCH_FIXED_SEEDS"), *chosen = getenv("WORKBENCH_SEED");
  const unsigned long fixed = first + (chosen ? atol(chosen) : 0);
  void* calls[FRAMES];
  const Site site = site_among(return_address, calls, calls_under_way(calls, FRAMES));
  if (!fixed_sites || !site.count) return given;
  const int is_fixed = is_listed(&site, fixed_sites);
  Record* record = record_of(site.id);
  if (record && !atomic_exchange(&record->state, 1)) {
    log_event(&site, "seeded", name, is_fixed ? fixed : given);
    char text[32];
    snprintf(text, sizeof text, "%lu", given);
    if (is_fixed) log_event(&site, "replaced", text, 0);
  }
  return is_fixed ? fixed : given;
}

// The C library takes a seed of 0 for 1.
#define WATCH_SEEDER(name, type)                                        \
  EXPORTED void name(type seed) {                                       \
    void (*original)(type) = (void (*)(type))dlsym(RTLD_NEXT, #name);   \
    original(seed_to_use(#name, __builtin_return_address(0), seed, 1)); \
  }

WATCH_SEEDER(srand, unsigned)
WATCH_SEEDER(srandom, unsigned)
WATCH_SEEDER(srand48, long)

EXPORTED unsigned from_random_device(void* device) __asm__(RANDOM_DEVICE);

unsigned from_random_device(void* device) {
  static unsigned draws;
  void* library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);  // a plugin's copy is not found by RTLD_NEXT
  unsigned (*original)(void*) = (unsigned (*)(void*))dlsym(library ? library : RTLD_NEXT, RANDOM_DEVICE);
  const unsigned first = __atomic_add_fetch(&draws, 1, __ATOMIC_RELAXED) * 2654435761u;
  return seed_to_use("std::random_device", __builtin_return_address(0), original(device), first);
}
