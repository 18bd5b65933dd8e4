#include "compiler/fusion/levels.h"

#include <algorithm>
#include <utility>

namespace frit {
namespace {

// A value is computed again for each way that views lead to it. Past this many, it is computed once and stored.
constexpr std::size_t kMaxRecomputations = 64;

// By node id, whether a node is computed from one of the parameters by a path that avoids `barrier`.
std::vector<bool> find_readers(const Graph& graph, std::span<const Node* const> nodes, const std::set<int>& parameters,
                               const Node* barrier = nullptr) {
  std::vector<bool> reads(graph.size());
  for (const Node* node : nodes) {
    if (node == barrier) continue;
    reads[node->id] = (node->op == Op::input && parameters.contains(node->parameter)) ||
                      std::ranges::any_of(node->operands, [&](const Node* each) { return reads[each->id]; });
  }
  return reads;
}

// A write that runs after others cannot read what those may have overwritten.
void save_old_contents(const Graph& graph, std::span<const Node* const> nodes, std::span<const Write> writes,
                       const Hazards& hazards, Cuts& cuts) {
  std::set<int> lost;
  for (const auto& [written, parameters] : hazards.overwrites) lost.insert(parameters.begin(), parameters.end());
  const std::vector<bool> reads_lost = find_readers(graph, nodes, lost);
  for (const Write& write : writes) {
    if (write.after.empty() && !hazards.delayed.contains(write.parameter)) continue;
    for (const Node* source : write.sources()) {
      if (reads_lost[source->id])
        cuts.materialised[source->id] = "it needs the old contents of a tensor that other blocks overwrite";
    }
  }
}

// Whether working the node out again costs more than loading it would.
bool is_costly(const Node* node) {
  if (node->op == Op::cast) return node->operands[0]->op != Op::input;
  return is_map(node->op) || node->op == Op::concatenate || node->op == Op::store;
}

// Each node gets a set of hashes, which stand for the distinct chains of views between it and a write or a collective.
void limit_recomputation(const Graph& graph, std::span<const Node* const> nodes, std::span<const Write> writes,
                         Cuts& cuts) {
  std::vector<std::set<std::uint64_t>> chains(graph.size());
  for (const Node* root : sources_of(writes)) chains[root->id].insert(0);
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const Node* node = *next;
    std::set<std::uint64_t> own = std::move(chains[node->id]);
    if (is_scatter(node)) cuts.materialised[node->id] = "it is read after an indexed store to it";
    const bool repeats = own.size() > kMaxRecomputations && is_costly(node) && node->rank() > 0;
    if (repeats) cuts.materialised[node->id] = "it is read through too many different views";
    if (repeats || is_collective(node) || is_scatter(node) || own.size() > 16 * kMaxRecomputations) own = {0};
    for (std::size_t i = 0; i < node->operands.size(); ++i) {
      const bool moves = !is_map(node->op) && !(node->op == Op::store && i == 0) && !(node->op == Op::view && i > 0);
      for (std::uint64_t chain : own)
        chains[node->operands[i]->id].insert(moves ? Fingerprint().add(chain).add(node->id).add(i).high : chain);
    }
  }
}

// Those who read a scatter's result wait for it, so they can use the output itself if none needs the old contents.
void read_scatters_in_place(const Graph& graph, std::span<const Node* const> nodes, std::span<const Write> writes,
                            const Hazards& hazards, Cuts& cuts) {
  for (const Result& result : graph.results) {
    const Node* scatter = result.value;
    const auto lost = hazards.overwrites.find(result.parameter);
    if (!is_scatter(scatter) || !cuts.materialised.contains(scatter->id) || lost == hazards.overwrites.end()) continue;
    const std::vector<bool> reads_old = find_readers(graph, nodes, lost->second, scatter);
    const auto needs_old = [&](const Write& write) {
      return write.parameter != result.parameter &&
             std::ranges::any_of(write.sources(), [&](const Node* source) { return reads_old[source->id]; });
    };
    const auto ends_as_scatter = [&](const Result& other) { return other.value == scatter; };
    if (std::ranges::none_of(writes, needs_old) && std::ranges::count_if(graph.results, ends_as_scatter) == 1)
      cuts.read_from_output.insert(scatter->id);
  }
}

class Leveller {
 public:
  Leveller(const WorkGraph& work, std::span<const Write> writes)
      : work_(work), writes_(writes), nodes_(reachable(sources_of(writes))), levels_(writes.size()) {
    for (int i = 0; i < std::ssize(writes); ++i) writers_[writes[i].parameter].push_back(i);
  }

  std::vector<int> run(const Hazards& hazards) {
    do {
      // A pass may have put a temporary's load before its value in the order of nodes, so one walk may not be enough.
      // The bound leaves a cycle to the verifier.
      std::vector<int> before;
      for (std::size_t walk = 0; walk <= writes_.size() && std::exchange(before, levels_) != levels_; ++walk)
        follow_data();
    } while (follow_readers(hazards));
    return levels_;
  }

 private:
  // A write comes after those that make the temporaries that it reads.
  void follow_data() {
    std::vector<int> ready(work_.graph.size());
    const auto place = [&](int write) {
      int& level = levels_[write];
      for (const Node* source : writes_[write].sources()) level = std::max(level, ready[source->id]);
      for (int earlier : writes_[write].after) level = std::max(level, levels_[earlier] + 1);
      return level;
    };
    for (const Node* node : nodes_) {
      int& level = ready[node->id];
      for (const Node* operand : node->operands) level = std::max(level, ready[operand->id]);
      if (node->op != Op::input || !work_.is_temporary(node->parameter)) continue;
      const int written = work_.homes.contains(node->parameter) ? work_.homes.at(node->parameter) : node->parameter;
      for (int write : writers_[written]) level = std::max(level, place(write) + 1);
    }
    for (int write = 0; write < std::ssize(writes_); ++write) place(write);
  }

  // A write comes no earlier than those that read what it overwrites. Returns whether any level rose.
  bool follow_readers(const Hazards& hazards) {
    std::vector<int> last_needed(work_.graph.size());
    for (int write = 0; write < std::ssize(writes_); ++write) {
      for (const Node* source : writes_[write].sources())
        last_needed[source->id] = std::max(last_needed[source->id], levels_[write]);
    }
    std::map<int, int> last_read;
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      const int level = last_needed[(*node)->id];
      for (const Node* operand : (*node)->operands)
        last_needed[operand->id] = std::max(last_needed[operand->id], level);
      if ((*node)->op == Op::input) last_read[(*node)->parameter] = level;
    }
    bool rose = false;
    for (const auto& [written, lost] : hazards.overwrites) {
      for (int parameter : lost) {
        if (!last_read.contains(parameter)) continue;
        const int least = last_read.at(parameter) + (hazards.delayed.contains(written) ? 1 : 0);
        for (int write : writers_[written])
          rose |= std::exchange(levels_[write], std::max(levels_[write], least)) < least;
      }
    }
    return rose;
  }

  const WorkGraph& work_;
  std::span<const Write> writes_;
  std::vector<const Node*> nodes_;
  std::map<int, std::vector<int>> writers_;  // by parameter
  std::vector<int> levels_;
};

}  // namespace

Cuts find_forced_cuts(const Graph& graph, std::span<const Write> writes, const Hazards& hazards) {
  const std::vector<const Node*> nodes = reachable(sources_of(writes));
  Cuts cuts;
  save_old_contents(graph, nodes, writes, hazards, cuts);
  limit_recomputation(graph, nodes, writes, cuts);
  read_scatters_in_place(graph, nodes, writes, hazards, cuts);
  return cuts;
}

std::vector<int> assign_levels(const WorkGraph& work, std::span<const Write> writes, const Hazards& hazards) {
  return Leveller(work, writes).run(hazards);
}

}  // namespace frit
