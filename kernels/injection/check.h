// What is done around a launch.
#pragma once

#include "gpu.h"
#include "launch.h"

// It is made just before the launch, with the GPU idle and the program's other threads held back.
class Check {
 public:
  virtual ~Check() = default;

  // Once the launch has ended, which took so long.
  virtual void finish(Clock::duration took) = 0;
};
