#include "tools/cli/literal.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "support/error.h"

namespace frit::cli {
namespace {

constexpr std::size_t kMaxLiteralRank = 32;

bool is_whole_number(llvm::StringRef text) {
  if (!text.consume_front("-")) text.consume_front("+");
  return !text.empty() && text.find_first_not_of("0123456789") == llvm::StringRef::npos;
}

std::optional<bool> parse_truth(std::string_view text) {
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  return std::nullopt;
}

std::optional<double> parse_real(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') return std::nullopt;
  return value;
}

// `text` is a whole number, and `type` an integer or bool.
Bits parse_integer(DType type, llvm::StringRef text) {
  llvm::StringRef digits = text;
  const bool negative = digits.consume_front("-");
  digits.consume_front("+");
  const std::uint64_t limit = negative ? -static_cast<std::uint64_t>(integer_min(type)) : integer_max(type);
  std::uint64_t magnitude = 0;
  if (digits.getAsInteger(10, magnitude) || magnitude > limit) {
    fail("{} does not fit in {}", text.str(), dtype_name(type));
  }
  return encode_integer(type, static_cast<std::int64_t>(negative ? -magnitude : magnitude));
}

Bits parse_element(DType type, const std::string& text) {
  if (const std::optional<bool> truth = parse_truth(text)) return convert(boolean, type, *truth);
  const std::optional<double> real = parse_real(text);
  if (!real) fail("expected a number, not '{}'", text);
  if (is_float(type)) return encode_float(type, *real);
  if (!is_whole_number(text)) fail("{} takes whole numbers, not {}", dtype_name(type), text);
  return parse_integer(type, text);
}

class TensorParser {
 public:
  TensorParser(DType type, std::string_view text) : type_(type), rest_(text) {}

  HostTensor parse() {
    item(0);
    if (!rest_.trim().empty()) fail("unexpected '{}' after the values", rest_.trim().str());
    std::string bytes(byte_count(type_, std::ssize(elements_)), '\0');
    for (std::int64_t i = 0; i < std::ssize(elements_); ++i) write_element(bytes.data(), type_, i, elements_[i]);
    return {type_, shape_, SharedBytes::own(std::move(bytes))};
  }

 private:
  static constexpr std::int64_t kOpen = -1;  // the size of an axis until its first list closes

  bool accept(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(token);
  }

  void item(std::size_t axis) {
    const bool is_list = accept("[");
    if (is_list && axis == shape_.size() && elements_.empty()) shape_.push_back(kOpen);
    if (is_list != (axis < shape_.size())) fail("the lists are not all nested equally deep");
    if (is_list) return list(axis);
    const llvm::StringRef word = rest_.substr(0, rest_.find_first_of(",[] \t\r\n"));
    elements_.push_back(parse_element(type_, word.str()));
    rest_ = rest_.drop_front(word.size());
  }

  void list(std::size_t axis) {
    if (axis == kMaxLiteralRank) fail("the lists nest more than {} deep", kMaxLiteralRank);
    std::int64_t size = 0;
    while (!accept("]")) {
      item(axis + 1);
      ++size;
      if (accept("]")) break;
      if (!accept(",")) fail("expected ',' or ']' at '{}'", rest_.take_front(20).str());
    }
    if (shape_[axis] == kOpen) shape_[axis] = size;
    if (shape_[axis] != size) fail("the lists on axis {} differ in length: {} and {}", axis, shape_[axis], size);
  }

  DType type_;
  llvm::StringRef rest_;
  std::vector<std::int64_t> shape_;
  std::vector<Bits> elements_;
};

std::string format_element(DType type, Bits bits) {
  if (type == boolean) return bits ? "true" : "false";
  if (is_unsigned_integer(type)) return fmt::format("{}", bits);
  if (is_integer(type)) return fmt::format("{}", decode_integer(type, bits));
  // Each form has enough digits to read back as the same element. e8m0 rounds up, so it needs them all.
  const double value = decode_float(type, bits);
  if (std::isnan(value)) return "nan";
  if (type == f64 || type == e8m0) return fmt::format("{}", value);
  return type == f32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{:.5g}", value);
}

class TensorPrinter {
 public:
  explicit TensorPrinter(const HostTensor& tensor) : tensor_(tensor), count_(element_count(tensor.shape).value()) {}

  std::string format() {
    if (count_ == 0) return "[]";
    item(0, 0);  // only to learn the columns' width
    text_.clear();
    item(0, 0);
    return text_;
  }

 private:
  static constexpr std::int64_t kMaxWhole = 1000;
  static constexpr std::int64_t kEnds = 3;
  static constexpr std::size_t kLineWidth = 100;

  void item(std::size_t axis, std::int64_t index) {
    if (axis == tensor_.shape.size()) {
      const std::string element = format_element(tensor_.type, read_element(tensor_.data(), tensor_.type, index));
      width_ = std::max(width_, element.size());
      text_ += fmt::format("{:>{}}", element, width_);
      return;
    }
    const std::int64_t size = tensor_.shape[axis];
    text_ += '[';
    for (std::int64_t i = 0; i < size; ++i) {
      if (i > 0) separate(axis);
      if (i == kEnds && size > 2 * kEnds && count_ > kMaxWhole) {
        text_ += "...";
        i = size - kEnds - 1;
      } else {
        item(axis + 1, index * size + i);
      }
    }
    text_ += ']';
  }

  void separate(std::size_t axis) {
    const std::size_t inner_axes = tensor_.shape.size() - 1 - axis;
    const bool is_full = text_.size() - (text_.rfind('\n') + 1) + width_ + 3 > kLineWidth;
    const std::size_t breaks = std::clamp<std::size_t>(inner_axes, is_full ? 1 : 0, 2);
    text_ += ',' + std::string(breaks, '\n') + std::string(breaks ? axis + 1 : 1, ' ');
  }

  const HostTensor& tensor_;
  std::int64_t count_;
  std::size_t width_ = 1;
  std::string text_;
};

}  // namespace

std::optional<ScalarLiteral> parse_scalar(std::string_view text) {
  if (const std::optional<bool> truth = parse_truth(text)) return {{boolean, Number::of_integer(*truth)}};
  if (is_whole_number(text)) return {{i64, Number::of_integer(decode_integer(i64, parse_integer(i64, text)))}};
  if (const std::optional<double> real = parse_real(std::string(text))) return {{f64, Number::of_real(*real)}};
  return std::nullopt;
}

HostTensor parse_tensor(DType type, std::string_view text) { return TensorParser(type, text).parse(); }

std::string format_tensor(const HostTensor& tensor) { return TensorPrinter(tensor).format(); }

}  // namespace frit::cli
