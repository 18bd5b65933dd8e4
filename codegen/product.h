#pragma once

#include "codegen/puller.h"

namespace frit {

// The matrix products of one section. A block multiplies one tile of each, and leaves them in shared memory.
class Products {
 public:
  Products(KernelContext& context, const Section& section, Puller& puller, const Expr& block);

  // Runs `body` in a loop over the slices of the tile, with the trip of each of the layout's three spreads.
  void for_each_slice(const std::function<void(std::span<const Expr> trips)>& body);

  // Inside that loop: the thread's first `count` elements of the site's product.
  Value read(const Site& site, std::size_t count);

 private:
  KernelContext& context_;
  const Section& section_;
  const ProductPlan& plan_;
  Puller& puller_;
  Expr batch_;
  std::array<Expr, 2> tile_;  // its row and column among the tiles
  Expr slice_;
  std::map<const Node*, std::string> results_;  // pointers to shared memory
};

}  // namespace frit
