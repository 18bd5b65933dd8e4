#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

// Shared libraries that are opened at run time. None is ever closed once it has been used.
namespace frit {

// Null on failure, with the loader's words in `error`.
void* open_library(const std::string& path, std::string& error);

// The real path of the program or library that holds this address.
std::string file_holding(const void* address);

// Where libraries that ship with frit can be: beside the file that holds frit's code, and in ../lib from there.
std::vector<std::string> own_library_folders();

template <class Function>
bool find_symbol(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace frit
