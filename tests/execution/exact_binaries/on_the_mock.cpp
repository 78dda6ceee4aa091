// on_the_mock PTX KERNEL... launches kernels through the mock of the driver. Each says that it ran.
// The last digits of what `deposit` writes vary, and so do those of the sum that it prints if SUM is set.
// With LUCKY, that sum repeats under the remedy even where `deposit` itself runs.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "injection/exact/trouble.h"

struct Arrays {
  CUdeviceptr out, x, unused;
};

static int starts;

static void print_sum(double sum) {
  if (getenv("LUCKY") && getenv("WORKBENCH_INJECTION_EXACT")) sum = 1;
  if (getenv("SUM")) printf("sum %.15f\n", sum);
}

extern "C" {
void deposit(Arrays arrays) {
  static int launches;
  std::fill_n((float*)arrays.out, 1024, 1.37f + ++launches * 0x1p-23f);
  puts("deposit"), print_sum(1 + getpid() % 1000 * 1e-15);
}
void tickets(Arrays) { puts("tickets"); }
void integers(Arrays) { puts("integers"); }
void elsewhere(Arrays) { puts("elsewhere"); }
void workbench_exact(Arrays) { puts("copy"), print_sum(1), ++starts; }
void fold(Arrays) { puts("fold"); }
void clear(Arrays) { puts("clear"); }
void settle(void** arguments) {
  if (starts-- != 1) **(Trouble**)arguments[4] = {Trouble::copy_did_not_run, *(unsigned*)arguments[3]};
}
}

int main(int count, char** words) {
  CUmodule module;
  Arrays apart;
  cuInit(0), cuModuleLoad(&module, words[1]);
  cuMemAlloc(&apart.out, 4096), cuMemAlloc(&apart.x, 4096);
  for (char** name = words + 2; name != words + count; ++name) {
    const bool overlaps = !strcmp(*name, "overlapping");
    Arrays arrays = {apart.out, overlaps ? apart.out + 2048 : apart.x};
    void* arguments[] = {&arrays};
    auto kernel = (CUfunction)dlsym(RTLD_DEFAULT, overlaps ? "deposit" : *name);
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  }
  cuCtxSynchronize();
  puts("result");
}
