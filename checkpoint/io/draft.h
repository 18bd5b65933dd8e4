#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

// A regular file in the making. Nothing changes at its path until it is committed.
class Draft {
 public:
  explicit Draft(std::string path);
  Draft(const Draft&) = delete;
  ~Draft();

  // From any thread, in any order.
  void write(std::int64_t offset, std::string_view bytes) const;
  void commit();

 private:
  std::string path_;
  std::string target_;  // past any links
  std::string name_;
  int file_ = -1;
  bool has_name_ = false;
};

// Throws the cause in errno: an input Error if the path is at fault, and else a system Error.
[[noreturn]] void fail_to_write(const std::string& path);

}  // namespace frit
