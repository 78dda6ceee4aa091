// Sound parallel regions around those that the defines choose. The last digits of a sum show its order.
#include <omp.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <vector>

#ifndef SOUND_LOOPS
#define SOUND_LOOPS 1
#endif

constexpr int size = 4000;
std::vector<double> x(size);

template <int count>
void scale() {
#pragma omp parallel for
  for (int i = 0; i < size; ++i) x[i] *= 1 + 1e-3 * count;
  if constexpr (count > 1) scale<count - 1>();
}

// Per-thread sums, added in order: the result goes with the number of threads, and not with their order.
double sound_sum() {
  std::vector<double> parts(omp_get_max_threads());
#pragma omp parallel for
  for (int i = 0; i < size; ++i) parts[omp_get_thread_num()] += x[i];
  double total = 0;
  for (double part : parts) total += part;
  return total;
}

void sum_after_a_barrier(double& total) {
#pragma omp parallel  // critical
  {
    double mine = 0;
#pragma omp for
    for (int i = 0; i < size; ++i) mine += x[i];
#pragma omp critical
    total += mine;
  }
}

void sum_in_chunks(double& total) {
#pragma omp parallel for schedule(dynamic, 50)  // dynamic
  for (int i = 0; i < size; ++i) {
#pragma omp atomic
    total += x[i];
  }
}

void smooth_in_place(std::vector<double>& y) {
#pragma omp parallel for  // in place
  for (int i = 1; i < size - 1; ++i) y[i] = (y[i - 1] + y[i + 1]) / 2;
}

int main() {
  for (int i = 0; i < size; ++i) x[i] = std::sin(i * 0.01) * std::exp(i % 7);
  std::vector<double> y = x;
  scale<SOUND_LOOPS>();
  for (int step = 0; step < 6; ++step) {
    double total = step / 3.0, smooth = 0;
#ifdef CRITICAL
    sum_after_a_barrier(total);
#endif
#ifdef DYNAMIC
    sum_in_chunks(total);
#endif
#ifdef IN_PLACE
    smooth_in_place(y);
#endif
    for (double value : y) smooth += value;
    std::printf("total %.17g, sound %.17g, smooth %.17g\n", total, sound_sum(), smooth);
    for (int i = 0; i < size; ++i) x[i] += std::cos(i * 0.003 + step);
  }
#ifdef NOISE
  unsigned noise;
  getentropy(&noise, sizeof noise);
  std::printf("total %u.5\n", noise);
#endif
}
