// A particle leaves the rest of its energy in the layer where it stops. Depths are below 16, and there are 64 layers.
extern "C" __global__ void tally(const float* depths, float* layers, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const float share = depths[i] / 16;
    atomicAdd(&layers[int(share * 64)], 1 - share);
  }
}
