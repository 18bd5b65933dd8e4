#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

// A regular file that appears whole or not at all: nothing changes at its path until it is committed.
class AtomicFile {
 public:
  // For a user's file. A link at the path is followed, an earlier file's mode is kept, and commit() waits for the disk.
  explicit AtomicFile(std::string path);

  // For a file that can be made again, such as a cache entry. It replaces whatever is at the path, even a link, and
  // commit() does not wait for the disk. What a killed process leaves starts with `path` and ends with kLeftoverSuffix.
  struct Disposable {
    mode_t mode;
  };
  AtomicFile(std::string path, Disposable how);
  static constexpr std::string_view kLeftoverSuffix = ".frit-draft";

  AtomicFile(const AtomicFile&) = delete;
  ~AtomicFile();

  // From any thread, in any order.
  void write(std::int64_t offset, std::string_view bytes) const;
  void commit();

 private:
  void create(mode_t mode);

  std::string path_;
  std::string target_;     // what commit() replaces
  std::string temporary_;  // the name that it is renamed from
  bool is_durable_;
  int file_ = -1;
  bool has_name_ = false;
};

// Throws the cause in errno: an input Error if the path is at fault, and else a system Error.
[[noreturn]] void fail_to_write(const std::string& path);

}  // namespace frit
