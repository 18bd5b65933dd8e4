#include "tools/sim/lexer.h"

#include <fmt/core.h>

#include <charconv>

#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

size_t length_through(std::string_view text, std::string_view closer, size_t from) {
  const size_t at = text.find(closer, from);
  return at == std::string_view::npos ? text.size() : at + closer.size();
}

size_t token_length(std::string_view text) {
  const char first = text[0];
  if (first == '"') return length_through(text, "\"", 1);
  if (!is_word(first) && first != '.' && first != '%') return 1;
  size_t length = 1;
  bool decimal = false;
  while (length < text.size()) {
    const char c = text[length];
    if (is_word(c) || (decimal && (c == '-' || c == '+') && (text[length - 1] | 0x20) == 'e')) {
      ++length;
    } else if (c == '.' && is_digit(first)) {
      decimal = true;
      ++length;
    } else if (first == '.' && text.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

}  // namespace

uint64_t Literal::as(const Type& type) const {
  if (type.kind == Type::kPredicate) return bits != 0;
  if (format == nullptr || !type.is_float() || format == type.format) return bits;
  return from_double(to_double(bits, *format), *type.format);
}

Lexer::Lexer(std::string_view text) {
  tokens_.reserve(text.size() / 4);
  uint32_t line = 1;
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '\n') {
      ++line;
    } else if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text.starts_with("/*")) {
      length = length_through(text, "*/", 2);
      line += std::count(text.begin(), text.begin() + length, '\n');
    } else if (text[0] != ' ' && text[0] != '\t' && text[0] != '\r') {
      length = token_length(text);
      tokens_.push_back({text.substr(0, length), line});
    }
    text.remove_prefix(length);
  }
  tokens_.push_back({{}, line});
}

bool Lexer::at_literal() const { return !at_end() && (is_digit(peek()[0]) || peek() == "-" || peek() == "WARP_SZ"); }

std::string_view Lexer::next() {
  if (at_end()) refuse("the text ends too early");
  return tokens_[position_++].text;
}

bool Lexer::accept(std::string_view token) {
  if (peek() != token) return false;
  ++position_;
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) refuse(fmt::format("expected '{}' and found '{}'", token, peek()));
}

Literal Lexer::literal() {
  const bool negative = accept("-");
  const std::string_view token = next();
  std::string_view digits = token;
  const auto whole = [&](std::from_chars_result result) {
    if (result.ec != std::errc{} || result.ptr != digits.data() + digits.size()) {
      refuse(fmt::format("'{}' is not a number", token));
    }
  };
  Literal result;
  if (token == "WARP_SZ") {
    result.bits = 32;
  } else if (token.find('.') != std::string_view::npos) {
    double value = 0;
    whole(std::from_chars(digits.data(), digits.data() + digits.size(), value));
    result = {std::bit_cast<uint64_t>(value), &kF64};
  } else {
    if (digits.ends_with('U')) digits.remove_suffix(1);
    int base = 10;
    if (digits.size() > 1 && digits[0] == '0') {
      const int prefix = digits[1] | 0x20;
      base = is_digit(digits[1]) ? 8 : prefix == 'b' ? 2 : prefix == 'x' || prefix == 'f' || prefix == 'd' ? 16 : 10;
      result.format = prefix == 'f' ? &kF32 : prefix == 'd' ? &kF64 : nullptr;
      if (base == 2 || base == 16) digits.remove_prefix(2);
    }
    whole(std::from_chars(digits.data(), digits.data() + digits.size(), result.bits, base));
  }
  if (negative) result.bits = result.format != nullptr ? result.bits ^ result.format->sign_bit() : -result.bits;
  return result;
}

uint32_t Lexer::size() {
  const Literal value = literal();
  if (value.format != nullptr || value.bits > 1U << 28) refuse("a size is out of range");
  return value.bits;
}

void Lexer::skip_line() {
  for (const uint32_t first = line(); !at_end() && line() == first;) ++position_;
}

void Lexer::skip_statement() {
  while (next() != ";") {
  }
}

void Lexer::skip_braces() {
  expect("{");
  for (int depth = 1; depth > 0;) {
    const std::string_view token = next();
    depth += static_cast<int>(token == "{") - static_cast<int>(token == "}");
  }
}

void Lexer::refuse(const std::string& why) const {
  fail(kInvalidPtx, fmt::format("PTX line {}: {}", tokens_[position_ - (position_ > 0)].line, why));
}

}  // namespace frit::sim
