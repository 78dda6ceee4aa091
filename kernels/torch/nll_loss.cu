// Partial sums of the negative log-likelihood of images, and of its weights. Part p takes every `parts`-th pixel.
#include "ops/elements.cuh"

// `scores` has the shape (any, classes, pixels), `labels` (any, pixels) and `sums` (2, parts). `weights` may be null.
extern "C" __global__ void partial_losses(const Element* __restrict__ scores, const i64* __restrict__ labels,
                                          const Element* __restrict__ weights, u64 count, i64 classes, u64 pixels,
                                          i64 ignored, Wide* sums, u64 parts) {
  for (u64 part = thread_rank(); part < parts; part += thread_count()) {
    Wide loss = 0, total_weight = 0;
    for (u64 at = part; at < count; at += parts) {
      const i64 label = labels[at];
      if (label == ignored) continue;
      assert(label >= 0 && label < classes && "target out of bounds");
      const Wide weight = weights ? widen(weights[label]) : 1;
      const u64 image = at / pixels;
      loss -= weight * widen(scores[(image * classes + label) * pixels + (at - image * pixels)]);
      total_weight += weight;
    }
    sums[part] = loss;
    sums[parts + part] = total_weight;
  }
}
