// Preloaded into a native program, this logs the seed that each call site gives to the C library's generators or takes
// from std::random_device. At the sites that WORKBENCH_FIXED_SEEDS lists, as in " 4521 4630 ", the seed is fixed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define RANDOM_DEVICE "_ZNSt13random_device9_M_getvalEv"

enum { MOST_SITES = 256, MOST_FRAMES = 8, FIXED_SEED = 1 };

// Without optimization, all draws from a std::random_device share their innermost call. So a site has its callers too.
typedef struct {
  const char* module;
  unsigned long offsets[MOST_FRAMES];  // as addr2line takes them, and the same in every run
  int count;
  unsigned long id;
} Site;

static Site site_of(void* return_address) {
  Site site = {0};
  Dl_info module, other;
  if (!dladdr(return_address, &module) || !module.dli_fbase) return site;
  const ElfW(Ehdr)* header = module.dli_fbase;
  const uintptr_t base = header->e_type == ET_EXEC ? 0 : (uintptr_t)header;
  void* frames[MOST_FRAMES];
  for (int frame = 0, count = backtrace(frames, MOST_FRAMES); frame < count; ++frame) {
    if (!dladdr(frames[frame], &other) || other.dli_fbase != module.dli_fbase) continue;
    site.offsets[site.count] = (uintptr_t)frames[frame] - 1 - base;
    site.id = site.id * 1000003 + site.offsets[site.count++];
  }
  site.module = module.dli_fname;
  return site;
}

static int is_first_call(const Site* site) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static unsigned long seen[MOST_SITES];
  static int count;
  pthread_mutex_lock(&lock);
  int place = 0;
  while (place < count && seen[place] != site->id) ++place;
  const int is_first = place == count && count < MOST_SITES;
  if (is_first) seen[count++] = site->id;
  pthread_mutex_unlock(&lock);
  return is_first;
}

static void write_entry(FILE* log, const char* event, const char* name, const Site* site, unsigned long seed) {
  fprintf(log, "{\"kind\": \"generator\", \"event\": \"%s\", \"name\": \"%s\", \"seed\": %lu, ", event, name, seed);
  fprintf(log, "\"line\": %lu, \"frames\": [", site->id);
  for (int frame = 0; frame < site->count; ++frame) fprintf(log, frame ? ", %lu" : "%lu", site->offsets[frame]);
  fputs("], \"file\": \"", log);
  for (const unsigned char* letter = (const unsigned char*)site->module; *letter; ++letter) {
    fprintf(log, *letter < ' ' || strchr("\"\\", *letter) ? "\\u%04x" : "%c", *letter);
  }
  fputs("\"}\n", log);
}

static unsigned long seed_to_use(const char* name, void* return_address, unsigned long given, unsigned long fixed) {
  const char *folder = getenv("WORKBENCH_INJECTION_FOLDER"), *fixed_sites = getenv("WORKBENCH_FIXED_SEEDS");
  const Site site = site_of(return_address);
  if (!folder || !fixed_sites || !site.count) return given;
  char text[4096];
  snprintf(text, sizeof text, " %lu ", site.id);
  const int is_fixed = strstr(fixed_sites, text) != NULL;
  snprintf(text, sizeof text, "%s/%d.operations", folder, getpid());
  FILE* log = is_first_call(&site) ? fopen(text, "a") : NULL;
  if (log) {
    write_entry(log, "seeded", name, &site, is_fixed ? fixed : given);
    snprintf(text, sizeof text, "%lu", given);
    if (is_fixed) write_entry(log, "replaced", text, &site, 0);
    fclose(log);
  }
  return is_fixed ? fixed : given;
}

#define WATCH_SEEDER(name, type)                                                 \
  EXPORTED void name(type seed) {                                                \
    void (*original)(type) = (void (*)(type))dlsym(RTLD_NEXT, #name);            \
    original(seed_to_use(#name, __builtin_return_address(0), seed, FIXED_SEED)); \
  }

WATCH_SEEDER(srand, unsigned)
WATCH_SEEDER(srandom, unsigned)
WATCH_SEEDER(srand48, long)

EXPORTED unsigned from_random_device(void* device) __asm__(RANDOM_DEVICE);

unsigned from_random_device(void* device) {
  static unsigned draws;
  void* library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);  // a plugin's copy is not found by RTLD_NEXT
  unsigned (*original)(void*) = (unsigned (*)(void*))dlsym(library ? library : RTLD_NEXT, RANDOM_DEVICE);
  const unsigned fixed = __atomic_add_fetch(&draws, 1, __ATOMIC_RELAXED) * 2654435761u;
  return seed_to_use("std::random_device", __builtin_return_address(0), original(device), fixed);
}
