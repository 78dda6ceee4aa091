// Our own kernels and buffers in one of the program's contexts.
#pragma once

#include <algorithm>
#include <future>
#include <map>
#include <memory>
#include <thread>

#include "allocations.h"

constexpr u64 CHUNK_BYTES = 1 << 20;

class Buffer {
 public:
  u64 reserve(u64 bytes) {
    if (bytes <= bytes_) return address_;
    release();
    for (u64 wanted : {bytes + bytes / 4, bytes}) {
      if (!DRIVER(cuMemAlloc)(&address_, wanted)) return bytes_ = wanted, address_;
    }
    throw Skip("there is too little room on the GPU for a copy of the program's memory");
  }

  template <class T>
  u64 upload(const std::vector<T>& items) {
    if (!items.empty())
      CHECKED(cuMemcpyHtoD, reserve(items.size() * sizeof(T)), items.data(), items.size() * sizeof(T));
    return address_;
  }

  void release() {
    if (bytes_) DRIVER(cuMemFree)(address_);
    bytes_ = 0;
  }

  u64 bytes() const { return bytes_; }

 private:
  CUdeviceptr address_ = 0;
  u64 bytes_ = 0;
};

inline std::vector<Chunk> chunks_of(const std::vector<Allocation>& allocations) {
  std::vector<Chunk> chunks;
  for (const Allocation& each : allocations) {
    for (u64 at = 0; at < each.bytes; at += CHUNK_BYTES) {
      chunks.push_back({each.address + at, 0, std::min(CHUNK_BYTES, each.bytes - at), (each.number << 40) + at});
    }
  }
  return chunks;
}

// Gives each chunk a place in `buffer` for its copy.
inline std::vector<Chunk> placed(std::vector<Chunk> chunks, Buffer& buffer) {
  u64 total = 0;
  for (Chunk& chunk : chunks) chunk.saved = total, total += (chunk.bytes + 255) / 256 * 256;
  u64 start = buffer.reserve(total);
  for (Chunk& chunk : chunks) chunk.saved += start;
  return chunks;
}

class Gpu {
 public:
  CUdevice device = 0;
  Buffer before, result;
  std::vector<std::unique_ptr<Buffer>> host_copies;

  explicit Gpu(CUcontext context) : context_(context) {
    char name[256];
    CHECKED(cuCtxGetDevice, &device);
    CHECKED(cuDeviceGetName, name, sizeof name, device);
    Record("gpu").with("name", name).write();
  }

  int attribute(CUdevice_attribute which) {
    int value = 0;
    CHECKED(cuDeviceGetAttribute, &value, which, device);
    return value;
  }

  // Whether all work ends in time. Another thread does the waiting, since a kernel may wait for this one to go on.
  bool falls_idle_within(Clock::duration time) {
    if (waiting_.valid() && waiting_.wait_for(0s) != std::future_status::ready) return false;
    std::packaged_task<CUresult()> wait([context = context_] {
      is_our_call = true;
      DRIVER(cuCtxSetCurrent)(context);
      return DRIVER(cuCtxSynchronize)();
    });
    waiting_ = wait.get_future();
    std::thread(std::move(wait)).detach();
    if (waiting_.wait_for(time) != std::future_status::ready) return false;
    require(waiting_.get(), "A kernel");
    return true;
  }

  // Returns, for each range, a saved word that points into it, or else 0.
  std::vector<u64> save(const std::vector<Chunk>& chunks, const std::vector<Range>& ranges = {}) {
    u64 on_device = ranges_.upload(ranges);
    int count = ranges.size();
    return over("save", chunks, count, {&on_device, &count});
  }

  // The same, for chunks that have been given no place for a copy.
  std::vector<u64> pointers_in(const std::vector<Chunk>& chunks, const std::vector<Range>& ranges) {
    return save(chunks, ranges);
  }

  std::vector<u64> changes(const std::vector<Chunk>& chunks) { return compare(chunks, false); }
  std::vector<u64> restore(const std::vector<Chunk>& chunks) { return compare(chunks, true); }

  std::vector<u64> digests(const std::vector<Chunk>& chunks) {
    Range pointers = pointer_range();
    return over("digest", chunks, chunks.size(), {&pointers.begin, &pointers.end});
  }

  void fill_shared(unsigned value, CUstream stream) {
    int bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), words = bytes / 4;
    CUfunction fill = kernel("fill_shared");
    CHECKED(cuFuncSetAttribute, fill, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
    void* arguments[] = {&value, &words};
    int blocks = 2 * attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    CHECKED(cuLaunchKernel, fill, blocks, 1, 1, 1024, 1, 1, bytes, stream, arguments, nullptr);
  }

  // Our copies are kept from one replay to the next only while the program has plenty of room.
  void leave_room_for(u64 bytes) {
    size_t free = 0, total = 0;
    if (!before.bytes() || DRIVER(cuMemGetInfo)(&free, &total) || (free > total / 2 && free - total / 2 > bytes))
      return;
    before.release(), result.release();
  }

 private:
  std::vector<u64> compare(const std::vector<Chunk>& chunks, int restore) {
    return over("compare", chunks, chunks.size(), {&restore});
  }

  std::vector<u64> over(const char* name, const std::vector<Chunk>& chunks, size_t results, std::vector<void*> more) {
    std::vector<u64> found(std::max<size_t>(results, 1));
    if (!chunks.empty()) {
      u64 table = table_.upload(chunks), output = output_.upload(found);
      more.insert(more.begin(), {&table, &output});
      CHECKED(cuLaunchKernel, kernel(name), chunks.size(), 16, 1, 256, 1, 1, 0, nullptr, more.data(), nullptr);
      CHECKED(cuMemcpyDtoH, found.data(), output, found.size() * sizeof(u64));
    }
    found.resize(results);
    return found;
  }

  CUfunction kernel(const char* name) {
    if (!module_) {
      int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
      int minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
      CHECKED(cuModuleLoad, &module_, (setting("FOLDER") + "/sm_" + std::to_string(10 * major + minor)).c_str());
    }
    CUfunction function;
    CHECKED(cuModuleGetFunction, &function, module_, name);
    return function;
  }

  CUcontext context_;
  CUmodule module_ = nullptr;
  Buffer table_, output_, ranges_;
  std::future<CUresult> waiting_;
};

class Gpus {
 public:
  Gpu& of(CUcontext context) {
    std::lock_guard guard(lock_);
    return all_.try_emplace(context, context).first->second;
  }

  void forget(CUcontext context) {
    std::lock_guard guard(lock_);
    all_.erase(context);
  }

 private:
  std::mutex lock_;
  std::map<CUcontext, Gpu> all_;
};
