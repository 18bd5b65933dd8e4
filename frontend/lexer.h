#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace frit::frontend {

struct Token {
  enum class Kind : std::uint8_t { name, keyword, number, string, symbol, newline, indent, dedent, end };

  Kind kind;
  std::string_view text;
  Position position;
  Number number;             // an integer holds the bits of a u64
  std::string_view content;  // what lies between a string's quotes
};

// The text without its byte-order mark, and with every line ending in "\n".
std::string plain_lines(std::string_view text);

// Python's tokens, which point into `text`. The first statement's indent is the left margin.
std::vector<Token> tokenise(std::string_view text);

// Text with the same tokens, spaced one way.
std::string spell(std::span<const Token> tokens);

}  // namespace frit::frontend
