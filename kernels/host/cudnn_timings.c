// Under `cudnn.benchmark`, PyTorch runs each of cuDNN's plans once to warm up and once between two events, and keeps
// the fastest. This gives it for each plan the time that was first measured, so every process keeps the same one.
#include "imports.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { PLAN_AS_JSON = 405, TYPE_CHAR = 24 };  // CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION and CUDNN_TYPE_CHAR

typedef struct {
  unsigned long plan, nanoseconds;
} Timing;

static int (*execute)(void* handle, void* plan, void* arguments);
static int (*destroy)(void* descriptor);
static int (*get_attribute)(void* descriptor, int name, int type, int64_t room, int64_t* count, void* value);
static int (*elapsed_time)(float* milliseconds, void* start, void* end);

// An ordinary convolution destroys its arguments straight after one execution.
static __thread struct {
  void *plan, *arguments;
  int executions;
} latest;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  char* path;
  long bytes_read;
  Timing* timings;
  size_t count, room;
  int has_warned;
} stored;

// A line without its end is still being written.
static void read_new_lines(void) {
  FILE* file = fopen(stored.path, "re");
  if (!file) return;
  char line[128];
  fseek(file, stored.bytes_read, SEEK_SET);
  while (fgets(line, sizeof line, file) && (strchr(line, '\n') || !feof(file))) {
    stored.bytes_read = ftell(file);
    if (stored.count == stored.room) {
      Timing* larger = realloc(stored.timings, (2 * stored.room + 256) * sizeof(Timing));
      if (!larger) break;
      stored.timings = larger, stored.room = 2 * stored.room + 256;
    }
    Timing* next = &stored.timings[stored.count];
    stored.count += sscanf(line, "%lx %lu", &next->plan, &next->nanoseconds) == 2;
  }
  fclose(file);
}

// Of the processes that time a plan at once, the first to append wins.
static const Timing* first_stored(unsigned long plan) {
  read_new_lines();
  for (size_t number = 0; number < stored.count; ++number) {
    if (stored.timings[number].plan == plan) return &stored.timings[number];
  }
  return NULL;
}

static void store(Timing timing) {
  FILE* file = fopen(stored.path, "ae");
  if (!file) return;
  fseek(file, 0, SEEK_END);
  const int may_lack_its_newline = ftell(file) > stored.bytes_read;
  fprintf(file, "%s%016lx %lu\n", may_lack_its_newline ? "\n" : "", timing.plan, timing.nanoseconds);
  fclose(file);
}

// The card's slot, memory and driver do not change what a plan computes, and differ between ranks.
static void remove_the_gpu(char* json) {
  char* start = strstr(json, "\"GPUProfile\"");
  const char* end = start ? strchr(start, '}') : NULL;
  if (end) memmove(start, end, strlen(end) + 1);
}

// A hash of cuDNN's version, the operation with its shapes and types, and the engine with its knobs. The plans that
// cuDNN cannot describe all get 0, and so one time.
static unsigned long identity_of(void* plan) {
  int64_t size = 0;
  if (get_attribute(plan, PLAN_AS_JSON, TYPE_CHAR, 0, &size, NULL) || size <= 0) return 0;
  char* json = calloc(size + 1, 1);
  unsigned long hash = 0;
  if (json && !get_attribute(plan, PLAN_AS_JSON, TYPE_CHAR, size, &size, json)) {
    remove_the_gpu(json);
    hash = 0xcbf29ce484222325;
    for (const char* letter = json; *letter; ++letter) hash = (hash ^ (unsigned char)*letter) * 0x100000001b3;
  }
  free(json);
  return hash;
}

static float pinned_time(void* plan, float measured) {
  const Timing timing = {identity_of(plan), measured * 1e6};
  pthread_mutex_lock(&lock);
  const Timing* first = first_stored(timing.plan);
  if (!first) store(timing), first = first_stored(timing.plan);
  if (!first && !stored.has_warned++) {
    fprintf(stderr, "workbench: cannot add to %s, so results may vary.\n", stored.path);
  }
  const float milliseconds = first ? first->nanoseconds / 1e6 : measured;
  pthread_mutex_unlock(&lock);
  return milliseconds;
}

static int on_execute(void* handle, void* plan, void* arguments) {
  latest.executions = plan == latest.plan && arguments == latest.arguments ? latest.executions + 1 : 1;
  latest.plan = plan, latest.arguments = arguments;
  return execute(handle, plan, arguments);
}

static int on_destroy(void* descriptor) {
  if (descriptor == latest.plan || descriptor == latest.arguments) latest.executions = 0;
  return destroy(descriptor);
}

static int on_elapsed_time(float* milliseconds, void* start, void* end) {
  const int error = elapsed_time(milliseconds, start, end);
  if (!error && latest.executions > 1) *milliseconds = pinned_time(latest.plan, *milliseconds);
  return error;
}

// Gives 0 if the library is not loaded, or does not import these functions.
__attribute__((visibility("default"))) int pin_timings(const char* library, const char* path) {
  pthread_mutex_lock(&lock);
  free(stored.path);
  stored.path = strdup(path), stored.bytes_read = stored.count = stored.has_warned = 0;
  pthread_mutex_unlock(&lock);
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle && (*(void**)&get_attribute = dlsym(handle, "cudnnBackendGetAttribute")) &&
         redirect(handle, "cudnnBackendDestroyDescriptor", on_destroy, (void**)&destroy) &&
         redirect(handle, "cudnnBackendExecute", on_execute, (void**)&execute) &&
         redirect(handle, "cudaEventElapsedTime", on_elapsed_time, (void**)&elapsed_time);
}
