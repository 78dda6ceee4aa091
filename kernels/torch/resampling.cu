// Gradients of interpolation, average pooling and padding, one axis at a time.
// PyTorch adds each output's gradient to its inputs with atomics. Here each input gathers from its outputs, in order.
// Defines: ELEMENT and RESULT, the types that are read and written.
#include "torch/interpolation.cuh"
#include "torch/windows.cuh"

#ifndef RESULT
#define RESULT float
#endif

// `grad` has the shape (outers, outputs, inner), and `result` (outers, inputs, inner).
#define AXIS const Element* __restrict__ grad, RESULT* __restrict__ result, u64 outers, u64 inner, i64 inputs, i64 outputs
#define GATHER(...) gather(grad, result, outers, inner, inputs, outputs, __VA_ARGS__)

// Finding the weights costs more than using them, so a thread serves so many of the outers. Mirrored in resampling.py.
constexpr int SHARING = 4;

// `stencil(input, add)` calls `add(output, weight)` for each output that reads the input.
template <class Stencil> __device__ __forceinline__ void gather(AXIS, Stencil stencil) {
  const u64 apart = (outers + SHARING - 1) / SHARING, count = apart * inputs * inner;
  for (u64 at = thread_rank(); at < count; at += thread_count()) {
    const u64 line = at / inner, outer = line / u64(inputs);
    const Element* columns[SHARING];
#pragma unroll
    for (int each = 0; each < SHARING; ++each) {
      const u64 served = outer + each * apart;
      columns[each] = grad + (served < outers ? served : outer) * outputs * inner + (at - line * inner);
    }
    Wide sums[SHARING] = {};
    stencil(int(line - outer * inputs), [&](int output, Wide weight) {
      if (weight == 0) return;
#pragma unroll
      for (int each = 0; each < SHARING; ++each) sums[each] = fma(weight, widen(columns[each][output * inner]), sums[each]);
    });
#pragma unroll
    for (int each = 0; each < SHARING; ++each) {
      if (outer + each * apart < outers) result[at + each * count] = narrow<RESULT>(sums[each]);
    }
  }
}

// The outputs that lie within `reach` of an input, if output o lies at scale * (o + shift) - shift.
// The inputs at the ends also stand in for all that lies beyond them.
__device__ __forceinline__ Outputs within(Wide reach, int input, int inputs, int outputs, Wide scale, Wide shift) {
  if (scale == 0) return {0, outputs - 1};
  reach += (input + reach) * Wide(1e-6);  // positions are rounded
  const Wide first = ceil((input + shift - reach) / scale - shift), last = floor((input + shift + reach) / scale - shift);
  return {input == 0 || first < 0 ? 0 : first < outputs ? int(first) : outputs,
          input == inputs - 1 || last >= outputs ? outputs - 1 : min(int(last), outputs - 1)};
}

template <int TAPS> __device__ __forceinline__ void interpolated(AXIS, Wide scale, bool align_corners) {
  const Wide shift = align_corners ? 0 : 0.5;
  GATHER([=](int input, auto add) {
    const Outputs near = within(TAPS / 2, input, inputs, outputs, scale, shift);
    for (int output = near.first; output <= near.last; ++output) {
      Wide position = fma(scale, output + shift, -shift), weight = 0;
      if (TAPS == 2 && position < 0) position = 0;
      const Wide below = floor(position);
#pragma unroll
      for (int tap = 0; tap < TAPS; ++tap) {
        if (clamped(int(below) - TAPS_BELOW<TAPS> + tap, inputs) == input) weight += tap_weight<TAPS>(tap, position - below);
      }
      add(output, weight);
    }
  });
}

extern "C" __global__ void interpolation(AXIS, double scale, i64 taps, i64 align_corners) {
  if (taps == 2) interpolated<2>(grad, result, outers, inner, inputs, outputs, scale, align_corners);
  else interpolated<4>(grad, result, outers, inner, inputs, outputs, scale, align_corners);
}

// The filter widens with the scale, and each output's weights are divided by their sum.
extern "C" __global__ void antialiasing(AXIS, double given_scale, i64 taps) {
  const Wide scale = given_scale, width = scale > 1 ? scale : 1, reach = width * (taps / 2), half = 0.5;
  GATHER([=](int input, auto add) {
    const Outputs near = within(reach, input, inputs, outputs, scale, half);
    for (int output = near.first; output <= near.last; ++output) {
      const Wide centre = scale * (output + half);
      const int start = max(int(centre - reach + half), 0), end = min(int(centre + reach + half), int(inputs));
      Wide own = 0, total = 0;
      for (int each = start; each < end; ++each) {
        const Wide distance = fabs(each - centre + half) / width;
        const Wide weight = distance >= taps / 2 ? 0 : taps == 2 ? 1 - distance : cubic(distance, -half);
        total += weight;
        if (each == input) own = weight;
      }
      add(output, total == 0 ? own : own / total);
    }
  });
}

// With a `divisor` of 0, each window is divided by its length.
extern "C" __global__ void average(AXIS, i64 span, i64 stride, i64 padding, i64 counts_padding, i64 divisor) {
  const int low = counts_padding ? -padding : 0, high = inputs - low;
  GATHER([=](int input, auto add) {
    const Outputs windows = sliding_windows(input, outputs, span, stride, padding);
    for (int output = windows.first; output <= windows.last; ++output) {
      const int start = output * int(stride) - int(padding);
      add(output, Wide(1) / (divisor ? int(divisor) : min(start + int(span), high) - max(start, low)));
    }
  });
}

extern "C" __global__ void adaptive_average(AXIS) {
  GATHER([=](int input, auto add) {
    const Outputs windows = adaptive_windows(input, inputs, outputs);
    for (int output = windows.first; output <= windows.last; ++output) {
      const Outputs window = adaptive_windows(output, outputs, inputs);  // the relation is symmetric
      add(output, Wide(1) / (window.last - window.first + 1));
    }
  });
}

// `before` is negative where the padding crops.
extern "C" __global__ void reflection(AXIS, i64 before) {
  GATHER([=](int input, auto add) {
    const int last = inputs - 1, images[] = {-input, input, 2 * last - input};
#pragma unroll
    for (int side = 0; side < 3; ++side) {
      const int output = images[side] + before;
      if ((side == 1 || images[side] != input) && output >= 0 && output < outputs) add(output, 1);
    }
  });
}

extern "C" __global__ void replication(AXIS, i64 before) {
  GATHER([=](int input, auto add) {
    const int own = input + before, last = input == inputs - 1 ? outputs - 1 : min(own, int(outputs) - 1);
    for (int output = input == 0 ? 0 : max(own, 0); output <= last; ++output) add(output, 1);
  });
}
