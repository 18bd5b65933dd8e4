#pragma once

#include <string_view>

#include "frontend/value.h"

namespace frit::frontend {

// The value of a compile-time argument: see ArgumentSpec::constant. Its strings point into `text`.
Value constant_value(std::string_view text);

}  // namespace frit::frontend
