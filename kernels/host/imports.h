// Redirects the calls that one loaded library makes to others. Unlike LD_PRELOAD, it can be done at any time.
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uintptr_t dynamic_entry(const struct link_map* library, int tag) {
  for (const Elf64_Dyn* entry = library->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

static int redirect_in_table(const struct link_map* library, int tag, int size_tag, const char* name, void* function) {
  const Elf64_Sym* symbols = (const Elf64_Sym*)dynamic_entry(library, DT_SYMTAB);
  const char* names = (const char*)dynamic_entry(library, DT_STRTAB);
  const Elf64_Rela* table = (const Elf64_Rela*)dynamic_entry(library, tag);
  const size_t count = dynamic_entry(library, size_tag) / sizeof *table, page = sysconf(_SC_PAGESIZE);
  int redirected = 0;
  for (const Elf64_Rela* entry = table; entry < table + count; ++entry) {
    const size_t symbol = ELF64_R_SYM(entry->r_info);
    if (!symbol || strcmp(names + symbols[symbol].st_name, name)) continue;
    void** slot = (void**)(library->l_addr + entry->r_offset);
    if (mprotect((void*)((uintptr_t)slot / page * page), page, PROT_READ | PROT_WRITE)) continue;
    *slot = function;
    ++redirected;
  }
  return redirected;
}

// Sets `original` first, since another thread may call at once. Gives 0 if the library imports no such function.
static int redirect(void* handle, const char* name, void* function, void** original) {
  struct link_map* library;
  if (dlinfo(handle, RTLD_DI_LINKMAP, &library) || !(*original = dlsym(handle, name))) return 0;
  return redirect_in_table(library, DT_JMPREL, DT_PLTRELSZ, name, function) +
         redirect_in_table(library, DT_RELA, DT_RELASZ, name, function);
}
