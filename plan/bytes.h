#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// The encoding of frit's own files, as docs/bundle-format.md gives it.
namespace frit {

// An addition to a record. A reader that does not know the tag skips the field, or refuses the file if it is essential.
struct TaggedField {
  std::string_view tag;
  bool is_essential;
  std::string value;
};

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
  void fields(const std::vector<TaggedField>& tagged = {});

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Whatever does not fit is an input Error.
class ByteReader {
 public:
  // Version 1 of each format has no tagged fields.
  explicit ByteReader(std::string_view bytes, bool has_fields = true) : rest_(bytes), has_fields_(has_fields) {}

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
  // `read_field` reads the value and gives true, if it knows the tag.
  void fields(const std::function<bool(std::string_view tag, ByteReader& value)>& read_field = {});
  void expect_end() const;

 private:
  std::size_t length();
  std::string_view rest_;
  bool has_fields_;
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

// Of a file that unseal() accepts.
std::uint32_t version_of(std::string_view file);

}  // namespace frit
