#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The encoding of frit's own files, as docs/bundle-format.md gives it.
namespace frit {

class ByteWriter {
 public:
  void integer(std::int64_t value);
  void text(std::string_view value);
  template <class Range, class WriteItem>
  void list(const Range& items, WriteItem write_item) {
    integer(static_cast<std::int64_t>(std::size(items)));
    for (const auto& item : items) write_item(item);
  }
  void texts(const std::vector<std::string>& values);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Whatever does not fit is an input Error.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::int64_t integer();
  // An integer in [0, limit).
  int index(std::int64_t limit, std::string_view what);
  bool flag() { return index(2, "flag") != 0; }
  std::string text();
  template <class ReadItem>
  auto list(ReadItem read_item) {
    std::vector<decltype(read_item())> items;
    for (std::size_t left = length(); left > 0; --left) items.push_back(read_item());
    return items;
  }
  std::vector<std::string> texts();
  void expect_end() const;

 private:
  std::size_t length();
  std::string_view rest_;
};

struct FileKind {
  std::string_view magic;  // 8 bytes
  std::string_view name;
  std::uint32_t version;  // the latest
};

// Puts the magic, the version, the length and a checksum before the payload.
std::string seal(const FileKind& kind, std::string_view payload);

// The payload. An input Error gives the cause if the file is of another kind, too new, cut short or changed.
std::string_view unseal(const FileKind& kind, std::string_view file);

}  // namespace frit
