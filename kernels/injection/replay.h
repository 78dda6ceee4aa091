// Runs a kernel again from the memory that it started with, and tells whether it writes the same bits.
//
// The program's own launch comes first, and its result is what the program goes on with. A kernel that waits for
// later work is thus found out before anything has been changed.
#pragma once

#include <set>

#include "check.h"
#include "reach.h"

// The driver prints for a kernel, and would do so again for each replay.
class SilencedOutput {
 public:
  SilencedOutput() {
    fflush(stdout);
    int nowhere = open("/dev/null", O_WRONLY);
    usual_ = dup(STDOUT_FILENO);
    dup2(nowhere, STDOUT_FILENO), close(nowhere);
  }

  ~SilencedOutput() {
    fflush(stdout);
    dup2(usual_, STDOUT_FILENO), close(usual_);
  }

 private:
  int usual_;
};

class Replay : public Check {
  using Digests = std::vector<u64>;  // one for each chunk that the kernel writes

  static constexpr unsigned NAN_OF_ANY_WIDTH = 0x7ff87ff8;
  static constexpr int SHARED_FILL_PAIRS = 5, MOST_SAMPLED_CHUNKS = 4, SAMPLING_TRIES = 12;

 public:
  // `varies` is set if the kernel turns out to.
  Replay(Launch& launch, Gpu& gpu, bool is_from_pytorch, bool& varies)
      : launch_(launch), gpu_(gpu), varies_(varies), reach_(launch, gpu, is_from_pytorch) {
    save();
    reach_.on_host.start();
  }

  void finish(Clock::duration took) override {
    if (reach_.on_host.has_changed()) throw Skip("it may write to ordinary host memory, which is not saved");
    patience_ = 20 * took + 5s;
    Digests first = find_written();
    std::vector<Chunk> result = placed(written_, gpu_.result);
    gpu_.save(result);
    Record record("replayed");
    record.with("launch", launch_.number);
    try {
      std::optional<SilencedOutput> silence;
      if (reach_.prints) silence.emplace();
      replay(first, took < 2ms ? 11 : 4, record);
      gpu_.restore(result);
    } catch (const Skip& failure) {  // the program's memory is lost, so it must not go on
      Record("fatal").with("launch", launch_.number).with("reason", failure.what()).with("shared", is_filling_).write();
      _exit(70);
    }
    record.write();
    for (auto& buffer : gpu_.host_copies) buffer->release();
    gpu_.leave_room_for(0);
  }

 private:
  // Other threads may be writing to memory that the host shares, so of that only what pointers lead to is saved.
  void save() {
    std::vector<Allocation> on_device, shared;
    for (const Allocation& each : reach_.to_save) (each.is_shared_with_host() ? shared : on_device).push_back(each);
    std::vector<Chunk> next = on_device_ = placed(chunks_of(on_device), gpu_.before);
    for (size_t round = 0;; ++round) {
      std::vector<Range> ranges;
      for (const Allocation& each : shared) ranges.push_back({each.address, each.end()});
      std::vector<u64> is_pointed_to = gpu_.save(next, ranges);
      std::vector<Allocation> reached, others;
      for (size_t i = 0; i < shared.size(); ++i) {
        bool is_given = points_into(reach_.arguments, shared[i].address, shared[i].bytes) ||
                        points_into(reach_.constants, shared[i].address, shared[i].bytes);
        (is_pointed_to[i] || is_given ? reached : others).push_back(shared[i]);
      }
      if (reached.empty()) return;
      if (gpu_.host_copies.size() == round) gpu_.host_copies.push_back(std::make_unique<Buffer>());
      next = placed(chunks_of(reached), *gpu_.host_copies[round]);
      shared_with_host_.insert(shared_with_host_.end(), next.begin(), next.end());
      shared = others;
    }
  }

  // Returns the first result, or nothing if a thread of the host may have had a part in it.
  Digests find_written() {
    Digests first;
    auto add = [&](const std::vector<Chunk>& chunks, const Digests& changes) {
      for (size_t i = 0; i < chunks.size(); ++i) {
        if (changes[i]) written_.push_back(chunks[i]), first.push_back(changes[i]);
      }
    };
    add(on_device_, gpu_.changes(on_device_));
    size_t on_device = first.size();
    Digests on_host = gpu_.changes(shared_with_host_);
    add(shared_with_host_, on_host);
    if (first.size() == on_device) return first;
    std::this_thread::sleep_for(2ms);
    if (gpu_.changes(shared_with_host_) != on_host)
      throw Skip("the host is writing to memory that it shares with the kernel");
    return {};
  }

  void replay(const Digests& first, int times, Record& record) {
    std::set<Digests> results;
    if (first.size() == written_.size())
      results.insert(first), record.with("runs", times + 1);
    else
      record.with("runs", times);
    gpu_.restore(written_);
    for (int i = 0; i < times; ++i) run(), results.insert(gpu_.restore(written_));
    bool reads_unwritten = reads_unwritten_shared_memory();
    if (results.size() > 1 && !reads_unwritten) sample(*results.begin(), *results.rbegin(), record);
    // Only what the first launch wrote was looked at above, but a replay may have written elsewhere too.
    Digests elsewhere = gpu_.restore(on_device_);
    bool has_strayed = std::any_of(elsewhere.begin(), elsewhere.end(), [](u64 digest) { return digest; });
    u64 distinct = std::max<u64>(results.size(), has_strayed || reads_unwritten ? 2 : 1);
    record.with("distinct", distinct).with("shared", reads_unwritten);
    record.with("has_shared_memory", launch_.has_shared_memory());
    varies_ = distinct > 1;
  }

  void run() {
    require(launch_.again(), "A replay");
    CUresult state;
    for (auto end = Clock::now() + patience_;
         (state = DRIVER(cuStreamQuery)(launch_.stream)) == CUDA_ERROR_NOT_READY;) {
      if (Clock::now() > end) throw Skip("a replay of it did not end, so it waits for other work");
    }
    require(state, "A replay");
    CHECKED(cuCtxSynchronize);  // has the driver print now
  }

  bool reads_unwritten_shared_memory() {
    if (!launch_.has_shared_memory()) return false;
    std::set<Digests> after_zero, after_nan;
    auto after = [&](unsigned fill) {
      gpu_.fill_shared(fill, launch_.stream);  // with no pause after it, in which another process could take its turn
      is_filling_ = true, run(), is_filling_ = false;
      return gpu_.restore(written_);
    };
    for (int pair = 0; pair < SHARED_FILL_PAIRS; ++pair) {
      after_nan.insert(after(NAN_OF_ANY_WIDTH)), after_zero.insert(after(0));
      if (after_zero == after_nan || after_zero.size() + after_nan.size() > 2) return false;
    }
    return true;
  }

  // Writes two versions of the first stretch that varies to files, and logs where the arguments point.
  void sample(const Digests& one, const Digests& other, Record& record) {
    size_t first = std::mismatch(one.begin(), one.end(), other.begin()).first - one.begin();
    u64 address = written_[first].address, bytes = 0;
    for (size_t i = first; i < std::min(written_.size(), first + MOST_SAMPLED_CHUNKS); ++i) {
      if (written_[i].address == address + bytes) bytes += written_[i].bytes;
    }
    std::set<std::string> versions;
    for (int tries = 0; tries < SAMPLING_TRIES && versions.size() < 2; ++tries) {
      std::string version(bytes, 0);
      run();
      CHECKED(cuMemcpy, (CUdeviceptr)version.data(), address, bytes);
      versions.insert(version), gpu_.restore(written_);
    }
    if (versions.size() < 2) return;
    int file = open(in_folder("." + std::to_string(launch_.number) + ".values").c_str(), O_WRONLY | O_CREAT, 0600);
    for (const std::string& version : versions) write_all(file, version.data(), bytes);
    close(file);
    auto& saved = reach_.to_save;
    auto home = std::find_if(saved.begin(), saved.end(), [&](auto& each) { return each.holds(address); });
    std::vector<u64> pointers;
    for (const std::string& argument : reach_.arguments) {
      pointers.push_back(argument.size() == 8 && home->holds(word_at(argument, 0)) ? word_at(argument, 0) : 0);
    }
    record.with("address", address).with("end", home->end()).with("pointers", pointers);
  }

  Launch& launch_;
  Gpu& gpu_;
  bool& varies_;
  Reach reach_;
  std::vector<Chunk> on_device_, shared_with_host_, written_;
  Clock::duration patience_;
  bool is_filling_ = false;
};
