#pragma once

#include <vector>

#include "support/rounding.h"

// Casts worked out from the formats' definitions, by searching a list of all their values. Nothing here calls frit.
namespace frit::testing {

// A long double holds every element of every type exactly.
long double exact_value(DType type, Bits bits);

// For any target but e8m0.
Bits expected_cast(DType to, long double value, bool from_integer, Rounding rounding = {});

// Every element of a type of up to 16 bits. Of a wider one: its extremes, and the elements at and beside the points
// where rounding to another type changes its result.
std::vector<Bits> telling_elements(DType type);

}  // namespace frit::testing
