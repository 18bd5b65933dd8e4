#include "runtime/library.h"

#include <link.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

namespace frit {

void* open_library(const std::string& path, std::string& error) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) error = dlerror();
  return library;
}

std::string file_holding(const void* address) {
  Dl_info info{};
  void* found = nullptr;
  if (dladdr1(address, &info, &found, RTLD_DL_LINKMAP) == 0) return "";
  // The loader has no name for the main program.
  const char* name = static_cast<const link_map*>(found)->l_name;
  llvm::SmallString<256> real;
  return llvm::sys::fs::real_path(*name == '\0' ? "/proc/self/exe" : name, real) ? name : std::string(real);
}

std::vector<std::string> own_library_folders() {
  const std::string file = file_holding(reinterpret_cast<const void*>(&own_library_folders));
  const std::string folder = llvm::sys::path::parent_path(file).str();
  if (folder.empty()) return {};
  return {folder, folder + "/../lib"};
}

}  // namespace frit
