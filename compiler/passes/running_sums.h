#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// A sum whose terms need an earlier reduction of the same elements takes a second pass over them, unless it can be kept
// relative to a *pivot* and repaired when the pivot moves. With c the same for all terms:
//
//   sum(exp(x - c))  =  sum(exp(x - p)) * exp(p - c)                       p is the greatest x so far
//   sum((x - c)^2)   =  sum((x - p)^2) + e * (2 * sum(x - p) + n * e)      p is the mean so far, and e = p - c
//
// Neither overflows or cancels, because the pivot follows the data. A loop keeps such a *running sum* in each thread
// (codegen/lower/running_sums.h), and a reduction that is shared among blocks keeps one for each chunk.
namespace frit {

struct RunningSum {
  enum class Kind : std::uint8_t { exponentials, squares };

  Kind kind;
  const Node* first;  // the maximum or the sum of x, from which c comes
  const Node* x;
  std::vector<const Node*> centres;  // c, as the values that are subtracted from x in turn
  const Node* mask = nullptr;        // of squares: only the terms where it holds count
};

std::optional<RunningSum> find_running_sum(const Node* reduce);

}  // namespace frit
