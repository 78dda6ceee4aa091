// Preloaded into a native program, this logs the call sites at which it allocates. Those that are chosen by
// WORKBENCH_FILLED_SITE_4521 and the like get their memory filled with the byte in WORKBENCH_FILLED_BYTE.
#include "own_calls.h"

enum { MOST_FILLED_ALLOCATIONS = 4096 };

static int byte;

static void* filled(void* memory, size_t size, void* return_address) {
  if (!memory || !is_among_the_first(return_address, MOST_FILLED_ALLOCATIONS)) return memory;
  return choice_for_call("\"kind\": \"allocation\"", "WORKBENCH_FILLED_SITE_") ? memset(memory, byte, size) : memory;
}

#define WATCH_ALLOCATOR(name, parameters, arguments) \
  static void*(*real_##name)parameters;              \
  static void* on_##name parameters { return filled(real_##name arguments, size, __builtin_return_address(0)); }

WATCH_ALLOCATOR(malloc, (size_t size), (size))
WATCH_ALLOCATOR(new_object, (size_t size), (size))
WATCH_ALLOCATOR(new_array, (size_t size), (size))
WATCH_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

static int (*real_posix_memalign)(void**, size_t, size_t);
static int on_posix_memalign(void** memory, size_t alignment, size_t size) {
  const int error = real_posix_memalign(memory, alignment, size);
  if (!error) filled(*memory, size, __builtin_return_address(0));
  return error;
}

__attribute__((constructor)) static void watch_allocations(void) {
  const char* setting = getenv("WORKBENCH_FILLED_BYTE");
  byte = setting ? atoi(setting) : 0;
  take_over("malloc", on_malloc, &real_malloc);
  take_over("_Znwm", on_new_object, &real_new_object);
  take_over("_Znam", on_new_array, &real_new_array);
  take_over("aligned_alloc", on_aligned_alloc, &real_aligned_alloc);
  take_over("posix_memalign", on_posix_memalign, &real_posix_memalign);
}
