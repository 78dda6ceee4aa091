// The gradient of max pooling over three axes: each input gathers from the windows that it won, in order.
#include "ops/elements.cuh"
#include "torch/windows.cuh"

// A stride of 0 stands for adaptive windows.
#define AXIS(a) i64 inputs_##a, i64 outputs_##a, i64 span_##a, i64 stride_##a, i64 padding_##a
#define WINDOWS(a) \
  (stride_##a ? sliding_windows(a, outputs_##a, span_##a, stride_##a, padding_##a) : adaptive_windows(a, inputs_##a, outputs_##a))

// The arrays have the shape (any, z, y, x, inner). `winners` holds positions within (z, y, x).
extern "C" __global__ void max_pooling(const Element* __restrict__ grad, const i64* __restrict__ winners,
                                       Element* __restrict__ result, u64 count, u64 inner, AXIS(z), AXIS(y), AXIS(x)) {
  const u64 volume = inputs_z * inputs_y * inputs_x;
  for (u64 at = thread_rank(); at < count; at += thread_count()) {
    const u64 point = at / inner, outer = point / volume, position = point - outer * volume;
    const u64 line = position / u64(inputs_x), channel = at - point * inner;
    const int z = line / u64(inputs_y), y = line - z * inputs_y, x = position - line * inputs_x;
    const Outputs along_z = WINDOWS(z), along_y = WINDOWS(y), along_x = WINDOWS(x);
    Wide sum = 0;
    for (int k = along_z.first; k <= along_z.last; ++k) {
      for (int j = along_y.first; j <= along_y.last; ++j) {
        for (int i = along_x.first; i <= along_x.last; ++i) {
          const u64 output = (((outer * outputs_z + k) * outputs_y + j) * outputs_x + i) * inner + channel;
          if (u64(winners[output]) == position) sum += widen(grad[output]);
        }
      }
    }
    result[at] = narrow<Element>(sum);
  }
}
