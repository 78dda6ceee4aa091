// Stands in for PyTorch's library.
int cudnnBackendExecute(void* handle, void* plan, void* arguments);
int cudnnBackendDestroyDescriptor(void* descriptor);
int cudaEventElapsedTime(float* milliseconds, void* start, void* end);

extern float next_time;
static int arguments;

float benchmark(char* plan, float time) {
  next_time = time;
  cudnnBackendExecute(0, plan, &arguments);
  cudnnBackendExecute(0, plan, &arguments);
  cudaEventElapsedTime(&time, 0, 0);
  cudnnBackendDestroyDescriptor(&arguments);
  return time;
}

float time_two_convolutions(char* plan, float time) {
  next_time = time;
  for (int call = 0; call < 2; ++call) {
    cudnnBackendExecute(0, plan, &arguments);
    cudnnBackendDestroyDescriptor(&arguments);
  }
  cudaEventElapsedTime(&time, 0, 0);
  return time;
}
