#pragma once

#include <gtest/gtest.h>
#include <llvm/Support/FileSystem.h>

#include <fstream>
#include <sstream>
#include <string>

#include "frit/error.h"

namespace frit {

// A folder that lasts as long as this object.
class Scratch {
 public:
  Scratch() {
    llvm::SmallString<128> path;
    if (const auto error = llvm::sys::fs::createUniqueDirectory("frit-test", path)) throw std::system_error(error);
    folder_ = path.str();
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { llvm::sys::fs::remove_directories(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  // Returns the file's path.
  std::string put(const std::string& name, const std::string& bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  std::string get(const std::string& name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path(name), std::ios::binary).rdbuf();
    return bytes.str();
  }

  int file_count() const {
    int count = 0;
    std::error_code error;
    for (llvm::sys::fs::directory_iterator at(folder_, error), end; at != end; at.increment(error)) ++count;
    return count;
  }

 private:
  std::string folder_;
};

// Whether `action` throws an input Error whose message holds every one of `parts`.
template <class Action>
::testing::AssertionResult refuses(Action action, std::initializer_list<std::string> parts) {
  try {
    action();
  } catch (const Error& error) {
    bool matches = error.kind() == Error::Kind::input;
    for (const std::string& part : parts) matches &= std::string(error.what()).find(part) != std::string::npos;
    return ::testing::AssertionResult(matches) << "the error is: " << error.what();
  }
  return ::testing::AssertionFailure() << "there is no error";
}

// Files put together from the formats' specifications, without checkpoint/io/.
inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  std::string length;
  for (int shift = 0; shift < 64; shift += 8) length += static_cast<char>(header.size() >> shift);
  return length + header + data;
}

inline std::string npy_bytes(const std::string& header, const std::string& data) {
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return "\x93NUMPY" + version_and_length + header + data;
}

inline std::string npy_header(const std::string& descr, const std::string& shape,
                              const std::string& fortran = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }";
}

}  // namespace frit
