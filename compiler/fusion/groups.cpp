#include "compiler/fusion/groups.h"

#include <llvm/ADT/IntEqClasses.h>

#include <algorithm>
#include <cmath>

#include "compiler/shapes.h"

namespace frit {
namespace {

// Writes of one shape share a group if they share a chain of this many operations, so that it is computed once.
constexpr int kLongCalculation = 24;
// How many of its neighbours a group tries to join, when not all that read a tensor fit together.
constexpr int kMaxJoinAttempts = 6;
// Pointwise work of over so many times a collective op's elements joins it only in tiles of up to so many.
constexpr int kMaxOutgrowth = 4;
constexpr int kMaxOutgrownTile = 1 << 15;

// The members of each class, in the order of their first members.
std::vector<std::vector<int>> members_of(llvm::IntEqClasses classes, int count) {
  classes.compress();
  std::vector<std::vector<int>> members(classes.getNumClasses());
  for (int i = 0; i < count; ++i) members[classes[i]].push_back(i);
  return members;
}

// Joins those of `numbers` whose writes need a common node that `counts`. The users of such a node must count too.
void join_sharing(std::span<const Write> writes, std::span<const int> numbers,
                  const std::function<bool(const Node*)>& counts, llvm::IntEqClasses& classes) {
  std::unordered_map<const Node*, int> first_user;
  for (int number : numbers) {
    for (std::vector<const Node*> pending = writes[number].sources(); !pending.empty();) {
      const Node* node = pending.back();
      pending.pop_back();
      if (!counts(node)) continue;
      const auto [entry, is_new] = first_user.try_emplace(node, number);
      if (is_new) pending.insert(pending.end(), node->operands.begin(), node->operands.end());
      classes.join(entry->second, number);
    }
  }
}

// Equal for writes that would have the same iteration space, as far as the last collective op tells.
Fingerprint likeness(const Write& write, const Node* last_collective) {
  Fingerprint print;
  for (const Expr& extent : write.value->shape) print.add(extent.fingerprint());
  if (last_collective == nullptr) return print;
  if (is_matmul(last_collective)) return print.add(last_collective->id);
  for (const Expr& extent : last_collective->operands[0]->shape) print.add(extent.fingerprint());
  for (int axis : last_collective->axes) print.add(axis);
  return print;
}

FusionGroup joined(Graph& graph, std::span<const FusionGroup* const> parts, const Overwrites& overwrites) {
  std::vector<Write> writes;
  for (const FusionGroup* part : parts)
    writes.insert(writes.end(), part->space.writes.begin(), part->space.writes.end());
  return {find_iteration_space(graph, std::move(writes), overwrites), parts[0]->level};
}

class ReaderJoiner {
 public:
  ReaderJoiner(Graph& graph, const Overwrites& overwrites, const std::function<bool(const IterationSpace&)>& fits)
      : graph_(graph), overwrites_(overwrites), fits_(fits) {}

  // Usually all fit together. If not, each half is joined by itself, and then what is left of the two.
  std::vector<FusionGroup> run(std::span<FusionGroup> groups, bool are_connected) {
    std::vector<FusionGroup> result;
    std::vector<const FusionGroup*> all;
    for (const FusionGroup& group : groups) all.push_back(&group);
    std::optional<FusionGroup> whole = groups.size() == 1                ? std::optional(std::move(groups[0]))
                                       : are_connected && all.size() > 2 ? attempt(all)
                                                                         : std::nullopt;
    if (whole) {
      result.push_back(std::move(*whole));
      return result;
    }
    result = run(groups.first(groups.size() / 2), false);
    for (FusionGroup& group : run(groups.subspan(groups.size() / 2), false)) add(result, std::move(group));
    return result;
  }

 private:
  void add(std::vector<FusionGroup>& groups, FusionGroup next) {
    const auto is_read = [&](int parameter) { return next.space.reads.contains(parameter); };
    for (FusionGroup& group : std::span(groups).last(std::min<std::size_t>(groups.size(), kMaxJoinAttempts))) {
      if (std::ranges::none_of(group.space.reads, is_read)) continue;
      if (std::optional<FusionGroup> both = attempt(std::array<const FusionGroup*, 2>{&group, &next})) {
        group = std::move(*both);
        return;
      }
    }
    groups.push_back(std::move(next));
  }

  std::optional<FusionGroup> attempt(std::span<const FusionGroup* const> parts) {
    const auto elements = [](const IterationSpace& space) { return nominal_count(space.main_domain()->shape); };
    double tiles = HUGE_VAL, combined = 0, largest = 0;
    for (const FusionGroup* part : parts) {
      largest = std::max(largest, elements(part->space));
      if (part->space.collectives.empty()) continue;
      tiles = std::min(tiles, part->space.nominal_tiles());
      combined = std::max(combined, elements(part->space));
    }
    // Pointwise work that is far larger than the collective ops would have only their few tiles.
    if (largest > kMaxOutgrowth * combined) tiles = std::max(tiles, largest / kMaxOutgrownTile);
    FusionGroup group = joined(graph_, parts, overwrites_);
    const IterationSpace& space = group.space;
    const bool is_as_parallel = space.collectives.empty() ? space.is_one_pass() : space.nominal_tiles() >= tiles;
    return is_as_parallel && fits_(space) ? std::optional(std::move(group)) : std::nullopt;
  }

  Graph& graph_;
  const Overwrites& overwrites_;
  const std::function<bool(const IterationSpace&)>& fits_;
};

}  // namespace

std::vector<FusionGroup> group_writes(Graph& graph, std::span<const Write> writes, std::span<const int> levels,
                                      const Overwrites& overwrites) {
  std::vector<int> depth(graph.size());
  std::vector<const Node*> last_collective(graph.size());
  for (const Node* node : reachable(sources_of(writes))) {
    const Node*& last = last_collective[node->id];
    for (const Node* operand : node->operands) {
      depth[node->id] = std::max(depth[node->id], depth[operand->id] + 1);
      const Node* other = last_collective[operand->id];
      if (other != nullptr && (last == nullptr || other->id > last->id)) last = other;
    }
    if (is_collective(node)) last = node;
  }
  std::map<int, std::vector<int>> by_level;
  std::map<std::pair<int, Fingerprint>, std::vector<int>> alike;
  for (int i = 0; i < std::ssize(writes); ++i) {
    by_level[levels[i]].push_back(i);
    alike[{levels[i], likeness(writes[i], last_collective[writes[i].value->id])}].push_back(i);
  }
  llvm::IntEqClasses classes(writes.size());
  for (const auto& [level, numbers] : by_level)
    join_sharing(
        writes, numbers, [&](const Node* node) { return last_collective[node->id] != nullptr; }, classes);
  for (const auto& [key, numbers] : alike)
    join_sharing(
        writes, numbers, [&](const Node* node) { return depth[node->id] >= kLongCalculation; }, classes);

  std::vector<FusionGroup> groups;
  for (const std::vector<int>& members : members_of(classes, static_cast<int>(writes.size()))) {
    std::vector<Write> own;
    own.reserve(members.size());
    for (int member : members) own.push_back(writes[member]);
    groups.push_back({find_iteration_space(graph, std::move(own), overwrites), levels[members[0]]});
  }
  return groups;
}

std::vector<FusionGroup> join_conflicting(Graph& graph, std::vector<FusionGroup> groups, const Overwrites& overwrites) {
  std::map<std::pair<int, int>, std::vector<int>> readers;  // by level and parameter
  for (int i = 0; i < std::ssize(groups); ++i) {
    for (int parameter : groups[i].space.reads) readers[{groups[i].level, parameter}].push_back(i);
  }
  llvm::IntEqClasses classes(groups.size());
  for (int i = 0; i < std::ssize(groups); ++i) {
    for (const Write& write : groups[i].space.writes) {
      if (!overwrites.contains(write.parameter)) continue;
      for (int parameter : overwrites.at(write.parameter)) {
        std::vector<int>& others = readers[{groups[i].level, parameter}];
        for (int reader : others) classes.join(reader, i);
        others.resize(std::min<std::size_t>(others.size(), 1));  // one now stands for all
      }
    }
  }
  std::vector<FusionGroup> result;
  for (const std::vector<int>& members : members_of(classes, static_cast<int>(groups.size()))) {
    std::vector<const FusionGroup*> parts;
    parts.reserve(members.size());
    for (int member : members) parts.push_back(&groups[member]);
    result.push_back(parts.size() == 1 ? std::move(groups[members[0]]) : joined(graph, parts, overwrites));
  }
  return result;
}

std::vector<FusionGroup> join_readers(Graph& graph, std::vector<FusionGroup> groups, const Overwrites& overwrites,
                                      const std::function<bool(const IterationSpace&)>& fits) {
  llvm::IntEqClasses classes(groups.size());
  std::map<std::pair<int, int>, int> first_reader;  // by level and parameter
  for (int i = 0; i < std::ssize(groups); ++i) {
    if (groups[i].space.multiplies()) continue;
    for (int parameter : groups[i].space.reads)
      classes.join(first_reader.try_emplace({groups[i].level, parameter}, i).first->second, i);
  }
  std::vector<FusionGroup> result;
  ReaderJoiner joiner(graph, overwrites, fits);
  for (const std::vector<int>& members : members_of(classes, static_cast<int>(groups.size()))) {
    std::vector<FusionGroup> connected;
    connected.reserve(members.size());
    for (int member : members) connected.push_back(std::move(groups[member]));
    for (FusionGroup& group : joiner.run(connected, true)) result.push_back(std::move(group));
  }
  return result;
}

}  // namespace frit
