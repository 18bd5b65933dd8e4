#pragma once

#include <string>
#include <vector>

#include "compiler/memory.h"
#include "compiler/schedule/config.h"
#include "compiler/schedule/layout.h"
#include "compiler/target.h"

// A schedule is a fusion group with a config applied: its work as a list of stages, each with a layout.
namespace frit {

// Of the 48 KiB that every chip gives a block without being asked.
inline constexpr int kMaxStaticSharedBytes = 40 * 1024;
// What each block of a cluster leaves in the others for each result.
inline constexpr int kClusterSlotBytes = 8;
// A block adds its warps' partial sums up through shared memory, this many from each thread at a time.
inline constexpr int kPartialsAtOnce = 4;

// The dynamic shared memory in which the threads of each tile work out a top-k, a histogram or a cutoff.
struct RowScratch {
  std::int64_t offset = 0;  // of the first tile's
  std::int64_t tile_bytes = 0;
  int room = 0;            // for a top-k's candidates, or for the digits of a cutoff
  bool holds_row = false;  // every element is a candidate
};

// One pass of a block's threads over the elements of a value.
struct Stage {
  enum class Kind : std::uint8_t {
    collective,  // combines the elements of `node`'s operands
    exchange,    // works out `node` in a layout of its own, from which its users convert it
    partial,     // adds the terms of `node` to those of the block's earlier tiles, for the one write
    store,       // does `writes`, which have one shape
  };

  Kind kind;
  const Node* node;
  Layout layout;  // of domain()
  std::vector<Write> writes;
  bool overwrites = false;           // a store to memory that the group also reads
  bool joins_loop = false;           // it runs in the loop of the stage before it
  bool is_running = false;           // and is a running sum, since it depends on a stage of that loop
  std::vector<const Node*> readers;  // of an exchange: the gathers that use it; if there are none, all its users do

  // Of a collective op or an exchange: how threads hold the result, and how it lies in shared memory if it goes there.
  Layout result;
  Layout shared;
  std::uint32_t combined_bits = 0;  // threads whose numbers differ here have different terms of one result
  std::optional<RowScratch> scratch;
  std::vector<const Node*> scans;  // that it works out as it goes, operands first: see ordering.h

  const Node* domain() const { return is_reduced() ? node->operands[0] : node; }
  bool is_reduced() const { return kind == Kind::partial || (kind == Kind::collective && !is_matmul(node)); }
};

// What one loop over a row loads can wait in dynamic shared memory for the next loop.
struct RowCache {
  std::int64_t bytes_per_trip = 0;
  Expr trips;
  std::int64_t most_bytes = 0;  // that the block has beside its static shared memory

  // Whether this many blocks fit a multiprocessor together.
  Expr fits(int blocks = 1) const;
};

struct ChainLayout;

struct Schedule {
  ScheduleConfig config;
  std::shared_ptr<const ChainLayout> chain;  // if set, the stages are only its writes, and have no layouts
  std::vector<Stage> stages;                 // in the order that they run
  std::vector<const Node*> nodes;
  std::set<int> overwritten;    // as in IterationSpace
  std::uint32_t tile_bits = 0;  // threads whose numbers differ only here may exchange values
  Expr blocks;
  std::optional<Expr> turns;  // if set, there is work for this many blocks, which the real ones do in turn
  std::optional<RowCache> row_cache;
  std::int64_t static_shared_bytes = 0;  // at most
  std::int64_t dynamic_shared_bytes = 0;
  std::string description;
};

struct ScheduleContext {
  const Graph& graph;
  const Target& target;
  const Memory& memory;  // with no buffers yet for temporaries
  const ShapeEnv& shape_env;
  const std::map<int, int>& homes;  // as in WorkGraph
  bool fast;
};

struct Scheduled {
  // One schedule; or two, of which the second does the elements after the last whole vector; or none.
  std::vector<Schedule> schedules;
  std::string_view obstacle;  // why there is none

  explicit operator bool() const { return !schedules.empty(); }
};

// Derives the layouts from the config. It decides nothing, and uses only what is already known of sizes.
Scheduled apply(const ScheduleConfig& config, const IterationSpace& space, const ScheduleContext& context);

// The cache that a schedule of rows or columns could have, if it fits.
std::optional<RowCache> find_row_cache(const Schedule& schedule, const IterationSpace& space, const Target& target);

// The bytes that an element of a stage's result takes in shared memory. A word each keeps neighbours in different
// banks.
int cell_bytes(DType type);

}  // namespace frit
