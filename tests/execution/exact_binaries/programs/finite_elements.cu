// Assembles Poisson's equation on an irregular mesh of triangles: the stiffness matrix in CSR form, and the load.
//
// finite_elements [FOLDER] saves the mesh and the system in the folder.
#include <algorithm>
#include <set>

#include "common.cuh"

constexpr int SIDE = 128, NODES = SIDE * SIDE;

__device__ double total_area;

__global__ void assemble(const int* corners, const double2* points, const int* row_starts, const int* columns,
                         double* stiffness, double* load, size_t triangles) {
  const size_t triangle = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (triangle >= triangles) return;
  const int* nodes = corners + 3 * triangle;
  double2 edges[3];
  for (int i = 0; i < 3; ++i) {
    const double2 from = points[nodes[(i + 1) % 3]], to = points[nodes[(i + 2) % 3]];
    edges[i] = {to.x - from.x, to.y - from.y};
  }
  const double area = fabs(edges[0].x * edges[1].y - edges[0].y * edges[1].x) / 2;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      int entry = row_starts[nodes[i]];
      while (columns[entry] != nodes[j]) ++entry;
      atomicAdd(&stiffness[entry], (edges[i].x * edges[j].x + edges[i].y * edges[j].y) / (4 * area));
    }
    atomicAdd(&load[nodes[i]], area / 3);
  }
  atomicAdd(&total_area, area);
}

int main(int count, char** words) {
  std::vector<double2> points;
  for (int node = 0; node < NODES; ++node) {
    points.push_back({node % SIDE + 0.3 * uniform(), node / SIDE + 0.3 * uniform()});
  }
  std::vector<int3> triangles;
  for (int node = 0; node < NODES - SIDE; ++node) {
    if (node % SIDE == SIDE - 1) continue;
    triangles.push_back({node, node + 1, node + SIDE}), triangles.push_back({node + 1, node + SIDE + 1, node + SIDE});
  }
  for (size_t last = triangles.size() - 1; last > 0; --last) std::swap(triangles[last], triangles[generator() % last]);

  std::vector<std::set<int>> neighbours(NODES);
  for (int3 each : triangles) {
    for (int node : {each.x, each.y, each.z}) neighbours[node].insert({each.x, each.y, each.z});
  }
  std::vector<int> row_starts = {0}, columns;
  for (const std::set<int>& row : neighbours) {
    columns.insert(columns.end(), row.begin(), row.end());
    row_starts.push_back(columns.size());
  }

  double *stiffness = on_gpu(std::vector<double>(columns.size())), *load = on_gpu(std::vector<double>(NODES)), area;
  assemble<<<(triangles.size() + 127) / 128, 128>>>((int*)on_gpu(triangles), on_gpu(points), on_gpu(row_starts),
                                                    on_gpu(columns), stiffness, load, triangles.size());
  const std::vector<double> matrix = on_host(stiffness, columns.size()), vector = on_host(load, NODES);
  CHECK(cudaMemcpyFromSymbol(&area, total_area, sizeof area));
  printf("area %.17g, digests %016llx %016llx\n", area, digest(matrix), digest(vector));
  if (count > 1) {
    const std::string folder = words[1];
    save(folder + "/points", points), save(folder + "/triangles", triangles);
    save(folder + "/stiffness", matrix), save(folder + "/load", vector);
  }
}
