#pragma once

#include "compiler/fusion/iteration_space.h"
#include "compiler/memory.h"

namespace frit {

// A group's iteration axes by the part that they play in a schedule. In each list the fastest is last.
struct AxisOrder {
  Axes outer;
  Axes inner;
  std::vector<Axes> runs;  // the inner axes again, with those together that threads walk as one line
  Axes serial;             // inner axes that each thread loops over alone
  const IterationAxis* densest = nullptr;
};

// With `serial`, the axes that the main reduction combines are set aside, if the densest is an inner one that it keeps.
// That suits a sum of a few rows that is then normalised.
AxisOrder order_axes(const IterationSpace& space, const Memory& memory, bool serial);

// The product of their extents.
Expr count(const Axes& axes);

// A constant extent itself, or else the least power of two known to bound it; 0 if there is none that registers could
// hold.
std::int64_t known_capacity(const Expr& extent, const ShapeEnv& shape_env);

}  // namespace frit
