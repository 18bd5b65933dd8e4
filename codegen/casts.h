#pragma once

#include "codegen/context.h"

namespace frit {

// Writes the code of a cast or a bitcast.
Value emit_cast(KernelContext& context, const Node* node, const Value& source);

}  // namespace frit
