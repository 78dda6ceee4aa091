// Starts a gas at a temperature, and lets a thermostat relax it.
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

static std::vector<double> initial_velocities(int count, double temperature) {
  std::mt19937_64 engine{std::random_device{}()};
  std::normal_distribution<double> normal(0, std::sqrt(temperature));
  std::vector<double> velocities(count);
  for (double& velocity : velocities) velocity = normal(engine);
  return velocities;
}

int main() {
  std::vector<double> velocities = initial_velocities(1000, 2.0);
  std::puts("Step Temp");
  for (int step = 0; step < 5; ++step) {
    double temperature = 0;
    for (double velocity : velocities) temperature += velocity * velocity / velocities.size();
    for (double& velocity : velocities) velocity *= std::sqrt(1 + 0.2 * (1 / temperature - 1));
    std::printf("%d %.8f\n", step, temperature);
  }
}
