#pragma once

#include <string>

#include "ir/graph.h"

namespace frit {

// The live nodes, a line each. The text is for people, and is not stable.
std::string to_string(const Graph& graph);

}  // namespace frit
