#include "plan/bytes.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>

#include "support/error.h"

namespace frit {
namespace {

constexpr std::size_t kHeaderBytes = 28;

void append_little_endian(std::string& bytes, std::uint64_t value, int width) {
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> 8 * i);
}

std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) value |= std::uint64_t{static_cast<std::uint8_t>(bytes[i])} << 8 * i;
  return value;
}

std::uint64_t checksum(std::string_view bytes) { return llvm::xxHash64(llvm::StringRef(bytes.data(), bytes.size())); }

}  // namespace

// Zigzag, then seven bits a byte.
void ByteWriter::integer(std::int64_t value) {
  std::uint64_t rest = static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
  for (; rest >= 0x80; rest >>= 7) bytes_ += static_cast<char>(rest | 0x80);
  bytes_ += static_cast<char>(rest);
}

void ByteWriter::text(std::string_view value) {
  integer(static_cast<std::int64_t>(value.size()));
  bytes_ += value;
}

void ByteWriter::texts(const std::vector<std::string>& values) {
  list(values, [&](const std::string& value) { text(value); });
}

std::int64_t ByteReader::integer() {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest_[0]);
    rest_.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fu} << shift;
    if (byte < 0x80) return static_cast<std::int64_t>(value >> 1 ^ (0 - (value & 1)));
  }
  fail("a number has no end");
}

int ByteReader::index(std::int64_t limit, std::string_view what) {
  const std::int64_t value = integer();
  if (value < 0 || value >= std::min<std::int64_t>(limit, INT32_MAX)) fail("{} is not a valid {}", value, what);
  return static_cast<int>(value);
}

// Every item takes a byte at least, so no length can ask for more than the input holds.
std::size_t ByteReader::length() {
  const auto value = static_cast<std::uint64_t>(integer());
  if (value > rest_.size()) fail("a length runs past the end");
  return value;
}

std::string ByteReader::text() {
  const std::size_t size = length();
  std::string value(rest_.substr(0, size));
  rest_.remove_prefix(size);
  return value;
}

std::vector<std::string> ByteReader::texts() {
  return list([&] { return text(); });
}

void ByteReader::expect_end() const {
  if (!rest_.empty()) fail("{} bytes are left over", rest_.size());
}

std::string seal(const FileKind& kind, std::string_view payload) {
  std::string file(kind.magic);
  append_little_endian(file, kind.version, 4);
  append_little_endian(file, payload.size(), 8);
  append_little_endian(file, checksum(payload), 8);
  return file += payload;
}

std::string_view unseal(const FileKind& kind, std::string_view file) {
  if (file.empty()) fail("it is empty");
  if (!kind.magic.starts_with(file.substr(0, kind.magic.size()))) fail("it is not a frit {}", kind.name);
  if (file.size() < kHeaderBytes) fail("it is cut short, within its header");
  const std::uint64_t version = little_endian(file.substr(8, 4));
  if (version > kind.version) {
    fail(
        "it has format version {}, and this release of frit reads up to version {}; upgrade frit, or build the {} "
        "again",
        version, kind.version, kind.name);
  }
  if (version == 0) fail("it is damaged: there is no format version 0");
  const std::uint64_t size = little_endian(file.substr(12, 8));
  const std::string_view payload = file.substr(kHeaderBytes);
  if (size != payload.size()) {
    fail("it is {}: its header promises {} bytes, and {} follow", size > payload.size() ? "cut short" : "damaged", size,
         payload.size());
  }
  if (little_endian(file.substr(20, 8)) != checksum(payload)) fail("it is damaged: its checksum is wrong");
  return payload;
}

}  // namespace frit
