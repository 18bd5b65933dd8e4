#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace frit {

// Read-only bytes that keep alive the mapping or buffer they lie in.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static SharedBytes own(std::string bytes);
  SharedBytes slice(std::size_t start, std::size_t size = std::string_view::npos) const {
    return {view.substr(start, size), owner};
  }
};

// A file's contents. A large file is mapped, so only the pages that are used get read.
SharedBytes read_file(const std::string& path);

// A text file's contents as UTF-8 with no byte order mark. It may be UTF-16 if it has such a mark.
std::string read_text(const std::string& path);

// In any case of letters. `extension` is in lower case, with its dot.
bool has_extension(std::string_view path, std::string_view extension);

// Writes the pieces in order. The file appears whole or not at all, and an earlier one survives a failure.
// A device or a pipe, such as /dev/stdout, is written in place.
void write_file(const std::string& path, std::span<const std::string_view> pieces);

inline void write_file(const std::string& path, std::string_view bytes) { write_file(path, std::span(&bytes, 1)); }

// For before the work starts: an input Error if `path` cannot be written, or is one of `inputs` by any name.
void check_output(const std::string& path, std::span<const std::string> inputs);

}  // namespace frit
