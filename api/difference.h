#pragma once

#include <string>

#include "checkpoint/io/tensor.h"

namespace frit {

// The error that another order of sums may cause in a float, as a share of its tensor's largest value.
inline constexpr double kDefaultTolerance = 2e-5;

// How `actual` differs from `expected` by more than the tolerance and a last rounding can explain; empty if it does
// not.
std::string difference(const HostTensor& actual, const HostTensor& expected, double tolerance);

}  // namespace frit
