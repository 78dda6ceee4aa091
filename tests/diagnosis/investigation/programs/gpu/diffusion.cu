// Diffuses heat along a rod on a stream of its own, and reports on it as it goes.
#include <cstdio>
#include <utility>
#include <vector>

__global__ void diffuse(const float* from, float* to, int cells) {
  int cell = blockIdx.x * blockDim.x + threadIdx.x;
  to[cell] = 0.5f * from[cell] + 0.25f * (from[(cell + 1) % cells] + from[(cell + cells - 1) % cells]);
}

int main() {
  const int cells = 1 << 22, bytes = cells * sizeof(float);
  std::vector<float> heat(cells);
  for (int cell = 0; cell < cells; ++cell) heat[cell] = cell % 977;
  float *now, *next;
  cudaMalloc(&now, bytes);
  cudaMalloc(&next, bytes);
  cudaMemcpy(now, heat.data(), bytes, cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  for (int report = 0; report < 4; ++report) {
    for (int step = 0; step < 300; ++step) {
      diffuse<<<cells / 256, 256, 0, stream>>>(now, next, cells);
      std::swap(now, next);
    }
    cudaMemcpy(heat.data(), now, bytes, cudaMemcpyDeviceToHost);
    double squares = 0;
    for (float value : heat) squares += double(value) * value;
    std::printf("report %d energy %.12g\n", report, squares);
  }
}
