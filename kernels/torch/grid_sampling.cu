// The gradients of grid_sample. That of the input is left to sorted_rows.cu, for which the taps are listed here.
// Defines: ELEMENT; AXES, 2 or 3; AXIS_TAPS, which is 1 for nearest, 2 for linear and 4 for cubic.
#include "torch/interpolation.cuh"

#ifndef AXES
#define AXES 2
#define AXIS_TAPS 2
#endif

constexpr int TAPS = AXIS_TAPS * AXIS_TAPS * (AXES == 3 ? AXIS_TAPS : 1);

enum Padding { ZEROS, BORDER, REFLECTION };  // as PyTorch numbers them

struct Position { Wide at, slope; };  // in elements; the slope is by the grid's coordinate

__device__ __forceinline__ Position padded(Position p, int length, int padding, bool align_corners) {
  if (padding == REFLECTION) {
    const Wide low = align_corners ? 0 : -0.5, span = align_corners ? length - 1 : length;
    if (span == 0) return {0, 0};
    const Wide distance = fabs(p.at - low), rest = fmod(distance, span);
    const bool mirrored = fmod(distance, 2 * span) >= span;
    p = {low + (mirrored ? span - rest : rest), mirrored != (p.at < low) ? -p.slope : p.slope};
  }
  if (padding == ZEROS) return p;
  if (!(p.at > 0)) return {0, 0};  // also a NaN, as in the forward pass
  return p.at >= length - 1 ? Position{Wide(length - 1), 0} : p;
}

// The neighbours of a point along one axis. One outside the input has the index -1.
struct Neighbours {
  int index[AXIS_TAPS];
  Wide weight[AXIS_TAPS], slope[AXIS_TAPS];
};

__device__ __forceinline__ Neighbours neighbours(Wide coordinate, int length, int padding, bool align_corners) {
  constexpr bool IS_CUBIC = AXIS_TAPS == 4;  // which pads each tap, where the others pad the point
  Position p = align_corners ? Position{(coordinate + 1) / 2 * (length - 1), Wide(length - 1) / 2}
                             : Position{fma(coordinate + 1, Wide(length), Wide(-1)) / 2, Wide(length) / 2};
  if (!IS_CUBIC) p = padded(p, length, padding, align_corners);
  const Wide below = AXIS_TAPS == 1 ? rint(p.at) : floor(p.at);
  Neighbours found;
#pragma unroll
  for (int tap = 0; tap < AXIS_TAPS; ++tap) {
    Wide at = below + (tap - TAPS_BELOW<AXIS_TAPS>);
    if (IS_CUBIC) at = padded({at, 0}, length, padding, align_corners).at;
    const bool inside = at >= 0 && at < length;
    found.index[tap] = inside ? int(at) : -1;
    found.weight[tap] = inside ? tap_weight<AXIS_TAPS>(tap, p.at - below) : 0;
    found.slope[tap] = inside ? tap_slope<AXIS_TAPS>(tap, p.at - below) * p.slope : 0;
  }
  return found;
}

// `grid` has `count` points, `points` for each image, with x first.
#define GRID const Element* __restrict__ grid, u64 count, u64 points, i64 width, i64 height, i64 depth, i64 padding, i64 align_corners

struct Stencil {
  Neighbours along[AXES];
  int length[3];

  __device__ Stencil(GRID, u64 point) : length{int(width), int(height), int(depth)} {
#pragma unroll
    for (int a = 0; a < AXES; ++a) along[a] = neighbours(widen(grid[point * AXES + a]), length[a], padding, align_corners);
  }

  static __device__ int part(int tap, int axis) {
    return tap / (axis == 0 ? 1 : axis == 1 ? AXIS_TAPS : AXIS_TAPS * AXIS_TAPS) % AXIS_TAPS;
  }

  // The tap's place in its image, or -1.
  __device__ int pixel(int tap) const {
    int flat = 0;
#pragma unroll
    for (int a = AXES - 1; a >= 0; --a) {
      const int index = along[a].index[part(tap, a)];
      flat = flat < 0 || index < 0 ? -1 : flat * length[a] + index;
    }
    return flat;
  }

  // The tap's weight, or its derivative along an axis.
  __device__ Wide weight(int tap, int derived_axis = -1) const {
    Wide product = 1;
#pragma unroll
    for (int a = 0; a < AXES; ++a) product *= a == derived_axis ? along[a].slope[part(tap, a)] : along[a].weight[part(tap, a)];
    return product;
  }
};

// A tap's key is its pixel among those of all images. One outside has the key after the last.
extern "C" __global__ void list_taps(GRID, i32* keys, Wide* weights) {
  const i64 pixels = width * height * depth;
  for (u64 point = thread_rank(); point < count; point += thread_count()) {
    const Stencil stencil(grid, count, points, width, height, depth, padding, align_corners, point);
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) {
      const int pixel = stencil.pixel(tap);
      keys[point * TAPS + tap] = pixel < 0 ? count / points * pixels : point / points * pixels + pixel;
      weights[point * TAPS + tap] = stencil.weight(tap);
    }
  }
}

// `grad` and `images` have the shapes (any, channels, points) and (any, channels, pixels).
extern "C" __global__ void grid_gradient(GRID, const Element* __restrict__ grad, const Element* __restrict__ images,
                                         i64 channels, Element* result) {
  const i64 pixels = width * height * depth;
  for (u64 point = thread_rank(); point < count; point += thread_count()) {
    const Stencil stencil(grid, count, points, width, height, depth, padding, align_corners, point);
    const u64 image = point / points;
    Wide products[TAPS] = {};
    for (u64 plane = image * channels; AXIS_TAPS > 1 && plane < (image + 1) * channels; ++plane) {
      const Wide outer = widen(grad[plane * points + (point - image * points)]);
#pragma unroll
      for (int tap = 0; tap < TAPS; ++tap) {
        const int pixel = stencil.pixel(tap);
        if (pixel >= 0) products[tap] = fma(outer, widen(images[plane * pixels + pixel]), products[tap]);
      }
    }
#pragma unroll
    for (int a = 0; a < AXES; ++a) {
      Wide sum = 0;
#pragma unroll
      for (int tap = 0; tap < TAPS; ++tap) sum = fma(products[tap], stencil.weight(tap, a), sum);
      result[point * AXES + a] = narrow<Element>(sum);
    }
  }
}
