// The PTX in an image that a program loads: a fat binary, a cubin, or PTX itself.
#pragma once

#include <elf.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <string_view>

#include "../support.h"

namespace fatbin {

constexpr uint32_t WRAPPER_MAGIC = 0x466243b1, MAGIC = 0xba55ed50;
constexpr uint16_t PTX = 1;
constexpr u64 LZ4 = 0x2000, ZSTD = 0x8000, FOR_ONE_GPU = 0x100000, FOR_A_FAMILY = 0x200000;

// What nvcc puts around a fat binary in a program. It stays there while its module is loaded.
struct Wrapper {
  uint32_t magic, version;
  const char* fatbin;
  const char* const* linked_from;  // in version 2, up to a null
};

struct Header {
  uint32_t magic;
  uint16_t version, header_bytes;
  u64 bytes;
};

struct EntryHeader {
  uint16_t kind, version;
  uint32_t header_bytes;
  u64 padded_bytes;
  uint32_t compressed_bytes, unused[2], arch, name[2];
  u64 flags, reserved, plain_bytes;
};

template <class T>
T read(const char* at) {
  T value;
  memcpy(&value, at, sizeof value);
  return value;
}

// NVIDIA uses the standard formats, whose libraries come with every common Linux.
template <class Function>
Function* from_system(const std::string& library, const char* name) {
  void* loaded = dlopen(library.c_str(), RTLD_NOW);
  if (!loaded) throw Skip("its PTX cannot be unpacked without " + library + ". Install that library");
  return (Function*)dlsym(loaded, name);
}

struct Ptx {
  std::string arch;  // such as "90a"; empty for PTX that is an image of its own
  std::string stored;
  u64 compression = 0, plain_bytes = 0;

  const std::string& text() {
    if (compression) stored = unpacked(), compression = 0;
    if (size_t end = stored.find('\0'); end != stored.npos) stored.resize(end);
    return stored;
  }

  std::string unpacked() const {
    std::string plain(plain_bytes, 0);
    u64 bytes;
    if (compression == ZSTD) {
      auto unpack = from_system<size_t(void*, size_t, const void*, size_t)>("libzstd.so.1", "ZSTD_decompress");
      bytes = unpack(plain.data(), plain.size(), stored.data(), stored.size());
    } else {
      auto unpack = from_system<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe");
      bytes = unpack(stored.data(), plain.data(), stored.size(), plain.size());
    }
    if (bytes != plain_bytes) throw Skip("its PTX is packed in an unknown format. Compile it with --no-compress");
    return plain;
  }
};

struct Contents {
  std::vector<Ptx> ptx;
  std::set<std::string> archs;  // also those of its cubins
};

inline bool is_wrapper(const char* image) { return read<uint32_t>(image) == WRAPPER_MAGIC; }

inline void collect(const char* image, Contents& found) {
  if (!memcmp(image, ELFMAG, SELFMAG)) return;  // a cubin
  if (is_wrapper(image)) {
    auto wrapper = read<Wrapper>(image);
    collect(wrapper.fatbin, found);
    for (auto part = wrapper.linked_from; wrapper.version == 2 && part && *part; ++part) collect(*part, found);
    return;
  }
  if (read<uint32_t>(image) != MAGIC) return found.ptx.push_back({"", image});
  auto header = read<Header>(image);
  for (const char *at = image + header.header_bytes, *end = at + header.bytes; at + sizeof(EntryHeader) <= end;) {
    auto entry = read<EntryHeader>(at);
    if (entry.header_bytes < sizeof entry) return;
    u64 compression = entry.flags & (LZ4 | ZSTD), bytes = compression ? entry.compressed_bytes : entry.padded_bytes;
    const char* suffix = entry.flags & FOR_ONE_GPU ? "a" : entry.flags & FOR_A_FAMILY ? "f" : "";
    std::string arch = std::to_string(entry.arch) + suffix;
    found.archs.insert(arch);
    if (entry.kind == PTX) {
      found.ptx.push_back({arch, {at + entry.header_bytes, bytes}, compression, entry.plain_bytes});
    }
    at += entry.header_bytes + entry.padded_bytes;
  }
}

}  // namespace fatbin

class Image {
 public:
  explicit Image(const char* image)
      : is_linked_in(fatbin::is_wrapper(image)), wrapper_(is_linked_in ? image : nullptr) {
    if (!is_linked_in) fatbin::collect(image, contents_);  // the program may free it
  }

  // The shared library that it is part of, if any.
  std::string library() const {
    Dl_info home;
    if (!wrapper_ || !dladdr(wrapper_, &home) || !home.dli_fname) return "";
    std::string path = home.dli_fname, name = path.substr(path.rfind('/') + 1);
    return name.find(".so") == name.npos ? "" : name;
  }

  // The driver gives a kernel's architecture as a number, and prefers the code that is special to the GPU.
  std::string arch_of(int number) {
    std::lock_guard guard(lock_);
    if (wrapper_ && contents_.archs.empty()) fatbin::collect(wrapper_, contents_);  // a large library has thousands
    std::string plain = std::to_string(number);
    for (const std::string& special : {plain + "a", plain + "f"}) {
      if (contents_.archs.count(special)) return special;
    }
    return plain;
  }

  // The PTX that defines the kernel for this virtual architecture. That for another may be other code, by
  // `__CUDA_ARCH__`, with which the host's code does not agree.
  const std::string* ptx_of(const std::string& symbol, int number) {
    std::string arch = arch_of(number);
    std::lock_guard guard(lock_);
    for (fatbin::Ptx& each : contents_.ptx) {
      if ((each.arch.empty() || each.arch == arch) && !definition_of(symbol, each.text()).empty()) return &each.text();
    }
    return nullptr;
  }

  // A quick look that spares most kernels a review. It errs towards yes.
  static bool may_add_floats(const std::string& symbol, std::string_view ptx) {
    std::string_view kernel = definition_of(symbol, ptx);
    if (kernel.find("call") == kernel.npos) return has_suspect_atomic(kernel);
    return has_suspect_atomic(ptx) || uses_code_of_another_file(ptx);
  }

  const bool is_linked_in;
  std::atomic<bool> is_unloaded{false};

 private:
  // Up to the next kernel.
  static std::string_view definition_of(const std::string& symbol, std::string_view ptx) {
    const std::string head = ".entry " + symbol;
    for (size_t at = ptx.find(head); at != ptx.npos; at = ptx.find(head, at + 1)) {
      size_t after = at + head.size();
      std::string_view rest = ptx.substr(after, ptx.find(".entry ", after) - after);
      bool is_whole_name = !rest.empty() && (rest[0] == '(' || isspace(rest[0]));
      if (is_whole_name && rest.find('{') < rest.find(';')) return rest;
    }
    return {};
  }

  static bool has_suspect_atomic(std::string_view ptx) {
    for (std::string_view operation : {"atom.", "red.", "reduce."}) {
      for (size_t at = ptx.find(operation); at != ptx.npos; at = ptx.find(operation, at + 1)) {
        if (at && isalpha(ptx[at - 1])) continue;  // "shared."
        std::string_view opcode = ptx.substr(at, ptx.find_first_of(" \t\n", at) - at);
        for (const char* sign : {"f16", ".f32", ".f64", ".cas", ".exch", ".tensor"}) {
          if (opcode.find(sign) != opcode.npos) return true;
        }
      }
    }
    return false;
  }

  static bool uses_code_of_another_file(std::string_view ptx) {
    for (size_t at = ptx.find(".extern .func"); at != ptx.npos; at = ptx.find(".extern .func", at + 1)) {
      std::string_view line = ptx.substr(at, ptx.find('\n', at) - at);
      if (line.find(" vprintf") == line.npos && line.find(" __assertfail") == line.npos) return true;
    }
    return false;
  }

  std::mutex lock_;
  const char* wrapper_;
  fatbin::Contents contents_;
};
