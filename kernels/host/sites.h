// The call sites of a native program, for the libraries that are preloaded into it: their names, and their log.
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum { MOST_SITES = 8192, MOST_FRAMES = 24, LONGEST_PATH = 1024 };

// Without optimization, all calls through a C++ template share their innermost frame. So a site has its callers too.
typedef struct {
  const char* module;
  unsigned long offsets[MOST_FRAMES];  // as addr2line takes them, and the same in every run
  int count;
  unsigned long id;
} Site;

typedef struct {
  atomic_ulong key;
  atomic_uint calls;
  atomic_int state;  // for the library's own use, and 0 at first
} Record;

static uint32_t mixed(uint32_t value) {
  value = (value ^ (value >> 16)) * 0x45d9f3bu;
  value = (value ^ (value >> 16)) * 0x45d9f3bu;
  return value ^ (value >> 16);
}

// Those of the addresses that lie in one module with `within`.
static Site site_among(void* within, void* const* addresses, int count) {
  Site site = {0};
  Dl_info module, other;
  if (!dladdr(within, &module) || !module.dli_fbase) return site;
  const ElfW(Ehdr)* header = module.dli_fbase;
  const uintptr_t base = header->e_type == ET_EXEC ? 0 : (uintptr_t)header;
  site.module = module.dli_fname;
  for (const char* letter = basename(site.module); *letter; ++letter) site.id = site.id * 31 + *letter;
  for (int index = 0; index < count; ++index) {
    if (!dladdr(addresses[index], &other) || other.dli_fbase != module.dli_fbase) continue;
    site.offsets[site.count] = (uintptr_t)addresses[index] - base;
    site.id = site.id * 1000003 + site.offsets[site.count++];
  }
  return site;
}

// The calls that are under way, innermost first. A return address itself may belong to the next line.
static int calls_under_way(void** calls, int most) {
  const int count = backtrace(calls, most);
  for (int index = 0; index < count; ++index) calls[index] = (char*)calls[index] - 1;
  return count;
}

// `key` is not 0. Null if there are too many.
static Record* record_of(unsigned long key) {
  static Record records[MOST_SITES];
  for (unsigned tries = 0, first = mixed(key); tries < MOST_SITES; ++tries) {
    Record* record = &records[(first + tries) % MOST_SITES];
    unsigned long held = atomic_load(&record->key);
    if (!held && atomic_compare_exchange_strong(&record->key, &held, key)) return record;
    if (held == key) return record;
  }
  return NULL;
}

// `list` is as in " 4521 4630 ".
static int is_listed(const Site* site, const char* list) {
  char text[32];
  snprintf(text, sizeof text, " %lu ", site->id);
  return strstr(list, text) != NULL;
}

// `fields` are the entry's other members, as JSON. It allocates nothing, since an allocator may be the caller.
static void log_site(const Site* site, const char* fields) {
  const char* folder = getenv("WORKBENCH_INJECTION_FOLDER");
  if (!folder || !site->count || strlen(site->module) > LONGEST_PATH) return;
  char text[6 * LONGEST_PATH + 1024], *end = text;
  snprintf(text, sizeof text, "%s/%d.operations", folder, getpid());
  const int log = open(text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (log < 0) return;
  end += sprintf(end, "{%.256s, \"line\": %lu, \"frames\": [", fields, site->id);
  for (int frame = 0; frame < site->count; ++frame) end += sprintf(end, frame ? ", %lu" : "%lu", site->offsets[frame]);
  end = stpcpy(end, "], \"file\": \"");
  for (const unsigned char* letter = (const unsigned char*)site->module; *letter; ++letter) {
    end += sprintf(end, *letter < ' ' || strchr("\"\\", *letter) ? "\\u%04x" : "%c", *letter);
  }
  end = stpcpy(end, "\"}\n");
  const ssize_t written = write(log, text, end - text);
  (void)written, close(log);
}
