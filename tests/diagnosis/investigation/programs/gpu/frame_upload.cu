// Uploads frames one by one, and sums the brightness of each on a stream of its own.
#include <cstdio>
#include <vector>

__global__ void add_brightness(const unsigned* frame, int pixels, unsigned* total) {
  atomicAdd(total, frame[pixels - 1 - (blockIdx.x * blockDim.x + threadIdx.x)]);
}

int main() {
  const int pixels = 1 << 20;
  std::vector<unsigned> decoded(pixels);
  unsigned *frame, *total, brightness;
  cudaMalloc(&frame, pixels * sizeof(unsigned));
  cudaMalloc(&total, sizeof(unsigned));
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  for (int number = 0; number < 20; ++number) {
    for (int pixel = 0; pixel < pixels; ++pixel) decoded[pixel] = pixel % 100 + number;
    cudaMemsetAsync(total, 0, sizeof(unsigned), stream);
    cudaMemcpy(frame, decoded.data(), pixels * sizeof(unsigned), cudaMemcpyHostToDevice);
    add_brightness<<<pixels / 256, 256, 0, stream>>>(frame, pixels, total);
    cudaMemcpyAsync(&brightness, total, sizeof(unsigned), cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    std::printf("frame %d brightness %u\n", number, brightness);
  }
}
