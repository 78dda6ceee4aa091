// What a kernel's module holds beside code: `__device__` and `__constant__` variables, and calls to printf or malloc.
#pragma once

#include <elf.h>

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "support.h"

struct ModuleContents {
  std::map<std::string, u64> variables;  // with their sizes
  std::vector<std::string> constants;    // those that are large enough to hold a pointer
  bool prints = false, allocates = false;
};

// The driver cannot list a module's variables, so their names are read from its ELF image as it is loaded.
class Modules {
 public:
  void read(const char* image, size_t size) {
    auto* header = (const Elf64_Ehdr*)image;
    if (size < sizeof *header || memcmp(image, ELFMAG, SELFMAG)) return;
    if (header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) > size) return;
    auto* sections = (const Elf64_Shdr*)(image + header->e_shoff);
    const char* section_names = image + sections[header->e_shstrndx].sh_offset;
    auto contents = std::make_shared<ModuleContents>();
    std::lock_guard guard(lock_);
    for (auto* table = sections; table != sections + header->e_shnum; ++table) {
      if (table->sh_type != SHT_SYMTAB) continue;
      auto* symbols = (const Elf64_Sym*)(image + table->sh_offset);
      for (auto* each = symbols; each != symbols + table->sh_size / sizeof *each; ++each) {
        std::string_view name = image + sections[table->sh_link].sh_offset + each->st_name;
        if (each->st_shndx == SHN_UNDEF) {
          contents->prints |= name == "vprintf";
          contents->allocates |= name == "malloc" || name == "free";
        } else if (ELF64_ST_TYPE(each->st_info) == STT_FUNC) {
          by_kernel_.emplace(std::hash<std::string_view>()(name), contents);
        } else if (each->st_shndx < header->e_shnum && each->st_size && !is_literal(name)) {
          std::string_view section = section_names + sections[each->st_shndx].sh_name;
          if (ELF64_ST_TYPE(each->st_info) == STT_SECTION) continue;
          if (section.find(".nv.global") == 0) contents->variables[std::string(name)] = each->st_size;
          if (section == ".nv.constant3" && each->st_size >= 8) contents->constants.emplace_back(name);
        }
      }
    }
  }

  // Of each module that has a kernel of this name.
  std::vector<ModuleContents> with_kernel(std::string_view name) {
    std::lock_guard guard(lock_);
    std::vector<ModuleContents> found;
    auto [each, end] = by_kernel_.equal_range(std::hash<std::string_view>()(name));
    for (; each != end; ++each) found.push_back(*each->second);
    return found;
  }

 private:
  static bool is_literal(std::string_view name) {
    return name.find("$str") == 0 || name.find("__unnamed_") == 0 || name.find("__cudart_") == 0;
  }

  std::mutex lock_;
  std::multimap<size_t, std::shared_ptr<ModuleContents>> by_kernel_;
};
