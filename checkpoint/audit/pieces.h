#pragma once

#include <vector>

#include "frit/audit.h"

namespace frit::audit {

// A part of one tensor, for one thread.
struct Piece {
  std::size_t tensor;
  std::int64_t begin;
  std::int64_t count;
};

// Appends pieces of `size` that cover `count`.
void cut(std::vector<Piece>& pieces, std::size_t tensor, std::int64_t count, std::int64_t size);

// Takes the pieces in order, on every core. The first exception stops the work, and is thrown again.
void for_each_piece(const std::vector<Piece>& pieces, const Progress& progress,
                    const std::function<void(const Piece&)>& work);

}  // namespace frit::audit
