// Adds up the potential energy of a chain, with OpenMP.
#include <cmath>
#include <cstdio>

int main() {
  const int count = 400000;
  float energy = 0;
#pragma omp parallel for schedule(dynamic, 64) reduction(+ : energy)
  for (int i = 1; i <= count; ++i) energy += std::sin(0.37f * i) / std::sqrt(float(i));
  std::printf("potential energy = %.9g\n", energy);
}
