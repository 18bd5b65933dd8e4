// PTX text as tokens, with a cursor. A dot starts a token, so `ld.global.u32` is three.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/sim/types.h"

namespace frit::sim {

struct Literal {
  uint64_t bits = 0;
  const FloatFormat* format = nullptr;  // null for an integer

  uint64_t as(const Type& type) const;
};

class Lexer {
 public:
  explicit Lexer(std::string_view text);

  // Empty at the end.
  std::string_view peek() const { return tokens_[position_].text; }
  bool at_end() const { return peek().empty(); }
  bool at_directive() const { return peek().starts_with('.'); }
  bool at_literal() const;
  uint32_t line() const { return tokens_[position_].line; }
  size_t position() const { return position_; }
  void seek(size_t position) { position_ = position; }

  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  Literal literal();
  uint32_t size();
  void skip_line();
  void skip_statement();
  void skip_braces();

  [[noreturn]] void refuse(const std::string& why) const;

 private:
  struct Token {
    std::string_view text;
    uint32_t line;
  };
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace frit::sim
