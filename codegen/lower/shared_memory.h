#pragma once

#include "codegen/lower/pieces.h"
#include "codegen/lower/values.h"

namespace frit {

// Elements of one type in shared memory, each in a *cell* of at least its own size. Locations here count in bytes.
struct SharedArray {
  const kir::Variable* buffer;  // of bytes
  DType type;
  int cell_bytes;
  kir::Term start;  // added to each offset, if it is set

  // `exact` is for an array of which not all may have been written.
  Value load(LowerContext& context, std::string_view name, std::span<const Location> locations, bool exact) const;
  void store(LowerContext& context, std::span<const Location> locations, std::span<const Element> elements) const;
  kir::Term offset(const Expr& bytes) const;
};

}  // namespace frit
