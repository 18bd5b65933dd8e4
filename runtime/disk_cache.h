#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/bytes.h"
#include "runtime/code.h"

namespace frit {

inline constexpr FileKind kCacheEntryKind{"fritcode", "cache entry", 1};

std::string encode_cache_entry(const Code& code);
// An input Error gives the cause, unless the bytes are a whole entry for this key.
Code decode_cache_entry(std::string_view bytes, std::string_view key);

// Compiled code in a folder that any number of processes share, a file for each key. What goes wrong in load(), lock()
// and store() is counted and logged, and is never an error: the caller just compiles.
class DiskCache {
 public:
  // With no folder, or no room, it holds nothing.
  DiskCache(std::string folder, std::uint64_t max_bytes) : folder_(std::move(folder)), max_bytes_(max_bytes) {}
  static DiskCache from_environment();

  const std::string& folder() const { return folder_; }
  std::uint64_t max_bytes() const { return max_bytes_; }
  bool is_enabled() const { return !folder_.empty() && max_bytes_ != 0; }

  std::optional<Code> load(const std::string& key) const;
  void store(const Code& code) const;

  // A program's tuning records, as text that is empty if there are none. Only clear() removes them.
  std::string load_tuning(const std::string& key) const;
  bool store_tuning(const std::string& key, std::string_view text) const;

  // Tells other processes that this one is compiling a key. The system drops it if the process dies.
  class Lock {
   public:
    Lock(const DiskCache& cache, const std::string& key, std::chrono::milliseconds patience = std::chrono::seconds(30));
    Lock(const Lock&) = delete;
    ~Lock();
    bool is_held() const { return file_ >= 0; }

   private:
    std::string path_;
    int file_ = -1;
  };

  // The rest throw a system Error where the folder cannot be read, or a file cannot be removed.
  struct Usage {
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0;
  };
  Usage usage() const;
  // Removes the entries that load() would refuse, and gives a line on each.
  std::vector<std::string> verify() const;
  Usage clear() const;

 private:
  struct File;
  std::string path_of(std::string_view key, std::string_view suffix) const;
  std::optional<std::string> read_bytes(const std::string& path, bool mark_used) const;
  void write_bytes(const std::string& path, std::string_view bytes) const;
  std::optional<Code> read(const std::string& key, bool mark_used) const;
  std::vector<File> own_files() const;
  bool may_be_full_after(std::uint64_t added_bytes) const;
  void trim() const;

  std::string folder_;
  std::uint64_t max_bytes_;
};

}  // namespace frit
