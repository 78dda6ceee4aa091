// The checksum's launches as a native program makes them: the challenge is uploaded only once.
#include <cstdio>

#include "cases/checksum.cu"

int main() {
  const u32 words = 1 << 12;
  static u32 image[words];
  for (u32 i = 0; i < words; ++i) image[i] = i * i * i * 0x85ebca6bu;
  State state{0x1234abcd}, *state_on_gpu;
  u32* image_on_gpu;
  cudaMalloc(&state_on_gpu, sizeof state), cudaMalloc(&image_on_gpu, sizeof image);
  cudaMemcpy(state_on_gpu, &state, sizeof state, cudaMemcpyHostToDevice);
  cudaMemcpy(image_on_gpu, image, sizeof image, cudaMemcpyHostToDevice);
  for (int launch = 0; launch < 11; ++launch) {
    checksum<<<96, 256>>>(state_on_gpu, image_on_gpu, words, 64);
    if (cudaMemcpy(&state, state_on_gpu, sizeof state, cudaMemcpyDeviceToHost)) return 1;
    printf("%08x\n", state.c);
  }
}
