// Follows which image each of the program's modules and libraries was loaded from.
#pragma once

#include <fstream>
#include <sstream>

#include "../allocations.h"
#include "../launch.h"
#include "fatbin.h"

inline std::optional<std::string> contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::ostringstream bytes;
  if (!(bytes << file.rdbuf())) return {};
  return bytes.str();
}

class Images {
 public:
  // For a call that has succeeded.
  void after(CUpti_CallbackId call, const void* parameters) {
    switch (call) {
      case CALL(cuLibraryLoadData):
        return add(*PARAMETERS(cuLibraryLoadData).library, PARAMETERS(cuLibraryLoadData).code);
      case CALL(cuModuleLoadData):
      case CALL(cuModuleLoadDataEx):
      case CALL(cuModuleLoadFatBinary):  // the others begin alike
        return add(*PARAMETERS(cuModuleLoadData).module, PARAMETERS(cuModuleLoadData).image);
      case CALL(cuLibraryLoadFromFile):
        return add_file(*PARAMETERS(cuLibraryLoadFromFile).library, PARAMETERS(cuLibraryLoadFromFile).fileName);
      case CALL(cuModuleLoad):
        return add_file(*PARAMETERS(cuModuleLoad).module, PARAMETERS(cuModuleLoad).fname);
      case CALL(cuLibraryGetModule):
        return share(*PARAMETERS(cuLibraryGetModule).pMod, PARAMETERS(cuLibraryGetModule).library);
      case CALL(cuLibraryGetKernel):
        return share(*PARAMETERS(cuLibraryGetKernel).pKernel, PARAMETERS(cuLibraryGetKernel).library);
      case CALL(cuKernelGetFunction):
        return share(*PARAMETERS(cuKernelGetFunction).pFunc, PARAMETERS(cuKernelGetFunction).kernel);
      case CALL(cuModuleUnload):
      case CALL(cuLibraryUnload):
        return unload(*(void* const*)parameters);  // the first of each
    }
  }

  // Null if its load was not seen.
  std::shared_ptr<Image> of(Launch& launch) {
    CUmodule module = nullptr;
    DRIVER(cuFuncGetModule)(&module, launch.function());
    CUlibrary library = nullptr;
    static auto library_of = (CUresult(*)(CUlibrary*, CUkernel))dlsym(driver_library(), "cuKernelGetLibrary");  // 12.5
    if (library_of && launch.function() != launch.handle) library_of(&library, (CUkernel)launch.handle);
    std::lock_guard guard(lock_);
    for (void* handle : {(void*)library, (void*)launch.handle, (void*)module}) {
      if (auto known = by_handle_.find(handle); known != by_handle_.end()) return known->second;
    }
    return nullptr;
  }

 private:
  void add(void* handle, const void* image) {
    auto loaded = std::make_shared<Image>((const char*)image);
    std::lock_guard guard(lock_);
    by_handle_[handle] = loaded;
  }

  void add_file(void* handle, const char* path) {
    if (std::optional<std::string> image = contents_of(path)) add(handle, image->c_str());
  }

  void share(void* handle, void* owner) {
    std::lock_guard guard(lock_);
    if (auto known = by_handle_.find(owner); known != by_handle_.end())
      by_handle_[handle] = known->second;
    else
      by_handle_.erase(handle);
  }

  // The driver may give its handles to others now.
  void unload(void* handle) {
    std::lock_guard guard(lock_);
    auto known = by_handle_.find(handle);
    if (known == by_handle_.end()) return;
    std::shared_ptr<Image> image = known->second;
    image->is_unloaded = true;
    for (auto each = by_handle_.begin(); each != by_handle_.end();) {
      each = each->second == image ? by_handle_.erase(each) : std::next(each);
    }
  }

  std::mutex lock_;
  std::map<void*, std::shared_ptr<Image>> by_handle_;
};
