#pragma once

#include <string>
#include <vector>

#include "compiler/layout.h"
#include "compiler/memory.h"
#include "compiler/product_plan.h"
#include "compiler/split.h"
#include "compiler/target.h"

namespace frit {

// One pass of a tile's threads over the elements of a value.
struct Site {
  enum class Kind : std::uint8_t {
    anchor,    // combines the elements of `node`'s operand
    product,   // multiplies matrices; the layout is that of the work on its result
    stage,     // puts `node` in shared memory, for threads that need it in another layout
    subtotal,  // adds the terms of `node` to those of the block's earlier tiles, for the one write
    store,     // does `writes`, which have one shape
  };

  Kind kind;
  const Node* node;
  Layout layout;
  std::vector<Write> writes;
  bool overwrites = false;           // a store to memory that the section also reads
  std::vector<const Node*> readers;  // of a stage: the gathers that use it; if there are none, all its users do

  const Node* domain() const { return kind == Kind::anchor || kind == Kind::subtotal ? node->operands[0] : node; }
};

// A run of a kernel's blocks that do the same work, each on tiles of its own.
struct Section {
  std::vector<Site> sites;  // in the order that they run
  std::vector<const Node*> nodes;
  std::set<int> overwritten;  // as in Tiling
  int threads = 0;
  std::uint32_t tile_bits = 0;  // the bits of a thread's number in which threads that exchange values differ
  Expr blocks;
  std::optional<Expr> turns;      // if set, there is work for this many blocks, which the real ones do in turn
  std::int64_t shared_bytes = 0;  // at most
  std::string description;
  // What a loop over the row loads may wait in dynamic shared memory for the next loop.
  std::int64_t row_cache_bytes = 0;  // for each trip
  Expr row_cache_trips;
  std::optional<ProductPlan> product;
};

struct ScheduleContext {
  const Graph& graph;
  const Target& target;
  const CompilerOptions& options;
  const Memory& memory;  // with no buffers yet for temporaries
  ShapeEnv& shape_env;

  bool is_temporary(int parameter) const { return parameter >= std::ssize(memory.buffers); }
};

// Sections that do the tiling's writes, or else the edits that the graph needs first. Neither, if `shape_env` changed
// the form of a size, or if overwriting an input is all that is in the way.
struct Scheduled {
  std::vector<Section> sections;
  Edits edits;
};

Scheduled schedule(const Tiling& tiling, const ScheduleContext& context, int min_threads = 0);

}  // namespace frit
