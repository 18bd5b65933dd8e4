#pragma once

#include <string_view>

namespace frit {

// Makes an open library's own calls of the function `name`, which it imports, go to `replacement`. The rest of the
// process is not affected. A library that does not import it is left alone.
void redirect_import(void* library, std::string_view name, void* replacement);

}  // namespace frit
