#pragma once

#include "ir/graph.h"

namespace frit {

// Whether a store of a value with this shape surely reaches no element twice: because of assume_unique, or because its
// indices are a top-k's. The subscripts count their index tensors in `indices`.
bool names_each_place_once(std::span<const Subscript> subscripts, std::span<const Node* const> indices,
                           const Shape& shape);

}  // namespace frit
