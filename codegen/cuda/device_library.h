#pragma once

#include <string>
#include <string_view>

namespace frit {

// The definitions from codegen/device/ that `code` needs, and no others: each would cost compile time.
std::string device_definitions(std::string_view code);

}  // namespace frit
