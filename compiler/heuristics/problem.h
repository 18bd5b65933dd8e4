#pragma once

#include "compiler/fusion/partition.h"
#include "compiler/options.h"
#include "compiler/passes/cuts.h"
#include "compiler/schedule/axis_order.h"
#include "compiler/schedule/schedule.h"

// What the files of this folder share.
namespace frit::heuristics {

// One fusion group, and the means to ask about its sizes.
struct Problem {
  const WorkGraph& work;
  const IterationSpace& space;
  const Target& target;
  const CompilerOptions& options;
  const Memory& memory;
  Guards& guards;
  Specialiser* specialiser = nullptr;  // set only while the forms of sizes are being settled

  const ShapeEnv& shape_env() const { return guards.shape_env(); }
  ScheduleContext context() const { return {work.graph, target, memory, shape_env(), work.homes, options.fast}; }
  bool prefer(const Expr& condition) const { return !is_about_chunks(condition) && guards.prefer(condition); }
  // Whether it is an open question about the chunks of a scan, a histogram or a sort. Those are made to suit the code,
  // so an answer would gain little for the variant that it costs.
  bool is_about_chunks(const Expr& condition) const;
  // Whether the extent involves a size that is no tensor's row length. Any such size may be a count of tokens, which
  // changes from call to call, and so must not be compiled in.
  bool has_leading_size(const Expr& extent) const;
  // While sizes may still change, this adds a guard that makes the extent a multiple. Later it says whether one did.
  bool is_multiple(const Expr& extent, std::int64_t n) const {
    return specialiser != nullptr ? specialiser->to_multiple(extent, n) : exact_div(extent, n).has_value();
  }
};

// Fixes the sizes that a schedule needs as constants.
void fix_sizes(const Problem& problem, Specialiser& specialiser);

// For a group with no matmul.
ScheduleConfig blocked_config(const Problem& problem);
// That config, and then others that give the same bits with more code.
std::vector<ScheduleConfig> blocked_candidates(const Problem& problem);

AxisOrder choose_axis_order(const Problem& problem);
std::optional<Cuts> find_blocked_cuts(const Problem& problem);

// For its loops over long rows. The first adds a cluster and a row cache, where they would help.
ScheduleConfig adapted_to_long_rows(const Problem& problem, const ScheduleConfig& config);
// The config with the largest cluster, if the GPU has such and the group allows it.
std::optional<ScheduleConfig> spread_over_cluster(const Problem& problem, ScheduleConfig config);
// Too few to fill the chip, so that each should be spread over more threads, and wait only once for its loads.
bool has_few_rows(const Problem& problem, const AxisOrder& order);

// For its scans, sorts and other ops of ordering.cpp.
ScheduleConfig adapted_to_ordering(const Problem& problem, ScheduleConfig config);
Cuts find_ordering_cuts(const Problem& problem, const AxisOrder& order);
// Whether data decide its time, which the cost model cannot see, so that a thread should take no more tiles than one.
bool depends_on_data(const Problem& problem);
// Whether the group works on the chunks of a reduction or a scan that has been split already.
bool is_split_step(const Problem& problem);
// As has_few_rows(), for a group that does not only reduce.
bool has_few_rows_to_share(const Problem& problem, const AxisOrder& order);
// Whether it is a step of a scan or a top-k whose row blocks share already.
bool is_shared_in_chunks(const Problem& problem);
// Whether the node is a collective op that needs the threads of a row side by side.
inline bool sorts_row(const Node* node) { return node->op != Op::reduce && !is_scan(node); }

// For a group with a matmul.
ScheduleConfig matmul_config(const Problem& problem, const Node* matmul);
bool should_split_k(const Problem& problem, const Node* matmul, const MatmulConfig& config);
std::optional<Cuts> find_matmul_cuts(const Problem& problem);

// What it takes to get an operand, which a tiled matmul does again for each tile that needs it.
struct OperandCost {
  bool has_collective = false;
  int maps = 0;  // other than casts
  int inputs = 0;
  int bits = 0;  // of its largest input, for each of its own elements
};

OperandCost cost_of_operand(const Node* operand);
void cut_off_collectives(const Node* operand, const IterationSpace& space, Cuts& cuts);

// For chains. The problem of the first has a specialiser.
FormedChains form_chains(const Problem& problem, WorkGraph& work);
// Nothing if it fits no block.
std::optional<ScheduleConfig> chain_config(const Problem& problem, const std::shared_ptr<const Chain>& chain);
std::string why_not_worth_it(const Problem& problem, const Chain& chain);  // empty if it is
int count_parts(const Problem& problem, const std::shared_ptr<const Chain>& chain);

int count_unknown_runs(const AxisOrder& order);

// Whether a value as large as the main domain depends on a collective op.
bool uses_result_on_tile(const IterationSpace& space);

// Whether nothing needs the node but the write of a temporary. `uses` is the space's count_uses().
bool is_only_materialised(const Problem& problem, const Node* node, const std::unordered_map<const Node*, int>& uses);

}  // namespace frit::heuristics
