// Asks Python what to do with a kernel, once for each content. exact_plan.py describes the answer.
#pragma once

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

#include "images.h"

struct Plan {
  struct Pointer {
    size_t parameter, offset;
  };
  struct Conflict {
    size_t first, second;  // each counts through the pointers and then the variables
    std::string reason;
  };
  struct Room {
    u64 tiles, bytes, target_bytes, threads;
  };

  std::string refusal, copy, folding;
  std::vector<Pointer> pointers;
  std::vector<std::string> variables;
  std::vector<size_t> targets;
  std::vector<Conflict> conflicts, in_place;
  std::vector<Room> rooms;
  bool has_unknown_target = false, may_wait = false, can_run_twice = false;

  // Nothing unless the answer is whole.
  static std::optional<Plan> read(const std::string& answer) {
    Plan plan;
    std::istringstream items(answer);
    size_t length;
    for (std::string key; items >> key >> length && length <= answer.size() && items.ignore();) {
      std::string value(length, 0);
      if (!items.read(value.data(), length)) break;
      if (key == "end") return plan;
      plan.take(key, value);
    }
    return {};
  }

 private:
  void take(const std::string& key, const std::string& value) {
    std::istringstream words(value);
    if (key == "refusal") refusal = value;
    if (key == "copy") copy = value;
    if (key == "folding") folding = value;
    if (key == "variable") variables.push_back(value);
    if (key == "unknown_target") has_unknown_target = true;
    if (key == "may_wait") may_wait = true;
    if (key == "can_run_twice") can_run_twice = true;
    if (key == "target") words >> targets.emplace_back();
    if (key == "pointer") {
      Pointer& pointer = pointers.emplace_back();
      words >> pointer.parameter >> pointer.offset;
    }
    if (key == "room") {
      Room& room = rooms.emplace_back();
      words >> room.tiles >> room.bytes >> room.target_bytes >> room.threads;
    }
    if (key == "conflict" || key == "in_place") {
      Conflict& conflict = (key == "conflict" ? conflicts : in_place).emplace_back();
      getline(words >> conflict.first >> conflict.second >> std::ws, conflict.reason);
    }
  }
};

inline std::vector<char*> null_terminated(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The program's, but for what would load the workbench, or the program's own code, into our Python.
inline std::vector<std::string> environment_for_python() {
  std::vector<std::string> variables = {"PYTHONPATH=" + setting("PYTHONPATH")};
  for (char** each = environ; *each; ++each) {
    bool is_kept = true;
    for (const char* start : {"WORKBENCH_", "CUDA_INJECTION64_PATH=", "LD_PRELOAD=", "PYTHON"}) {
      is_kept &= !starts_with(*each, start);
    }
    if (is_kept) variables.push_back(*each);
  }
  return variables;
}

// The end of the pipe tells when it is done, since the program may wait for all of its children itself.
inline std::string output_of(std::vector<std::string> command, const std::string& input) {
  int given = memfd_create("ptx", MFD_CLOEXEC), output[2];
  if (given < 0 || pipe2(output, O_CLOEXEC)) throw Skip(std::string("Python could not be started: ") + strerror(errno));
  write_all(given, input.data(), input.size());
  lseek(given, 0, SEEK_SET);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, given, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output[1], STDOUT_FILENO);
  std::vector<std::string> environment = environment_for_python();
  pid_t child;
  int failure = posix_spawn(&child, command[0].c_str(), &files, nullptr, null_terminated(command).data(),
                            null_terminated(environment).data());
  posix_spawn_file_actions_destroy(&files);
  close(given), close(output[1]);
  std::string text;
  char part[4096];
  for (ssize_t bytes; (bytes = read(output[0], part, sizeof part)) > 0 || (bytes < 0 && errno == EINTR);) {
    if (bytes > 0) text.append(part, bytes);
  }
  close(output[0]);
  if (failure) throw Skip(command[0] + " could not be started: " + strerror(failure));
  waitpid(child, nullptr, 0);
  return text;
}

// Other processes may be reading it. A folder that cannot be written only costs time.
inline void store(const std::string& path, const std::string& contents) {
  std::string partial = path + ".XXXXXX";
  int file = mkostemp(partial.data(), O_CLOEXEC);
  if (file < 0) return;
  write_all(file, contents.data(), contents.size());
  close(file);
  rename(partial.c_str(), path.c_str());
}

inline Plan plan_for(const std::string& symbol, const std::string& ptx, int gpu_arch, int registers) {
  std::string arch = std::to_string(gpu_arch), count = std::to_string(registers);
  std::hash<std::string> hash;
  std::string path = setting("EXACT") + "/" + std::to_string(hash(ptx)) + "-" + std::to_string(hash(symbol)) + "-" +
                     arch + "-" + count;
  if (std::optional<Plan> cached = Plan::read(contents_of(path).value_or(""))) return *cached;
  const char* program = "workbench.execution.injection.exact_plan";
  std::string answer = output_of({setting("PYTHON"), "-P", "-m", program, symbol, arch, count}, ptx);
  std::optional<Plan> plan = Plan::read(answer);
  if (!plan) throw Skip("its review failed, with the error above");
  store(path, answer);
  return *plan;
}
