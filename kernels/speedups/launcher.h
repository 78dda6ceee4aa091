// Launches fingerprint.cu on one GPU, as core/fingerprints/device.py does.
#pragma once

#include "objects.h"

#include "../fingerprint.h"

struct Kernel {
  unsigned long long address, size_per_turn, resident_blocks;

  // One wave, in which all take as many turns.
  unsigned blocks_for(unsigned long long size) const {
    const auto turns = size ? (size - 1) / size_per_turn + 1 : 1;
    const auto turns_of_a_block = (turns - 1) / resident_blocks + 1;
    return (turns - 1) / turns_of_a_block + 1;
  }
};

struct StridedArray : Array {
  Axis layout[MOST_AXES];  // innermost first

  // Takes them from the outermost on, and keeps as few as describe the same array.
  void set_axes(const Axis* given, int count) {
    axes = 0;
    for (const Axis* axis = given + count; axis-- != given;) {
      Axis* inner = axes ? &layout[axes - 1] : nullptr;
      if (inner && axis->stride == static_cast<long long>(inner->size) * inner->stride) inner->size *= axis->size;
      else if (axis->size != 1) layout[axes++] = *axis;
    }
  }
};

// Neighbouring slots of one page. `buffer` is null after an error.
struct Slots {
  Owned buffer;
  Py_ssize_t first, count;
};

class Launcher {
 public:
  // Takes what `Launcher.for_native_code` gives, which must outlive it.
  bool set_up(PyObject* given) {
    return (unused_pages_ = PyList_New(0)) &&
           PyArg_ParseTuple(given, "KKK(KKK)(KKK)nO", &launch_kernel_, &get_context_, &context_, &for_few_.address,
                            &for_few_.size_per_turn, &for_few_.resident_blocks, &for_many_.address,
                            &for_many_.size_per_turn, &for_many_.resident_blocks, &slots_of_a_page_, &next_page_);
  }

  bool is_in_its_context() const {
    unsigned long long current = 0;
    return reinterpret_cast<int (*)(unsigned long long*)>(get_context_)(&current) == 0 && current == context_;
  }

  // Starts on the first arrays: as many as one launch and the page have room for.
  Slots launch(const StridedArray* arrays, Py_ssize_t count, void* stream) {
    if (!make_room()) return {Owned(nullptr), 0, 0};
    if (count > MOST_ARRAYS) count = MOST_ARRAYS;
    if (count > free_slots_) count = free_slots_;
    for (Py_ssize_t number = MOST_STRIDED; number < count; ++number) {
      if (arrays[number].axes) count = number;
    }
    const Kernel& kernel = count <= MOST_STRIDED ? for_few_ : for_many_;
    const Py_ssize_t first = slots_of_a_page_ - free_slots_;
    free_slots_ -= count;

    Launch launch;
    launch.partial = reinterpret_cast<Fingerprint*>(partial_) + first;
    launch.finished = reinterpret_cast<Fingerprint*>(finished_) + first;
    launch.count = count;
    unsigned blocks = 0;
    for (Py_ssize_t number = 0; number < count; ++number) {
      launch.arrays[number] = arrays[number];
      launch.arrays[number].blocks_end = blocks += kernel.blocks_for(arrays[number].size);
      for (int axis = 0; axis < arrays[number].axes; ++axis) launch.axes[number][axis] = arrays[number].layout[axis];
    }
    Owned buffer(Py_NewRef(buffer_));  // another thread may turn the page during the launch
    return {Owned(queue(kernel, blocks, launch, stream) ? Py_NewRef(buffer) : nullptr), first, count};
  }

 private:
  using LaunchKernel = int (*)(unsigned long long, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                               void*, void**, void**);

  // A launch blocks while the GPU's queue is full, and what the GPU waits for may need another Python thread.
  bool queue(const Kernel& kernel, unsigned blocks, Launch& launch, void* stream) const {
    const auto launch_kernel = reinterpret_cast<LaunchKernel>(launch_kernel_);
    void* arguments[] = {&launch};
    PyThreadState* thread = PyEval_SaveThread();
    const int error = launch_kernel(kernel.address, blocks, 1, 1, BLOCK, 1, 1, 0, stream, arguments, nullptr);
    PyEval_RestoreThread(thread);
    if (error) PyErr_Format(PyExc_RuntimeError, "a fingerprint's launch failed with CUDA's error %d", error);
    return !error;
  }

  // To get a page and to let one go run Python code, which lets other threads in. So each is a step of its own.
  bool make_room() {
    while (free_slots_ == 0) {
      if (!(PyList_Size(unused_pages_) ? turn_page() : get_page())) return false;
    }
    return true;
  }

  bool get_page() {
    Owned page(PyObject_CallNoArgs(next_page_));
    return page && PyList_Append(unused_pages_, page) == 0;
  }

  bool turn_page() {
    PyObject* buffer;
    if (!PyArg_ParseTuple(PyList_GetItem(unused_pages_, 0), "OKK", &buffer, &partial_, &finished_)) return false;
    Owned full(buffer_);
    buffer_ = Py_NewRef(buffer), free_slots_ = slots_of_a_page_;
    return PyList_SetSlice(unused_pages_, 0, 1, nullptr) == 0;
  }

  unsigned long long launch_kernel_, get_context_, context_, partial_, finished_;
  Kernel for_few_, for_many_;
  Py_ssize_t slots_of_a_page_, free_slots_;
  PyObject *next_page_, *unused_pages_, *buffer_;
};
