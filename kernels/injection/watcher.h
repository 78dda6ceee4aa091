// Logs the program's launches, and chooses those to check.
#pragma once

#include <csignal>
#include <fstream>
#include <shared_mutex>

#include "digests.h"
#include "replay.h"

enum class Mode { paused, replay, digests };

// What a Python program tells us.
struct Python {
  int signal = 0, stacks_file = -1;  // on this signal, it writes the calling thread's stack to that file
};

// What the replays of an operation leave to those of its kernels. This mirrors `Checked` in agent.py.
enum class Checked { no, earlier, now, now_and_elementwise };

struct Operation {
  u64 number = 0, site = 0;  // from 1; a site is an operation at one line, on tensors of one shape
  bool is_a_replay = false;
  Checked checked = Checked::no;
};

inline thread_local Operation current_operation;

class Watcher {
  static constexpr u64 MOST_SHAPES = 32, MOST_STACKS = 20000;

  // The launches of one kernel with one grid and block, from one site.
  struct Group {
    u64 number, launches = 0, next_sample = 1;
    bool is_covered = false;  // by a replay of one of them, or of their operation
    bool varies = false;
  };

  struct Kernel {
    u64 shapes = 0, launches = 0;
    std::string why_skipped;
    const Group* last_replayed = nullptr;
  };

 public:
  std::atomic<Mode> mode{Mode::paused};
  std::atomic<int> captures{0}, surfaces{0};
  std::atomic<bool> has_replayed{false};
  Python python;
  // Shared by each call that puts work on the GPU or changes its memory, and held alone during a check.
  std::shared_timed_mutex gate;

  void read_skipped() {
    std::ifstream file(setting("FOLDER") + "/skipped");
    for (std::string symbol, reason; getline(file, symbol) && getline(file, reason);)
      kernels_[symbol].why_skipped = reason;
  }

  // Returns whether the launch is being checked. The gate is then held until `after`.
  bool before(Launch&& launch) {
    if (mode == Mode::paused || current_operation.is_a_replay || is_capturing(launch.stream)) return false;
    Group* group = log(launch);
    if (!group) return false;
    try {
      the<Gpus>().of(launch.context);  // logs its name
      require_checkable(launch);
      std::unique_lock alone(gate, 1s);
      if (!alone) throw Skip("another thread was waiting for the GPU");
      if (captures) throw Skip("a graph was being captured");
      launch_ = std::move(launch);
      start(*group);
      alone.release();
      return true;
    } catch (const Skip& reason) {
      skip(launch.number, reason.what());
      return false;
    }
  }

  void after(bool has_succeeded) {
    std::unique_lock alone(gate, std::adopt_lock);
    std::unique_ptr<Check> check = std::move(check_);
    try {
      if (!has_succeeded) throw Skip("the launch failed");
      if (!the<Gpus>().of(launch_.context).falls_idle_within(2s)) {
        const char* reason = "it did not end within 2 s: it waits for other work, or is too long to replay";
        std::lock_guard guard(lock_);
        kernels_[launch_.symbol].why_skipped = reason, may_be_waiting_ = true;
        throw Skip(reason);
      }
      check->finish(Clock::now() - started_);
    } catch (const Skip& reason) {
      skip(launch_.number, reason.what());
    }
  }

  bool may_be_waiting() const { return may_be_waiting_; }

 private:
  // Returns the launch's group, if it is due for a check: launches 1, 2, 4, 8 and so on of each are.
  Group* log(Launch& launch) {
    std::lock_guard guard(lock_);
    Kernel& kernel = kernels_[launch.symbol];
    auto key = std::make_tuple(&kernel, launch.grid, launch.block, current_operation.site);
    auto [entry, is_new] = groups_.try_emplace(key, Group{groups_.size()});
    Group& group = entry->second;
    if (is_new) {
      Record record("kernel");
      record.with("symbol", launch.symbol).with("name", demangled(launch.symbol.c_str()));
      record.with("grid", launch.grid).with("block", launch.block).write();
      if (++kernel.shapes > MOST_SHAPES && !current_operation.site) group.next_sample = 2;  // as for data of any size
    }
    launch.number = launches_++;
    Record("launch").with("group", group.number).with("operation", current_operation.number).write();
    may_be_waiting_ = may_be_waiting_ || !kernel.why_skipped.empty();
    bool is_due = ++group.launches >= group.next_sample;
    if (is_due) group.next_sample = 2 * group.launches;
    is_due |= __builtin_popcountll(++kernel.launches) == 1;
    Checked checked = current_operation.checked;
    group.is_covered |= checked == Checked::now_and_elementwise ||
                        (checked == Checked::now && kernel.last_replayed && !kernel.last_replayed->varies);
    is_due &= checked == Checked::no || !group.is_covered;
    if (mode == Mode::replay && (!is_due || group.varies)) return nullptr;
    if (python.signal && stacks_++ < MOST_STACKS) {
      dprintf(python.stacks_file, "#%d %llu\n", getpid(), launch.number);
      raise(python.signal);
    }
    return &group;
  }

  void require_checkable(const Launch& launch) {
    std::lock_guard guard(lock_);
    const std::string& reason = kernels_[launch.symbol].why_skipped;
    if (!reason.empty()) throw Skip(reason);
    for (const char* sign : {"nccl", "nvshmem", "DelayKernel"}) {
      if (launch.symbol.find(sign) != std::string::npos) may_be_waiting_ = true, throw Skip("it waits for other work");
    }
    if (mode == Mode::digests) return;
    if (!launch.handle) throw Skip("the kernels in a CUDA graph cannot be replayed one by one");
    if (surfaces) throw Skip("the program has a surface, whose memory cannot be saved");
  }

  void start(Group& group) {
    Gpu& gpu = the<Gpus>().of(launch_.context);
    if (!gpu.falls_idle_within(may_be_waiting_ ? 200ms : 20s))
      throw Skip("earlier work was still running, and may wait for it");
    may_be_waiting_ = false, has_replayed = mode == Mode::replay;
    if (mode == Mode::replay)
      check_ = std::make_unique<Replay>(launch_, gpu, current_operation.number != 0, group.varies);
    else
      check_ = std::make_unique<Digests>(launch_, gpu);
    std::lock_guard guard(lock_);
    if (mode == Mode::replay) group.is_covered = true, kernels_[launch_.symbol].last_replayed = &group;
    started_ = Clock::now();
  }

  static void skip(u64 launch, const char* reason) {
    the<HostWrites>().any = true;
    Record("skipped").with("launch", launch).with("reason", reason).write();
  }

  std::mutex lock_;
  std::map<std::string, Kernel> kernels_;
  std::map<std::tuple<Kernel*, std::vector<u64>, std::vector<u64>, u64>, Group> groups_;
  u64 launches_ = 0, stacks_ = 0;
  std::atomic<bool> may_be_waiting_{false};  // whether a kernel that waits for other work may be running
  // These belong to whoever holds the gate alone.
  Launch launch_;
  std::unique_ptr<Check> check_;
  Clock::time_point started_;
};
