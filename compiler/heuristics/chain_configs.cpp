// The config of a chain, and how many blocks share each of its rows.

#include <algorithm>
#include <set>

#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"
#include "compiler/schedule/chains.h"
#include "compiler/schedule/matmul_layouts.h"

namespace frit::heuristics {
namespace {

// Of a thread's registers, those for accumulators, scores and terms.
constexpr int kMaxHeldWords = 176;
constexpr int kMaxShortTerms = 64;  // maps
// A warp that works alone is bound by memory, and small stages let a multiprocessor hold four or more.
constexpr int kLoneStageBytes = 18 * 1024;

bool has_only_products(const Chain& chain) {
  return chain.passes.size() == 1 && chain.passes[0].sums.size() == chain.products().size();
}

// Two products with no batch, and no reduction between them.
bool is_perceptron(const Chain& chain) { return chain.rank() == 2 && has_only_products(chain); }

Expr count_all_rows(const Chain& chain) { return product(std::span(chain.domain).first(chain.rank() - 1)); }

// Whether blocks with the most rows would leave much of the chip idle.
Expr leaves_chip_idle(const Problem& problem, const Chain& chain) {
  return less(count_all_rows(chain), problem.target.multiprocessors * 3 / 4 * 2 * kWarpgroupRows);
}

// Whether a block would take longer over its loop than another launch does.
Expr has_long_loop(const Chain& chain) {
  Expr features = 0;
  for (const Chain::Operand& operand : chain.operands)
    features = features + (operand.is_streamed ? operand.value->shape.back() : 0);
  return less(rules::kMaxShortChain, features * chain.length());
}

// Whether the rows are so few that the streamed operands take most of the time, and blocks should share them.
bool has_few_rows(const Problem& problem, const Chain& chain) {
  if (problem.options.batch_invariant || is_perceptron(chain)) return false;
  if (chain.products().empty() && chain.rank() == 2)
    return problem.prefer(both(leaves_chip_idle(problem, chain), has_long_loop(chain)));
  // Decoding must not come to another variant as its cache grows, nor a prompt as it does.
  const Expr& rows = chain.domain[chain.rank() - 2];
  const Expr are_few = both(less_equal(rules::kFewRows * rows, chain.length()), leaves_chip_idle(problem, chain));
  return problem.prefer(chain.rank() > 2 && !chain.products().empty()
                            ? either(less_equal(rows, rules::kFewRows), are_few)
                            : both(are_few, has_long_loop(chain)));
}

class ChainChooser {
 public:
  ChainChooser(const Problem& problem, const std::shared_ptr<const Chain>& chain) : problem_(problem), chain_(chain) {}

  std::optional<ScheduleConfig> run() {
    for (int i = 0; i < std::ssize(chain_->operands); ++i) prepare_copies(i);
    int width = 0;
    for (const Chain::Sum* sum : chain_->products())
      width += static_cast<int>(known_capacity(sum->node->shape.back(), problem_.shape_env()));
    if (width > kMaxWarpgroupColumns && chain_->products().size() > 1) return std::nullopt;
    column_warps_ = width > kMaxWarpgroupColumns ? 2 : 1;
    int rows = 2 * kWarpgroupRows / column_warps_;
    if (chain_->parts || has_few_rows(problem_, *chain_)) {
      for (int fewer : {kWarpgroupRows, kMmaRows}) {
        if (!problem_.prefer(less_equal(chain_->rows(), fewer))) break;
        rows = fewer;
      }
    }
    // One block of warpgroups fills a multiprocessor, so nothing overlaps its start and its end.
    const Expr batch = product(std::span(chain_->domain).first(chain_->rank() - 2));
    const Expr are_short =
        both(less_equal(chain_->length(), rules::kShortLoop), less(4 * problem_.target.multiprocessors, batch));
    for (const bool warpgroups : {true, false}) {
      if (warpgroups && (problem_.options.batch_invariant || !problem_.target.has_warpgroups() || rows == kMmaRows ||
                         (rows > kWarpgroupRows && !chain_->parts && problem_.prefer(are_short))))
        continue;
      if (warpgroups) problem_.prefer(has_tensor_maps_);
      for (int own = warpgroups ? rows : std::min(rows, kWarpgroupRows); own >= kMmaRows; own /= 2) {
        if (const std::optional<ScheduleConfig> config = with_rows(own, warpgroups)) return config;
      }
    }
    return std::nullopt;
  }

 private:
  // Asks for the forms and the bounds of sizes that the quickest copies need.
  void prepare_copies(int number) {
    const Node* value = chain_->operands[number].value;
    const bool along_loop = is_dense_along_loop(*chain_, number, problem_.memory);
    const auto lengths = find_copied_lengths(value, chain_->rank() - (along_loop ? 2 : 1), problem_.context());
    const auto is_whole = [&](const Expr& length) { return problem_.is_multiple(length, kChunkElements); };
    if (!lengths || !std::ranges::all_of(*lengths, is_whole)) return;
    const auto strides = source_strides(value, problem_.context());
    if (!strides || !chain_->operands[number].is_streamed) return;
    if (const auto mapped = map_tile(value, {.along_loop = along_loop}, *strides))
      has_tensor_maps_ = both(has_tensor_maps_, mapped->condition());
  }

  // The assembler overlaps the work on many scores, and so keeps much of it in registers.
  int words_of_work(int step) const {
    std::vector<const Node*> terms;
    for (const Chain::Pass& pass : chain_->passes) {
      for (const Chain::Sum& sum : pass.sums) terms.push_back(sum.terms());
    }
    const auto is_cheap = [&](const Node* node) {
      return is_collective(node) || (node->shape == chain_->domain && !chain_->varies_by_step(node));
    };
    const std::vector<const Node*> nodes = reachable(terms, is_cheap);
    if (std::ranges::count_if(nodes, [](const Node* node) { return is_map(node->op); }) > kMaxShortTerms ||
        std::ranges::count(nodes, Op::search, &Node::op) > 0)
      return 2 * step;
    // kMaxHeldWords leaves room for one slow function, but not for another, nor for a float that comes with each score.
    std::set<Op> functions;
    for (const Node* node : nodes) {
      if (is_cheap(node) || node->shape != chain_->domain || !is_float(node->type)) continue;
      if (!is_map(node->op)) return step / 4;
      if (!op_info(node->op).exact) functions.insert(node->op);
    }
    return functions.size() > 1 ? step / 4 : 0;
  }

  int held_words(const ChainLayout& layout, int step) const {
    int words = static_cast<int>(chain_->scores.size()) * step / 2 + words_of_work(step);
    for (const Chain::Sum* sum : chain_->products()) words += layout.columns.at(sum->node) / 2 + sum->pieces * step / 4;
    return words;
  }

  // The longest step that leaves room for the stages. If none is short enough for the registers, the shortest.
  std::optional<ScheduleConfig> with_rows(int rows, bool warpgroups) const {
    const bool is_alone = rows == kMmaRows;
    std::optional<ScheduleConfig> shortest;
    // An operand that both kinds of product read stays in its stage for longer.
    const auto is_read_twice = [&](const Chain::Score& score) { return chain_->meets_terms(score.operands[1]); };
    const bool needs_three = warpgroups ? std::ranges::any_of(chain_->scores, is_read_twice) : is_alone;
    for (int stages = needs_three ? 3 : 2; stages >= 2 && !shortest; --stages) {
      for (int step = warpgroups ? 128 : 64; step >= kMmaRows; step /= 2) {
        ScheduleConfig config{.kind = ScheduleConfig::Kind::chain,
                              .threads = kWarpSize * rows / kMmaRows * column_warps_,
                              .chain = {rows / kMmaRows, column_warps_, step, stages, warpgroups}};
        const Scheduled scheduled = apply_to_chain(config, chain_, problem_.context());
        if (!scheduled) continue;
        const ChainLayout& layout = *scheduled.schedules[0].chain;
        shortest = config = with_stages_for(layout, config);
        if (held_words(layout, step) <= kMaxHeldWords && (!is_alone || layout.stage_bytes <= kLoneStageBytes))
          return config;
      }
    }
    return shortest;
  }

  ScheduleConfig with_stages_for(const ChainLayout& layout, ScheduleConfig config) const {
    ChainConfig& own = config.chain;
    const int room = problem_.target.shared_bytes - kRingOverheadBytes - layout.resident_bytes;
    if (own.warpgroups) own.stages = std::min(room / layout.stage_bytes, 6);
    bool waits_in_registers = true;
    for (std::size_t i = 0; i < layout.tiles.size(); ++i)
      waits_in_registers &= !chain_->operands[i].is_streamed || layout.tiles[i].copy == ChainTile::Copy::registers;
    if (waits_in_registers) own.stages = 2;
    return config;
  }

  const Problem& problem_;
  const std::shared_ptr<const Chain>& chain_;
  int column_warps_ = 1;
  Expr has_tensor_maps_ = 1;
};

}  // namespace

std::optional<ScheduleConfig> chain_config(const Problem& problem, const std::shared_ptr<const Chain>& chain) {
  return ChainChooser(problem, chain).run();
}

// Attention always is. Other chains compete with separate products, which suit more shapes.
std::string why_not_worth_it(const Problem& problem, const Chain& chain) {
  const auto is_wide = [&](const Chain::Operand& operand) {
    return known_capacity(operand.value->shape.back(), problem.shape_env()) > kMaxWarpgroupColumns;
  };
  if (has_only_products(chain) && std::ranges::any_of(chain.operands, is_wide) && !has_few_rows(problem, chain) &&
      problem.prefer(has_long_loop(chain)))
    return "its weights are long, and over 256 wide";
  if (chain.rank() > 2 || !(is_perceptron(chain) || chain.products().empty()) || !problem.prefer(has_long_loop(chain)))
    return {};
  if (problem.options.batch_invariant) return "its loop is too long for one block";
  if (chain.products().empty()) return {};
  return problem.prefer(leaves_chip_idle(problem, chain))
             ? "its weights are long, and its rows too few to fill the chip"
             : "";
}

// The count does not hang on the loop's length, so neither does any variant.
int count_parts(const Problem& problem, const std::shared_ptr<const Chain>& chain) {
  if (chain->parts || !has_few_rows(problem, *chain)) return 1;
  // Each pass would take two kernels.
  if (chain->passes.size() > 1 && !problem.prefer(less(rules::kMaxLoopInPasses, chain->length()))) return 1;
  const ScheduleConfig config = chain_config(problem, chain).value();
  const Expr tiles = apply_to_chain(config, chain, problem.context()).schedules[0].blocks;
  const bool is_alone = config.chain.rows() == kMmaRows;
  const int wanted = problem.target.multiprocessors * (config.threads == kWarpSize ? 12 : is_alone ? 6 : 3) / 4;
  // Sequences differ in length, so a lone warp takes part of one unless there are very many.
  if (is_alone && problem.prefer(less_equal(rules::kFewRows * wanted, tiles))) return 1;
  const int most = rules::kMaxParts / (config.threads == kWarpSize ? 1 : 4);
  // Each count is a variant to compile ahead of time, so there are fewer of them.
  const int factor = problem.shape_env().example(tiles) ? 4 : 16;
  int parts = is_alone ? 4 : 1;
  while (parts < most && !problem.prefer(less_equal(wanted, tiles * parts))) parts = std::min(parts * factor, most);
  return parts;
}

}  // namespace frit::heuristics
