// Configs and cuts for groups with scans, sorts, long top-ks, histograms and cutoffs.

#include "compiler/schedule/ordering.h"

#include <algorithm>

#include "compiler/fusion/masks.h"
#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"
#include "compiler/passes/chunks.h"
#include "compiler/passes/merges.h"
#include "compiler/shapes.h"

namespace frit::heuristics {
namespace {

using Kind = ScheduleConfig::Kind;

// These ops keep several words for each element, so a thread takes fewer elements than it does for a reduction.
constexpr int kMaxUnrolled = 32;
constexpr int kLoopElements = 16;
constexpr int kCutoffElements = 8;  // with weights of 64 bits, more would leave no room for a second block
constexpr int kSearchesAtOnce = 8;
// Of a column that is scanned, a thread takes up to this many neighbours, which it combines with no exchange.
constexpr int kColumnRun = 8;
// Each block of a scan that is shared goes through all the chunks' totals.
constexpr int kMaxChunks = 1024;
constexpr int kMaxComponentsScannedByEach = 2;
// A chunk's top k must be far fewer than its elements, and the chunks must be worth a second launch.
constexpr int kChunkOverK = 8;
constexpr int kMinTopKChunks = 4;
// Up to here, a merge by search takes less than the two more launches of a merge by sorting.
constexpr int kMaxSearchedElements = 1 << 19;
// These ops wait at many barriers, however short their part of a row. Past this many rows, sharing them is slower.
constexpr int kMaxSharedRows = 32;
// Past this many elements, looking up small results is worth a launch of its own, in which all blocks can help.
constexpr int kLongLookup = 1 << 14;

Expr length_of(const Node* node) { return node->operands[0]->shape[node->axes[0]]; }

bool has(const IterationSpace& space, Op op) { return std::ranges::count(space.collectives, op, &Node::op) > 0; }

bool is_temporary_for(const Problem& problem, int parameter, std::string_view reason) {
  return problem.work.is_temporary(parameter) && problem.work.temporaries.at(parameter) == reason;
}

bool writes(const Problem& problem, std::string_view reason) {
  return std::ranges::any_of(problem.space.writes,
                             [&](const Write& write) { return is_temporary_for(problem, write.parameter, reason); });
}

bool touches(const Problem& problem, std::string_view reason) {
  return writes(problem, reason) ||
         std::ranges::any_of(problem.space.reads, [&](int read) { return is_temporary_for(problem, read, reason); });
}

bool is_from_temporary(const Problem& problem, const Node* node) {
  const Node* source = under_views(node->operands[0]);
  return source->op == Op::input && problem.work.is_temporary(source->parameter);
}

// As both sizes of chunks_of() have.
bool has_bound(const Expr& expr) {
  return expr.fn() == Fn::minimum || expr.fn() == Fn::maximum || std::ranges::any_of(expr.operands(), has_bound);
}

// At most `most` chunks, each a multiple of `quantum` long.
Chunking chunks_of(const Expr& length, const Expr& most, int quantum) {
  const Expr each = quantum * maximum(ceil_div(length, quantum * most), 1);
  return {each, minimum(ceil_div(length, each), kMaxChunks)};
}

// A row that no block can sort, and whose top k are too many to select.
std::optional<Chunking> chunks_to_sort(const Problem& problem, const Node* node) {
  const int room = sorting_room(node->operands[0]->type, problem.target);
  const Expr length = length_of(node);
  if (node->shape[node->axes[0]].as_int().value_or(room) <= room / 2 || problem.guards.choose(less_equal(length, room)))
    return std::nullopt;
  Chunking chunks{room, ceil_div(length, room), 1};
  for (std::int64_t run = room; run * kMaxLastMergeWays <= INT32_MAX &&
                                !problem.guards.choose(less_equal(ceil_div(length, run), kMaxLastMergeWays));
       run *= kMergeWays)
    ++chunks.merges;
  if (chunks.merges > 1) return chunks;
  chunks.count = minimum(chunks.count, kMaxLastMergeWays);
  const Shape& shape = node->operands[0]->shape;
  chunks.merges_by_search =
      product(shape) == length || problem.prefer(less_equal(product(shape), kMaxSearchedElements));
  return chunks;
}

bool has_few_tiles(const Problem& problem, const AxisOrder& order) {
  return !problem.prefer(less(kMaxSharedRows, count(order.outer)));
}

// Whether a cluster will share each row of a top-k, which saves a launch. On the rare GPU that has clusters but no room
// for one, a block takes the row, since chunks would double the variants.
bool is_for_cluster(const Problem& problem, const AxisOrder& order) {
  return problem.target.has(Feature::clusters) && !problem.options.batch_invariant &&
         problem.prefer(less_equal(count(order.inner), rules::kLongRowUsedAgain)) &&
         (!problem.prefer(less_equal(kMaxClusterBlocks, Expr::cluster_limit())) ||
          spread_over_cluster(problem, blocked_config(problem)));
}

// For a top-k or a histogram, whose chunks have small results.
std::optional<Chunking> chunks_if_starved(const Problem& problem, const AxisOrder& order, const Node* node) {
  const std::optional<std::int64_t> results =
      node->op == Op::histogram ? std::optional<std::int64_t>(1) : node->shape[node->axes[0]].as_int();
  if (!results || is_split_step(problem) || is_from_temporary(problem, node)) return std::nullopt;
  const std::int64_t each = std::max<std::int64_t>(rules::kRowChunk, kChunkOverK * *results);
  const Expr length = length_of(node);
  if (!problem.prefer(less(rules::kMaxRowInRegisters, length)) || !has_few_tiles(problem, order) ||
      (is_top_k(node) && is_for_cluster(problem, order)) || !problem.prefer(less(kMinTopKChunks * each, length)))
    return std::nullopt;
  if (node->op == Op::histogram) return chunks_of(length, kMaxChunks, rules::kRowChunk);
  const Chunking chunks{each, ceil_div(length, each)};
  // ShapeEnv cannot work these out from the row's length, and would list variants for rows with fewer chunks.
  problem.guards.expect(less(kMinTopKChunks, chunks.count));
  if (problem.shape_env().known(less(rules::kLongRowUsedAgain, length)) == true)
    problem.guards.expect(less(rules::kLongRowUsedAgain / each, chunks.count));
  return chunks;
}

Cuts share_scans(const Problem& problem, const AxisOrder& order) {
  const Node* main = problem.space.main;
  if (!is_scan(main) || is_split_step(problem)) return {};
  const Expr length = length_of(main);
  const ScheduleConfig config = blocked_config(problem);
  const bool is_rows = config.kind == Kind::rows;
  const Expr blocks = ceil_div(count(order.outer), is_rows ? 1 : config.vector * config.lanes_across);
  const int multiprocessors = problem.target.multiprocessors;
  if ((problem.options.batch_invariant && problem.has_leading_size(count(order.outer))) ||
      !problem.prefer(less(is_rows ? rules::kLongRow : kMaxChunks, length)) ||
      problem.prefer(less_equal(multiprocessors, blocks)))
    return {};
  const int wanted = std::min(kMaxChunks, rules::kColumnBlocksPerMultiprocessor * multiprocessors);
  Chunking chunks = is_rows
                        ? chunks_of(length, kMaxChunks, rules::kRowChunk)
                        : chunks_of(length, maximum(ceil_div(wanted, maximum(blocks, 1)), 1), 2 * rules::kColumnChunk);
  Cuts cuts;
  for (const Node* scan : problem.space.collectives) {
    chunks.each_scans_totals = is_rows && std::ssize(scan->operands) <= kMaxComponentsScannedByEach;
    if (length_of(scan) == length && scan->axes == main->axes) cuts.chunked[scan->id] = chunks;
  }
  return cuts;
}

// A long row that only looks up the results of short collective ops would otherwise be left to one block.
Cuts cut_looked_up(const Problem& problem, const AxisOrder& order) {
  const IterationSpace& space = problem.space;
  const bool scatters = std::ranges::any_of(space.writes, [](const Write& write) { return !write.indices.empty(); });
  if (space.main_is_reduced || !(scatters || has(space, Op::scan) || has(space, Op::histogram)) ||
      !order.outer.empty() || !problem.prefer(less(kLongLookup, count(order.inner))))
    return {};
  Cuts cuts;
  for (const Node* node : space.collectives) cuts.materialised[node->id] = "each of many tiles needs it";
  return cuts;
}

}  // namespace

bool Problem::is_about_chunks(const Expr& condition) const {
  const bool has_chunks = has_bound(condition) && (touches(*this, kSplitScan) || touches(*this, kSplitHistogram));
  return (has_chunks || writes(*this, kMergedSort)) && !shape_env().known(condition);
}

bool is_split_step(const Problem& problem) {
  return writes(problem, kSplitReduction) || writes(problem, kSplitHistogram) ||
         (has(problem.space, Op::scan) && touches(problem, kSplitScan));
}

bool has_few_rows_to_share(const Problem& problem, const AxisOrder& order) {
  return !problem.options.batch_invariant && has_few_tiles(problem, order);
}

bool is_shared_in_chunks(const Problem& problem) {
  return std::ranges::any_of(problem.space.collectives, [&](const Node* node) {
    return is_top_k(node) ? is_from_temporary(problem, node) : is_scan(node) && touches(problem, kSplitScan);
  });
}

// Each step of a search waits for the last, and a thread skips masked tiles only if it can skip all that it has.
bool depends_on_data(const Problem& problem) {
  const auto is_masked = [&](const Write& write) { return !counted_masks(write, problem.work.graph).empty(); };
  return std::ranges::count(problem.space.nodes, Op::search, &Node::op) > 0 ||
         std::ranges::all_of(problem.space.writes, is_masked);
}

ScheduleConfig adapted_to_ordering(const Problem& problem, ScheduleConfig config) {
  const IterationSpace& space = problem.space;
  const bool searches = std::ranges::count(space.nodes, Op::search, &Node::op) > 0;
  if (searches) config.loop_elements = std::min(config.loop_elements, kSearchesAtOnce);
  if (searches && config.kind == Kind::columns) {
    // Each step of a search waits for the last, so it takes many threads to hide that, and vectors do not help.
    config.vector = config.unroll = 1;
    config.max_unrolled = kSearchesAtOnce;
  }
  if (!has(space, Op::scan) && !has(space, Op::histogram) && !has(space, Op::cutoff) && !is_top_k(space.main))
    return config;
  config.max_unrolled = std::min(config.max_unrolled, has(space, Op::cutoff) ? kLoopElements : kMaxUnrolled);
  config.loop_elements = std::min(config.loop_elements, has(space, Op::cutoff) ? kCutoffElements : kLoopElements);
  if (config.kind == Kind::columns) config.run = std::min(kColumnRun, kMaxUnrolled / config.vector / config.unroll);
  config.run = std::max(config.run, 1);
  return config;
}

Cuts find_ordering_cuts(const Problem& problem, const AxisOrder& order) {
  const IterationSpace& space = problem.space;
  Cuts cuts;
  for (const Node* node : space.collectives) {
    std::optional<Chunking> chunks = is_top_k(node) ? chunks_to_sort(problem, node) : std::nullopt;
    if (!chunks && (is_top_k(node) || node->op == Op::histogram)) chunks = chunks_if_starved(problem, order, node);
    if (chunks) cuts.chunked[node->id] = *chunks;
  }
  if (cuts.empty() && std::ranges::all_of(space.collectives, is_scan)) cuts = share_scans(problem, order);
  return cuts.empty() ? cut_looked_up(problem, order) : cuts;
}

}  // namespace frit::heuristics
