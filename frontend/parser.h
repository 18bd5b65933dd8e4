#pragma once

#include <span>
#include <string_view>

#include "frontend/lexer.h"
#include "frontend/syntax.h"

namespace frit::frontend {

// The statements that the tokens of `text` make.
Block parse(std::string_view text, std::span<const Token> tokens);

}  // namespace frit::frontend
