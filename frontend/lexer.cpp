#include "frontend/lexer.h"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Error.h>

#include <algorithm>
#include <charconv>
#include <compare>

#include "frontend/diagnostics.h"
#include "support/error.h"
#include "support/text.h"

namespace frit::frontend {
namespace {

using enum Token::Kind;

constexpr std::string_view kKeywords[] = {"False",  "None",   "True",    "and",      "as",       "assert", "async",
                                          "await",  "break",  "class",   "continue", "def",      "del",    "elif",
                                          "else",   "except", "finally", "for",      "from",     "global", "if",
                                          "import", "in",     "is",      "lambda",   "nonlocal", "not",    "or",
                                          "pass",   "raise",  "return",  "try",      "while",    "with",   "yield"};

// Each comes before those that it starts with.
constexpr std::string_view kSymbols[] = {
    "...", "**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "->", "+=",
    "-=",  "*=",  "/=",  "%=",  "@=",  "&=", "|=", "^=", "+",  "-",  "*",  "/",  "%",  "@",  "&",
    "|",   "^",   "~",   "<",   ">",   "=",  "(",  ")",  "[",  "]",  ",",  ":",  ";",  "."};

bool is_word_character(char c) { return llvm::isAlnum(c) || c == '_'; }

int radix_of(std::string_view literal) {
  if (literal.size() < 2 || literal[0] != '0') return 10;
  switch (llvm::toLower(literal[1])) {
    case 'x': return 16;
    case 'o': return 8;
    case 'b': return 2;
    default: return 10;
  }
}

// An indent, measured twice as in Python. Lines must be ordered alike by both, or they depend on the width of a tab.
struct Margin {
  int columns = 0;  // with tab stops 8 apart
  int characters = 0;

  bool has_tabs() const { return columns != characters; }
  Margin after(char c) const {
    if (c == '\f') return {};
    return {c == '\t' ? columns / 8 * 8 + 8 : columns + 1, characters + 1};
  }
};

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  std::vector<Token> run() {
    while (offset_ < text_.size()) scan();
    if (!brackets_.empty())
      fail_at(text_, brackets_.back().position, quoted(brackets_.back().text) + " is never closed");
    end_line();
    for (; indents_.size() > 1; indents_.pop_back()) mark(dedent);
    mark(end);
    return std::move(tokens_);
  }

 private:
  char peek(std::size_t ahead = 0) const { return offset_ + ahead < text_.size() ? text_[offset_ + ahead] : '\0'; }
  std::string_view rest() const { return text_.substr(offset_); }
  [[noreturn]] void refuse(std::string_view message) const { fail_at(text_, position_, message); }

  void advance(std::size_t count) {
    for (char c : rest().substr(0, count)) {
      ++offset_;
      if (c == '\n') {
        position_ = {position_.line + 1, 1};
      } else if (!is_utf8_continuation(c)) {
        ++position_.column;
      }
    }
  }

  void mark(Token::Kind kind) { tokens_.push_back({kind, {}, position_}); }

  Token& take(Token::Kind kind, std::size_t length) {
    tokens_.push_back({kind, rest().substr(0, length), position_});
    advance(length);
    return tokens_.back();
  }

  void scan() {
    const char c = peek();
    if (c == ' ' || c == '\t' || c == '\f') {
      margin_ = margin_.after(c);
      advance(1);
    } else if (c == '#') {
      advance(rest().find('\n'));
    } else if (c == '\\' && peek(1) == '\n') {
      advance(2);
    } else if (c == '\n') {
      if (brackets_.empty()) end_line();
      advance(1);
    } else {
      if (!in_line_) begin_line();
      scan_token();
    }
  }

  void begin_line() {
    in_line_ = true;
    if (indents_.empty()) indents_.push_back(margin_);
    const std::size_t depth = indents_.size();
    const bool has_tabs = margin_.has_tabs() || indents_.back().has_tabs();
    while (indents_.size() > 1 && margin_.columns < indents_.back().columns) indents_.pop_back();
    const Margin outer = indents_.back();
    const bool is_deeper = margin_.columns > outer.columns && indents_.size() == depth;
    const bool fits = is_deeper || margin_.columns == outer.columns;
    if (fits && (margin_.characters <=> outer.characters) != (margin_.columns <=> outer.columns)) {
      refuse("the indents mix tabs and spaces, so this line's block depends on the width of a tab");
    }
    if (!fits) {
      refuse(fmt::format("this line's indent matches that of no block around it{}",
                         has_tabs ? "; check for tabs mixed with spaces" : ""));
    }
    for (std::size_t open = depth; open > indents_.size(); --open) mark(dedent);
    if (!is_deeper) return;
    indents_.push_back(margin_);
    mark(indent);
  }

  void end_line() {
    if (in_line_) mark(newline);
    in_line_ = false;
    margin_ = {};
  }

  void scan_token() {
    const char c = peek();
    if (llvm::isDigit(c) || (c == '.' && llvm::isDigit(peek(1)))) return scan_number();
    if (c == '"' || c == '\'') return scan_string();
    if (!is_word_character(c)) return scan_symbol();
    std::size_t length = 1;
    while (is_word_character(peek(length))) ++length;
    take(llvm::is_contained(kKeywords, rest().substr(0, length)) ? keyword : name, length);
  }

  void scan_number() {
    const int radix = radix_of(rest());
    std::size_t length = 0;
    const auto skip_digits = [&] {
      while (llvm::isDigit(peek(length)) || (peek(length) == '_' && llvm::isDigit(peek(length + 1)))) ++length;
    };
    skip_digits();
    const std::size_t whole_part = length;
    if (radix == 10 && peek(length) == '.') {
      ++length;
      if (llvm::isDigit(peek(length))) skip_digits();
    }
    const std::size_t sign = peek(length + 1) == '+' || peek(length + 1) == '-' ? 1 : 0;
    if (radix == 10 && llvm::toLower(peek(length)) == 'e' && llvm::isDigit(peek(length + 1 + sign))) {
      length += 1 + sign;
      skip_digits();
    }
    const std::size_t decimal = length;
    while (is_word_character(peek(length))) ++length;
    if (radix == 10 && length != decimal) refuse(quoted(rest().substr(0, length)) + " is not a number");

    const std::string_view literal = rest().substr(0, length);
    std::string digits(literal.substr(radix == 10 ? 0 : 2));
    std::erase(digits, '_');
    const Number value = decimal == whole_part ? integer(literal, digits, radix) : real(digits);
    take(number, length).number = value;
  }

  Number integer(std::string_view literal, std::string_view digits, int radix) const {
    std::uint64_t value = 0;
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, radix);
    if (error == std::errc::result_out_of_range) refuse(quoted(literal) + " does not fit in 64 bits");
    if (error != std::errc() || stop != digits.data() + digits.size()) refuse(quoted(literal) + " is not a number");
    if (radix == 10 && value != 0 && digits[0] == '0') refuse("a decimal integer cannot start with 0");
    return Number::of_integer(static_cast<std::int64_t>(value));
  }

  // Unlike strtod, this does not depend on the process's locale.
  Number real(const std::string& digits) const {
    constexpr std::size_t kLongest = 1200;  // every digit of any f64
    if (digits.size() > kLongest) refuse(fmt::format("a number is limited to {} digits", kLongest));
    llvm::APFloat value(0.0);
    auto status = value.convertFromString(digits, llvm::APFloat::rmNearestTiesToEven);
    if (!status) refuse(llvm::toString(status.takeError()));
    return Number::of_real(value.convertToDouble());
  }

  void scan_string() {
    const std::string_view quote = rest().substr(0, peek(1) == peek() && peek(2) == peek() ? 3 : 1);
    std::size_t length = quote.size();
    while (!rest().substr(length).starts_with(quote)) {
      if (peek(length) == '\n' && quote.size() == 1) refuse("this string is not closed on its line");
      length += peek(length) == '\\' ? 2 : 1;
      if (length >= rest().size()) refuse("this string is never closed");
    }
    Token& token = take(string, length + quote.size());
    token.content = token.text.substr(quote.size(), length - quote.size());
  }

  void scan_symbol() {
    const auto* found = llvm::find_if(kSymbols, [&](std::string_view text) { return rest().starts_with(text); });
    if (found == std::end(kSymbols)) refuse("unexpected " + describe_character(rest()));
    if (*found == ")" || *found == "]") {
      if (brackets_.empty()) refuse(quoted(*found) + " closes nothing");
      if (brackets_.back().text != (*found == ")" ? "(" : "[")) {
        refuse(fmt::format("'{}' does not match '{}'", *found, brackets_.back().text));
      }
      brackets_.pop_back();
    }
    const Token& token = take(symbol, found->size());
    if (*found == "(" || *found == "[") brackets_.push_back(token);
  }

  std::string_view text_;
  std::size_t offset_ = 0;
  Position position_{1, 1};
  bool in_line_ = false;  // the logical line has a token
  Margin margin_;         // the space before its first
  std::vector<Margin> indents_;
  std::vector<Token> brackets_;
  std::vector<Token> tokens_;
};

}  // namespace

std::string plain_lines(std::string_view text) {
  text = without_byte_order_mark(text);
  std::string plain;
  plain.reserve(text.size());
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

std::vector<Token> tokenise(std::string_view text) { return Lexer(text).run(); }

std::string spell(std::span<const Token> tokens) {
  std::string text;
  std::size_t depth = 0;
  for (const Token& token : tokens) {
    switch (token.kind) {
      case indent: ++depth; break;
      case dedent: --depth; break;
      case newline: text += '\n'; break;
      case end: break;
      default: text.append(text.empty() || text.back() == '\n' ? depth : 1, ' '); text += token.text;
    }
  }
  return text;
}

}  // namespace frit::frontend
