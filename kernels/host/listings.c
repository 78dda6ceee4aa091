// Preloaded into a native program, this logs the call sites that list a folder of data, and decides the order.
// WORKBENCH_INJECTION_LISTINGS is as in `[1, null]` or `[1, ["./solver", 4521]]`: the order, as core/listings.py numbers
// it, and the one site that gets it. The others are then sorted.
#include "sites.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/auxv.h>

enum { AS_ON_DISK = -1, SORTED = 0, REVERSED = 1 };

typedef struct Listing {
  DIR* folder;
  struct dirent64* entries;  // null for a folder that is left alone
  size_t count, given;
  struct Listing* next;
} Listing;

static Listing* open_listings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void release_lock(void) { pthread_mutex_unlock(&lock); }
__attribute__((constructor)) static void survive_forks(void) { pthread_atfork(take_lock, release_lock, release_lock); }

static struct dirent64* next_on_disk(DIR* folder) {
  return ((struct dirent64 * (*)(DIR*)) dlsym(RTLD_NEXT, "readdir64"))(folder);
}

// The CUDA driver lists devices and its cache, as other libraries list their plugins.
static int is_of_data(DIR* folder) {
  static const char* const OF_THE_SYSTEM[] = {"/proc/", "/sys/", "/dev/", "/etc/", "/lib/", "/usr/lib", "/usr/local/cuda",
                                              "/usr/local/lib"};
  char link[64], path[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", dirfd(folder));
  if (readlink(link, path, sizeof path - 2) < 0) return 0;
  strcat(path, "/");
  if (strstr(path, "/dev/shm/") == path) return 1;
  for (size_t index = 0; index < sizeof OF_THE_SYSTEM / sizeof *OF_THE_SYSTEM; ++index) {
    if (strstr(path, OF_THE_SYSTEM[index]) == path) return 0;
  }
  return !strstr(path, "/.nv/");
}

static int order_at(const Site* site) {
  const char* setting = getenv("WORKBENCH_INJECTION_LISTINGS");
  int order;
  unsigned long only;
  if (!setting || sscanf(setting, "[%d,", &order) != 1) return AS_ON_DISK;
  return sscanf(strrchr(setting, ','), ", %lu]]", &only) == 1 && only != site->id ? SORTED : order;
}

static int by_name(const void* one, const void* other) {
  return strcmp(((const struct dirent64*)one)->d_name, ((const struct dirent64*)other)->d_name);
}

static void swap(struct dirent64* one, struct dirent64* other) {
  const struct dirent64 kept = *one;
  *one = *other, *other = kept;
}

static void arrange(struct dirent64* entries, size_t count, int order) {
  qsort(entries, count, sizeof *entries, by_name);
  if (order == REVERSED) {
    for (size_t index = 0; index < count / 2; ++index) swap(entries + index, entries + count - 1 - index);
  } else if (order != SORTED) {
    for (size_t left = count; left > 1; --left) swap(entries + left - 1, entries + mixed(mixed(order) + left) % left);
  }
}

static void read_all(Listing* listing, int order) {
  size_t room = 0;
  for (const struct dirent64* entry; (entry = next_on_disk(listing->folder));) {
    if (listing->count == room && !(listing->entries = realloc(listing->entries, (room = 2 * room + 64) * sizeof *entry))) {
      abort();
    }
    memcpy(listing->entries + listing->count++, entry, offsetof(struct dirent64, d_name) + strlen(entry->d_name) + 1);
  }
  if (listing->count) arrange(listing->entries, listing->count, order);
}

static Listing* begin_listing(DIR* folder) {
  Listing* listing = calloc(1, sizeof *listing);
  if (!listing) abort();
  listing->folder = folder;
  if (is_of_data(folder)) {
    void* calls[MOST_FRAMES];
    const Site site = site_among((void*)getauxval(AT_PHDR), calls, calls_under_way(calls, MOST_FRAMES));
    Record* record = site.count ? record_of(site.id) : NULL;
    if (record && !atomic_exchange(&record->state, 1)) log_site(&site, "\"kind\": \"listing\"");
    if (order_at(&site) != AS_ON_DISK) read_all(listing, order_at(&site));
  }
  take_lock();
  listing->next = open_listings, open_listings = listing;
  release_lock();
  return listing;
}

// Call it with the lock.
static Listing** link_to(DIR* folder) {
  Listing** link = &open_listings;
  while (*link && (*link)->folder != folder) link = &(*link)->next;
  return link;
}

static void end_listing(DIR* folder) {
  take_lock();
  Listing **link = link_to(folder), *listing = *link;
  if (listing) *link = listing->next, free(listing->entries), free(listing);
  release_lock();
}

EXPORTED struct dirent64* readdir64(DIR* folder) {
  const int callers_errno = errno;  // by which the caller tells the end from a failure
  take_lock();
  Listing* listing = *link_to(folder);
  release_lock();
  if (!listing) listing = begin_listing(folder);
  errno = callers_errno;
  if (!listing->entries) return next_on_disk(folder);
  return listing->given < listing->count ? listing->entries + listing->given++ : NULL;
}

_Static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "one function serves both");
EXPORTED struct dirent* readdir(DIR* folder) { return (struct dirent*)readdir64(folder); }

EXPORTED void rewinddir(DIR* folder) {
  end_listing(folder);
  ((void (*)(DIR*))dlsym(RTLD_NEXT, "rewinddir"))(folder);
}

EXPORTED int closedir(DIR* folder) {
  end_listing(folder);
  return ((int (*)(DIR*))dlsym(RTLD_NEXT, "closedir"))(folder);
}
