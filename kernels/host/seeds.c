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

// The address of a call as addr2line takes it, which is the same in every run.
static uintptr_t offset_of(void* return_address, Dl_info* module) {
  if (!dladdr(return_address, module) || !module->dli_fbase) return 0;
  const ElfW(Ehdr)* header = module->dli_fbase;
  return (uintptr_t)return_address - 1 - (header->e_type == ET_EXEC ? 0 : (uintptr_t)header);
}

static int is_first_call(void* site) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static void* seen[MOST_SITES];
  static int count;
  pthread_mutex_lock(&lock);
  int place = 0;
  while (place < count && seen[place] != site) ++place;
  const int is_first = place == count && count < MOST_SITES;
  if (is_first) seen[count++] = site;
  pthread_mutex_unlock(&lock);
  return is_first;
}

static void write_entry(FILE* log, const char* event, const char* name, void* site, unsigned long seed) {
  Dl_info module, other;
  const uintptr_t offset = offset_of(site, &module);
  fprintf(log, "{\"kind\": \"generator\", \"event\": \"%s\", \"name\": \"%s\", \"seed\": %lu, ", event, name, seed);
  fprintf(log, "\"line\": %lu, \"frames\": [%lu", (unsigned long)offset, (unsigned long)offset);
  void* frames[MOST_FRAMES];
  for (int frame = 0, count = backtrace(frames, MOST_FRAMES); frame < count; ++frame) {
    const uintptr_t outer = offset_of(frames[frame], &other);
    if (outer && other.dli_fbase == module.dli_fbase) fprintf(log, ", %lu", (unsigned long)outer);
  }
  fputs("], \"file\": \"", log);
  for (const unsigned char* letter = (const unsigned char*)module.dli_fname; *letter; ++letter) {
    fprintf(log, *letter < ' ' || strchr("\"\\", *letter) ? "\\u%04x" : "%c", *letter);
  }
  fputs("\"}\n", log);
}

static unsigned long seed_to_use(const char* name, void* site, unsigned long given, unsigned long fixed) {
  const char *folder = getenv("WORKBENCH_INJECTION_FOLDER"), *fixed_sites = getenv("WORKBENCH_FIXED_SEEDS");
  Dl_info module;
  const uintptr_t offset = offset_of(site, &module);
  if (!folder || !fixed_sites || !offset) return given;
  char text[4096];
  snprintf(text, sizeof text, " %lu ", (unsigned long)offset);
  const int is_fixed = strstr(fixed_sites, text) != NULL;
  snprintf(text, sizeof text, "%s/%d.operations", folder, getpid());
  FILE* log = is_first_call(site) ? fopen(text, "a") : NULL;
  if (log) {
    write_entry(log, "seeded", name, site, is_fixed ? fixed : given);
    snprintf(text, sizeof text, "%lu", given);
    if (is_fixed) write_entry(log, "replaced", text, site, 0);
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
