#pragma once

#include "frontend/primitives.h"

namespace frit::frontend {

// The primitives that ordering.frit is written with.
std::span<const Primitive> ordering_primitives();

}  // namespace frit::frontend
