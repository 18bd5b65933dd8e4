#pragma once

#include <vector>

#include "bench/trace/steps.h"

// What follows from a kernel's control flow alone.
namespace frit::trace {

inline constexpr int kEnd = -1;

struct Branch {
  int meeting = kEnd;  // the first step that every path from it passes
  // Where it goes if data decides: out of a loop, and past a slow path. kEnd means that both sides count.
  int on_data = kEnd;
};

// For each step; only those of guarded branches mean anything.
std::vector<Branch> analyse_branches(const std::vector<Step>& steps);

// Which steps a trace must run: the branches, the global accesses, the shared ones if asked, and all that they need.
std::vector<bool> slice(const std::vector<Step>& steps, int slots, bool with_shared);

}  // namespace frit::trace
