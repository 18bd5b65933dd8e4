#pragma once

#include "codegen/lower/values.h"

namespace frit {

// Makes the code of a cast or a bitcast, which need not be in the graph. `name` is the user's for the result.
Value lower_cast(LowerContext& context, const Node& cast, std::string_view name, const Value& source);

}  // namespace frit
