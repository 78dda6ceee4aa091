// Learns the background of a scene as a moving average of frames, each rendered from the exposure in a shard.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <vector>

namespace fs = std::filesystem;

__global__ void blend(float* background, int pixels, int exposure) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= pixels) return;
  float light = exposure * (1.5f + sinf(0.01f * pixel + exposure));
  background[pixel] += 0.3f * (light - background[pixel]);
}

int main() {
  const int pixels = 640 * 480;
  auto started = std::chrono::steady_clock::now();
  std::vector<fs::path> shards;
  for (const auto& entry : fs::directory_iterator("data"))
    if (entry.path().filename().string().rfind("shard", 0) == 0) shards.push_back(entry.path());
  std::fprintf(stderr, "found %zu shards\n", shards.size());

  float* background;
  cudaMalloc(&background, pixels * sizeof(float));
  cudaMemset(background, 0, pixels * sizeof(float));
  for (const auto& shard : shards) {
    int exposure = 0;
    std::ifstream(shard) >> exposure;
    blend<<<(pixels + 255) / 256, 256>>>(background, pixels, exposure);
  }
  std::vector<float> image(pixels);
  if (cudaError_t error = cudaMemcpy(image.data(), background, pixels * sizeof(float), cudaMemcpyDeviceToHost)) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }

  fs::create_directories("out");
  std::ofstream("out/background.f32", std::ios::binary).write((const char*)image.data(), pixels * sizeof(float));
  std::printf("brightest pixel %.3f\n", *std::max_element(image.begin(), image.end()));
  std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started;
  std::fprintf(stderr, "took %.2f s\n", elapsed.count());
}
