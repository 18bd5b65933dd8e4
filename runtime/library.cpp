#include "runtime/library.h"

#include <link.h>

#include <cstdlib>
#include <memory>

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
  const std::unique_ptr<char, void (*)(void*)> real(realpath(*name == '\0' ? "/proc/self/exe" : name, nullptr),
                                                    std::free);
  return real ? real.get() : name;
}

std::vector<std::string> own_library_folders() {
  const std::string file = file_holding(reinterpret_cast<const void*>(&own_library_folders));
  const std::size_t slash = file.rfind('/');
  if (slash == std::string::npos) return {};
  const std::string folder = file.substr(0, slash);
  return {folder, folder + "/../lib"};
}

}  // namespace frit
