#pragma once

#include <string>
#include <vector>

#include "frontend/syntax.h"

namespace frit::frontend {

// The names that some path through the program reads before it assigns them, by first appearance.
//
// An output that is assigned in a loop or in one branch counts as assigned from there on. Otherwise the caller's buffer
// for it would be taken for an input.
std::vector<std::string> find_free_names(const Block& program);

}  // namespace frit::frontend
