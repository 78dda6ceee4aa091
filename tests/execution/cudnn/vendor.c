// Stands in for cuDNN and the CUDA runtime. A plan is its own JSON, and takes the time that the test sets.
#include <stdint.h>
#include <string.h>

float next_time;

int cudnnBackendExecute(void* handle, void* plan, void* arguments) { return 0; }

int cudnnBackendDestroyDescriptor(void* descriptor) { return 0; }

int cudnnBackendGetAttribute(const char* plan, int name, int type, int64_t room, int64_t* count, char* value) {
  *count = strlen(plan) + 1;
  if (value) strncpy(value, plan, room);
  return name != 405 || type != 24;
}

int cudaEventElapsedTime(float* milliseconds, void* start, void* end) {
  *milliseconds = next_time;
  return 0;
}
