#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace frit::frontend {

// LINE:COLUMN, the message, that line of `text` and a caret.
std::string pointing_at(std::string_view text, Position position, std::string_view message);
// Throws that as an input error.
[[noreturn]] void fail_at(std::string_view text, Position position, std::string_view message);

// "; did you mean 'x'?" for the candidate nearest to `name`, or nothing if none is near.
std::string did_you_mean(std::string_view name, std::span<const std::string_view> candidates);

// Names the character that `text` starts with, which has no place in a program, and says what to write for it.
std::string describe_character(std::string_view text);

// The text in quotes, cut short if it is long.
std::string quoted(std::string_view text);

// Columns count characters, and so skip these bytes.
inline bool is_utf8_continuation(char byte) { return (byte & 0xc0) == 0x80; }

}  // namespace frit::frontend
