// The gradient of max pooling over three axes: the first window that an input won sums all those that it won.
#include "ops/elements.cuh"
#include "torch/windows.cuh"

// A stride of 0 stands for adaptive windows.
#define AXIS(a) i64 inputs_##a, i64 outputs_##a, i64 span_##a, i64 stride_##a, i64 padding_##a
#define WINDOWS(a) \
  (stride_##a ? sliding_windows(a, outputs_##a, span_##a, stride_##a, padding_##a) : adaptive_windows(a, inputs_##a, outputs_##a))

// The arrays have the shape (any, z, y, x, inner). `grad` has `count` elements, and `result` starts as zeros.
// `winners` holds positions within (z, y, x).
extern "C" __global__ void max_pooling(const Element* __restrict__ grad, const i64* __restrict__ winners,
                                       Element* __restrict__ result, u64 count, u64 inner, AXIS(z), AXIS(y), AXIS(x)) {
  const u64 volume = inputs_z * inputs_y * inputs_x;
  for (u64 own = thread_rank(); own < count; own += thread_count()) {
    const u64 position = winners[own];
    if (position >= volume) continue;
    const u64 point = own / inner, channel = own - point * inner, outer = point / u64(outputs_z * outputs_y * outputs_x);
    const u64 line = position / u64(inputs_x);
    const int z = line / u64(inputs_y), y = line - z * inputs_y, x = position - line * inputs_x;
    const Outputs along_z = WINDOWS(z), along_y = WINDOWS(y), along_x = WINDOWS(x);
    Wide sum = 0;
    bool is_first = true;
    for (int k = along_z.first; k <= along_z.last && is_first; ++k) {
      for (int j = along_y.first; j <= along_y.last && is_first; ++j) {
        for (int i = along_x.first; i <= along_x.last; ++i) {
          const u64 output = (((outer * outputs_z + k) * outputs_y + j) * outputs_x + i) * inner + channel;
          if (u64(winners[output]) == position) sum += widen(grad[output]), is_first &= output >= own;
        }
      }
    }
    if (is_first) result[(outer * volume + position) * inner + channel] = narrow<Element>(sum);
  }
}
