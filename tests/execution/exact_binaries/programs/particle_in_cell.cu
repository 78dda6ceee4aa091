// Charged particles in a periodic box, which their own density pushes apart.
//
// particle_in_cell [STEPS [FOLDER]] saves the last deposit, its particles and the seconds of the steps in the folder.
#include <chrono>

#include "common.cuh"

constexpr int CELLS = 64, PARTICLES = 1 << 16;

struct Particles {
  float *x, *y, *vx, *vy, *charge;
  int count;
};

__constant__ float time_step, charge_unit;

__device__ int cell(int column, int row) { return (row + CELLS) % CELLS * CELLS + (column + CELLS) % CELLS; }

__global__ void deposit(Particles particles, float* density) {
  EACH(i, particles.count) {
    const int column = particles.x[i], row = particles.y[i];
    const float right = particles.x[i] - column, up = particles.y[i] - row, charge = charge_unit * particles.charge[i];
    atomicAdd(&density[cell(column, row)], charge * (1 - right) * (1 - up));
    atomicAdd(&density[cell(column + 1, row)], charge * right * (1 - up));
    atomicAdd(&density[cell(column, row + 1)], charge * (1 - right) * up);
    atomicAdd(&density[cell(column + 1, row + 1)], charge * right * up);
  }
}

__global__ void push(Particles particles, const float* density) {
  EACH(i, particles.count) {
    const int column = particles.x[i], row = particles.y[i];
    particles.vx[i] += time_step * (density[cell(column - 1, row)] - density[cell(column + 1, row)]);
    particles.vy[i] += time_step * (density[cell(column, row - 1)] - density[cell(column, row + 1)]);
    const float x = particles.x[i] + time_step * particles.vx[i], y = particles.y[i] + time_step * particles.vy[i];
    particles.x[i] = x - CELLS * floorf(x / CELLS), particles.y[i] = y - CELLS * floorf(y / CELLS);
  }
}

float* random_between(float low, float high) {
  std::vector<float> values(PARTICLES);
  for (float& value : values) value = low + (high - low) * uniform();
  return on_gpu(values);
}

int main(int count, char** words) {
  const int steps = count > 1 ? atoi(words[1]) : 50;
  const float dt = 0.01f, unit = 0.3f;
  CHECK(cudaMemcpyToSymbol(time_step, &dt, sizeof dt));
  CHECK(cudaMemcpyToSymbol(charge_unit, &unit, sizeof unit));
  const Particles particles{random_between(0, CELLS), random_between(0, CELLS), random_between(-1, 1),
                            random_between(-1, 1),    random_between(0.5, 1.5), PARTICLES};
  float* density = on_gpu(std::vector<float>(CELLS * CELLS));
  auto second_step = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) {
    if (step == 1) cudaDeviceSynchronize(), second_step = std::chrono::steady_clock::now();  // the first loads kernels
    push<<<PARTICLES / 256, 256>>>(particles, density);
    CHECK(cudaMemsetAsync(density, 0, CELLS * CELLS * sizeof(float)));
    deposit<<<PARTICLES / 256, 256>>>(particles, density);
  }
  const std::vector<float> result = on_host(density, CELLS * CELLS);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - second_step;
  printf("density %.9g %.9g %.9g, digest %016llx\n", result[0], result[100], result[2000], digest(result));
  if (count > 2) {
    const std::string folder = words[2];
    save(folder + "/density", result), save(folder + "/charge", on_host(particles.charge, PARTICLES));
    save(folder + "/seconds", std::vector<double>{seconds.count()});
    save(folder + "/x", on_host(particles.x, PARTICLES)), save(folder + "/y", on_host(particles.y, PARTICLES));
  }
}
