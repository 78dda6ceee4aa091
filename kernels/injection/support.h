// Calls into the driver and CUPTI, the settings, and the log.
#pragma once

#include <cuda.h>
#include <cupti.h>
#include <cxxabi.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "chunk.h"

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Why a launch cannot be checked, as a clause for the user.
struct Skip : std::runtime_error {
  using runtime_error::runtime_error;
};

// The program's threads may still launch while static objects are destroyed, so ours never are.
template <class T>
T& the() {
  static T* instance = new T;
  return *instance;
}

// Set while we call the driver ourselves, since CUPTI may report those calls too.
inline thread_local bool is_our_call = false;

inline std::string setting(const char* name) {
  const char* value = getenv((std::string("WORKBENCH_INJECTION_") + name).c_str());
  return value ? value : "";
}

// A program that the user runs with a remedy has no log.
inline bool is_logging() { return !setting("FOLDER").empty(); }

inline bool starts_with(const char* name, const char* start) { return !strncmp(name, start, strlen(start)); }

// Nothing is linked, so the library builds and loads where there is no driver.
inline void* driver_library() {
  static void* library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

inline void* cupti_library() {
  static void* library = [] {
    std::string path = setting("CUPTI");
    void* programs_own = dlopen(path.substr(path.rfind('/') + 1).c_str(), RTLD_NOW | RTLD_NOLOAD);
    return programs_own ? programs_own : dlopen(path.c_str(), RTLD_NOW);
  }();
  return library;
}

inline void* exported(void* library, const char* name) {
  void* found = library ? dlsym(library, name) : nullptr;
  if (!found) throw Skip(std::string("the driver or CUPTI is too old to have ") + name);
  return found;
}

inline void require(CUresult result, const char* call) {
  if (result) throw Skip(std::string(call) + " failed with CUDA error " + std::to_string(result));
}

#define TEXT_OF(name) #name
#define FROM(library, name)                                                                     \
  ([] {                                                                                         \
    static auto function = reinterpret_cast<decltype(&name)>(exported(library(), TEXT_OF(name))); \
    return function;                                                                            \
  }())
#define DRIVER(name) FROM(driver_library, name)
#define CUPTI(name) FROM(cupti_library, name)
#define CHECKED(name, ...) require(DRIVER(name)(__VA_ARGS__), #name)
#define CALL(name) CUPTI_DRIVER_TRACE_CBID_##name
#define PARAMETERS(name) (*(const name##_params*)parameters)

// Lets this thread allocate, load and wait while another stream is captured into a graph.
class BesideCaptures {
 public:
  BesideCaptures() { CHECKED(cuThreadExchangeStreamCaptureMode, &mode_); }
  ~BesideCaptures() { DRIVER(cuThreadExchangeStreamCaptureMode)(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

inline std::string demangled(const char* name) {
  char* plain = name[0] == '_' && name[1] == 'Z' ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr) : nullptr;
  std::string text = plain ? plain : name;
  free(plain);
  return text;
}

inline std::string in_folder(const std::string& suffix) {
  return setting("FOLDER") + "/" + std::to_string(getpid()) + suffix;
}

inline void write_all(int file, const void* data, size_t size) {
  for (ssize_t done = 0; size && (done = write(file, data, size)) > 0; size -= done) data = (const char*)data + done;
}

// One line of JSON in this process's log. It is written at once, as the program may end without warning.
class Record {
 public:
  explicit Record(const char* kind) : text_(std::string("{\"kind\":\"") + kind + '"') {}

  Record& with(const char* key, u64 value) { return raw(key, std::to_string(value)); }

  Record& with(const char* key, const std::string& value) {
    std::string quoted = "\"";
    for (unsigned char letter : value) {
      if (letter == '"' || letter == '\\') quoted += '\\';
      quoted += letter < ' ' ? ' ' : letter;
    }
    return raw(key, quoted + '"');
  }

  Record& with(const char* key, const std::vector<u64>& values) {
    std::string list;
    for (u64 value : values) list += (list.empty() ? "" : ",") + std::to_string(value);
    return raw(key, '[' + list + ']');
  }

  void write() {
    if (!is_logging()) return;
    static int file = open(in_folder(".kernels").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    text_ += "}\n";
    write_all(file, text_.data(), text_.size());
  }

 private:
  Record& raw(const char* key, const std::string& value) {
    text_ += std::string(",\"") + key + "\":" + value;
    return *this;
  }

  std::string text_;
};

// For a failure that would leave a wrong result, or a check that only seems to have been made.
[[noreturn]] inline void end_the_program(const std::string& reason) {
  Record("error").with("reason", reason).write();
  fflush(stdout);
  dprintf(STDERR_FILENO, "workbench: error: %s.\n", reason.c_str());
  _exit(2);
}
