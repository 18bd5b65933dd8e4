#include "checkpoint/io/npy.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/SwapByteOrder.h>

#include <algorithm>

#include "support/error.h"
#include "support/rounding.h"
#include "support/text.h"

namespace frit {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// The unsigned integer that holds one element in the file.
DType storage_type(DType type) { return integer_type(std::max(dtype_bits(type), 8), false); }

bool numpy_has(DType type) { return type == f16 || !is_narrow_float(type); }

// Such as "f4": a descr without its byte order.
std::string type_code(DType type) {
  const char kind = is_float(type) ? 'f' : type == boolean ? 'b' : is_signed_integer(type) ? 'i' : 'u';
  return fmt::format("{}{}", kind, byte_count(type));
}

struct Header {
  std::string descr;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
};

// Parses the Python dictionary at the head of the file.
class HeaderParser {
 public:
  HeaderParser(const std::string& path, std::string_view text) : path_(path), rest_(text) {}

  Header parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<std::int64_t>> shape;
    expect("{");
    items("}", [&] {
      const std::string key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) fail("{} holds a structured array, which frit does not support", path_);
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = sizes();
      } else {
        fail("{}: its header has the unknown key '{}'", path_, key);
      }
    });
    if (!descr || !fortran_order || !shape) fail("{}: its header lacks descr, fortran_order or shape", path_);
    return {*descr, *fortran_order, *shape};
  }

 private:
  [[noreturn]] void malformed(std::string_view wanted) const {
    fail("{}: its header is malformed: expected {} at '{}'", path_, wanted, rest_.take_front(20).rtrim().str());
  }

  bool accept(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(token);
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(token);
  }

  template <class Item>
  void items(std::string_view closer, Item item) {
    while (!accept(closer)) {
      item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    if (!quote || !rest_.contains(quote)) malformed("a string");
    const auto [text, rest] = rest_.split(quote);
    rest_ = rest;
    return text.str();
  }

  std::vector<std::int64_t> sizes() {
    std::vector<std::int64_t> sizes;
    expect("(");
    items(")", [&] {
      std::int64_t size = 0;
      if (rest_.consumeInteger(10, size) || size < 0) malformed("a size");
      accept("L");  // Python 2
      sizes.push_back(size);
    });
    return sizes;
  }

  const std::string& path_;
  llvm::StringRef rest_;
};

DType element_type(const std::string& path, const std::string& descr, std::optional<DType> declared) {
  const std::string code = llvm::StringRef(descr).ltrim("<>|=").str();
  // ml_dtypes saves e5m2 as f1, and its other types as V1 or V2.
  const bool is_raw = code == "V1" || code == "V2" || code == "f1";
  const auto stored = std::find_if(kAllTypes.begin(), kAllTypes.end(), [&](DType type) {
    return numpy_has(type) && type_code(type) == (is_raw ? "u" + code.substr(1) : code);
  });
  if (stored == kAllTypes.end()) fail("{} has the type '{}', which frit does not support", path, descr);
  if (is_raw && !declared) {
    fail("{0} holds raw {1}-byte elements ('{2}'), so their type must be declared, as in {0}:{3}", path, code[1], descr,
         code == "V2"   ? "bf16"
         : code == "f1" ? "e5m2"
                        : "e4m3");
  }
  if (declared && declared != *stored && storage_type(*declared) != *stored) {
    fail("{} holds '{}' elements, which cannot be declared as {}", path, descr, dtype_name(*declared));
  }
  return declared.value_or(*stored);
}

// A copy of the file's elements in HostTensor's layout.
std::string rearrange(const char* data, DType type, const Header& header, std::int64_t count, bool swap) {
  const DType storage = storage_type(type);
  const std::vector<std::int64_t>& shape = header.shape;
  const int rank = static_cast<int>(shape.size());
  std::vector<std::int64_t> strides(rank), position(rank);
  std::int64_t dense = 1;
  for (int i = 0; i < rank; ++i) {
    const int axis = header.fortran_order ? i : rank - 1 - i;
    strides[axis] = dense;
    dense *= shape[axis];
  }

  std::string bytes(byte_count(type, count), '\0');
  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    Bits bits = read_element(data, storage, offset);
    if (swap) bits = llvm::sys::getSwappedBytes(bits) >> (64 - dtype_bits(storage));
    write_element(bytes.data(), type, i, type == e2m1 ? bits & 15 : bits);
    for (int axis = rank - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++position[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return bytes;
}

}  // namespace

std::optional<NpyName> parse_npy_name(const std::string& text) {
  if (has_extension(text, ".npy")) return NpyName{text};
  const auto [path, type] = llvm::StringRef(text).rsplit(':');
  if (!has_extension(path, ".npy")) return std::nullopt;
  const std::optional<DType> declared = parse_dtype(type);
  if (!declared) fail("'{}' is not a type; the types are {}", type.str(), join(kAllTypes, " ", dtype_name));
  return NpyName{path.str(), declared};
}

HostTensor read_npy(const std::string& path, std::optional<DType> declared, ElementOrder order) {
  const SharedBytes file = read_file(path);
  const std::string_view bytes = file.view;
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    fail("{} is not a .npy file: it does not start with \\x93NUMPY", path);
  }
  if (bytes.size() < 12) fail("{} is truncated: {} bytes cannot hold a header", path, bytes.size());
  const int version = static_cast<unsigned char>(bytes[6]);
  if (version < 1 || version > 3) fail("{} has format version {}, and frit reads 1 to 3", path, version);
  const DType length_type = version == 1 ? u16 : u32;
  const std::size_t start = 8 + byte_count(length_type);
  const std::size_t length = read_element(&bytes[8], length_type, 0);
  if (length > bytes.size() - start) {
    fail("{} is truncated: its header needs {} bytes, and {} are there", path, length, bytes.size() - start);
  }

  Header header = HeaderParser(path, bytes.substr(start, length)).parse();
  const DType type = element_type(path, header.descr, declared);
  const std::optional<std::int64_t> count = element_count(header.shape);
  if (!count) fail("{} is {}, which is too large", path, describe(type, header.shape));
  SharedBytes data = file.slice(start + length);
  const std::int64_t needed = byte_count(storage_type(type), *count), present = std::ssize(data.view);
  if (needed != present) {
    fail("{} is {}: {} takes {} bytes, and {} are there", path, present < needed ? "truncated" : "too long",
         describe(type, header.shape), needed, present);
  }

  if (header.fortran_order && order == ElementOrder::any) {
    std::reverse(header.shape.begin(), header.shape.end());
    header.fortran_order = false;
  }
  const bool swap = header.descr.starts_with('>');
  if (swap || header.fortran_order || type == e2m1) {
    data = SharedBytes::own(rearrange(data.view.data(), type, header, *count, swap));
  }
  return {type, header.shape, std::move(data)};
}

void write_npy(const std::string& path, const HostTensor& tensor) {
  const DType stored = numpy_has(tensor.type) ? tensor.type : storage_type(tensor.type);
  std::string header = fmt::format("{}\x01{}LL{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", kMagic,
                                   '\0', byte_count(stored) == 1 ? '|' : '<', type_code(stored), join(tensor.shape),
                                   tensor.shape.size() == 1 ? "," : "");
  header.resize(header.size() / 64 * 64 + 63, ' ');
  header += '\n';
  write_element(&header[8], u16, 0, header.size() - 10);  // in place of "LL"

  std::string unpacked;
  if (tensor.type == e2m1) {
    unpacked.resize(element_count(tensor.shape).value());
    for (std::int64_t i = 0; i < std::ssize(unpacked); ++i) {
      write_element(unpacked.data(), u8, i, read_element(tensor.data(), e2m1, i));
    }
  }
  const std::string_view pieces[] = {header, tensor.type == e2m1 ? unpacked : tensor.bytes.view};
  write_file(path, pieces);
}

}  // namespace frit
