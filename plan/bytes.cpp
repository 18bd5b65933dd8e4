#include "plan/bytes.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/LEB128.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>

#include "support/error.h"

namespace frit {
namespace {

namespace endian = llvm::support::endian;

// Places in the header, which starts with the magic.
constexpr std::size_t kVersionAt = 8, kLengthAt = 12, kChecksumAt = 20, kHeaderBytes = 28;
constexpr std::size_t kMaxIntegerBytes = 10;

std::uint64_t checksum(std::string_view bytes) { return llvm::xxHash64(llvm::StringRef(bytes.data(), bytes.size())); }

}  // namespace

// Zigzag, then LEB128.
void ByteWriter::integer(std::int64_t value) {
  const std::uint64_t zigzag = static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
  std::uint8_t encoded[kMaxIntegerBytes];
  bytes_.append(encoded, encoded + llvm::encodeULEB128(zigzag, encoded));
}

void ByteWriter::text(std::string_view value) {
  integer(static_cast<std::int64_t>(value.size()));
  bytes_ += value;
}

void ByteWriter::texts(const std::vector<std::string>& values) {
  list(values, [&](const std::string& value) { text(value); });
}

void ByteWriter::fields(const std::vector<TaggedField>& tagged) {
  list(tagged, [&](const TaggedField& field) {
    text(field.tag);
    integer(field.is_essential ? 1 : 0);
    text(field.value);
  });
}

std::int64_t ByteReader::integer() {
  const llvm::StringRef bytes = llvm::StringRef(rest_.data(), rest_.size()).take_front(kMaxIntegerBytes);
  unsigned length = 0;
  const char* error = nullptr;
  const std::uint64_t zigzag = llvm::decodeULEB128(bytes.bytes_begin(), &length, bytes.bytes_end(), &error);
  if (error != nullptr) fail("a number has no end");
  rest_.remove_prefix(length);
  return static_cast<std::int64_t>(zigzag >> 1 ^ (0 - (zigzag & 1)));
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

void ByteReader::fields(const std::function<bool(std::string_view tag, ByteReader& value)>& read_field) {
  for (std::size_t left = has_fields_ ? length() : 0; left > 0; --left) {
    const std::string tag = text();
    const bool is_essential = flag();
    const std::string bytes = text();
    if (ByteReader value(bytes); read_field && read_field(tag, value)) {
      value.expect_end();
    } else if (is_essential) {
      fail("it needs '{}', which this release of frit does not know; upgrade frit, or build it again", tag);
    }
  }
}

void ByteReader::expect_end() const {
  if (!rest_.empty()) fail("{} bytes are left over", rest_.size());
}

std::string seal(const FileKind& kind, std::string_view payload) {
  std::string file(kind.magic);
  file.resize(kHeaderBytes);
  endian::write32le(&file[kVersionAt], kind.version);
  endian::write64le(&file[kLengthAt], payload.size());
  endian::write64le(&file[kChecksumAt], checksum(payload));
  return file += payload;
}

std::uint32_t version_of(std::string_view file) { return endian::read32le(&file[kVersionAt]); }

std::string_view unseal(const FileKind& kind, std::string_view file) {
  if (file.empty()) fail("it is empty");
  if (!kind.magic.starts_with(file.substr(0, kind.magic.size()))) fail("it is not a frit {}", kind.name);
  if (file.size() < kHeaderBytes) fail("it is cut short, within its header");
  const std::uint64_t version = version_of(file);
  if (version > kind.version) {
    fail(
        "it has format version {}, and this release of frit reads up to version {}; upgrade frit, or build the {} "
        "again",
        version, kind.version, kind.name);
  }
  if (version == 0) fail("it is damaged: there is no format version 0");
  const std::uint64_t size = endian::read64le(&file[kLengthAt]);
  const std::string_view payload = file.substr(kHeaderBytes);
  if (size != payload.size()) {
    fail("it is {}: its header promises {} bytes, and {} follow", size > payload.size() ? "cut short" : "damaged", size,
         payload.size());
  }
  if (endian::read64le(&file[kChecksumAt]) != checksum(payload)) fail("it is damaged: its checksum is wrong");
  return payload;
}

}  // namespace frit
