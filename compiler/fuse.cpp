#include "compiler/fuse.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/rules.h"
#include "compiler/shapes.h"
#include "compiler/simplify.h"
#include "compiler/subtotals.h"
#include "ir/verify.h"
#include "support/error.h"

namespace frit {
namespace {

// A value is computed again for each way that views lead to it. Past this many, it is computed once and stored.
constexpr std::size_t kMaxRecomputations = 64;

template <class Set>
bool intersect(const Set& a, const Set& b) {
  return std::any_of(a.begin(), a.end(), [&](const auto& item) { return b.contains(item); });
}

// Writes that go into one section, and what they need.
struct Group {
  std::vector<Write> writes;
  std::set<int> anchors;  // by id
  std::set<int> reads;    // parameters
  std::set<int> overwrites;
  int level = 0;  // groups of a level wait only for those of lower ones
  std::vector<Section> sections;

  bool multiplies() const { return sections[0].product.has_value(); }

  void absorb(const Group& other) {
    writes.insert(writes.end(), other.writes.begin(), other.writes.end());
    anchors.insert(other.anchors.begin(), other.anchors.end());
    reads.insert(other.reads.begin(), other.reads.end());
    overwrites.insert(other.overwrites.begin(), other.overwrites.end());
    sections.clear();
  }
};

// Joins the groups of a level that are connected by `related`.
void join_related(std::vector<Group>& groups, bool (*related)(const Group&, const Group&)) {
  for (std::size_t i = 0; i < groups.size(); ++i) {
    for (std::size_t j = i + 1; j < groups.size(); ++j) {
      if (groups[i].level != groups[j].level || !related(groups[i], groups[j])) continue;
      groups[i].absorb(groups[j]);
      groups.erase(groups.begin() + static_cast<std::ptrdiff_t>(j));
      j = i;
    }
  }
}

bool share_anchor(const Group& a, const Group& b) { return intersect(a.anchors, b.anchors); }

bool conflict(const Group& a, const Group& b) {
  return intersect(a.overwrites, b.reads) || intersect(b.overwrites, a.reads);
}

// The halves of a head are x[..., :64] and x[..., 64:], and only the head's size shows that they are equal.
void fix_short_concatenations(const Graph& graph, ShapeEnv& shape_env) {
  for (const Node* node : graph.live_nodes()) {
    if (node->op != Op::concatenate || node->axes[0] + 1 != node->rank() || node->operands.size() != 2) continue;
    const Expr& length = node->shape.back();
    const std::optional<Number> example = shape_env.example(length);
    if (example && example->integer <= rules::kMaxHeadSize &&
        example->integer % (2 * rules::kMinConcatenatedPart) == 0 && !shape_env.has_leading_size(length)) {
      shape_env.specialise(length);
    }
  }
}

// One attempt to divide a graph. It ends with kernels, or with what must change before the next attempt.
class Fuser {
 public:
  Fuser(Graph& graph, const ScheduleContext& context, const Overwrites& overwrites, std::set<int>& postponed,
        bool may_subtotal)
      : graph_(graph),
        context_(context),
        overwrites_(overwrites),
        postponed_(postponed),
        may_subtotal_(may_subtotal),
        revision_(context.shape_env.revision()) {}

  Edits edits;
  bool subtotals_failed = false;

  std::optional<std::vector<FusedKernel>> run(const SpillReasons& reasons) {
    list_groups();
    spill_unfusable();
    if (!edits.empty()) return std::nullopt;
    assign_levels();
    join_related(groups_, share_anchor);
    if (!schedule_all()) return std::nullopt;
    join_related(groups_, conflict);
    if (!schedule_all()) return std::nullopt;
    join_readers();
    std::vector<FusedKernel> kernels = pack(reasons);
    return is_stale() ? std::nullopt : std::optional(std::move(kernels));
  }

 private:
  bool is_stale() const { return context_.shape_env.revision() != revision_; }

  void list_groups() {
    for (Write& write : list_writes(graph_, context_.shape_env)) {
      Group& group = groups_.emplace_back();
      for (const Node* node : reachable(write.sources())) {
        if (is_anchor(node)) group.anchors.insert(node->id);
        if (node->op == Op::input) group.reads.insert(node->parameter);
      }
      if (overwrites_.contains(write.parameter)) group.overwrites = overwrites_.at(write.parameter);
      group.writes = {std::move(write)};
    }
  }

  bool reads_overwritten(const Node* value) const {
    for (const Node* node : reachable({&value, 1})) {
      for (const auto& [written, lost] : overwrites_) {
        if (node->op == Op::input && lost.contains(node->parameter)) return true;
      }
    }
    return false;
  }

  void spill_unfusable() {
    std::vector<const Node*> roots;
    for (const Group& group : groups_) {
      const Write& write = group.writes[0];
      for (const Node* source : write.sources()) {
        roots.push_back(source);
        const bool waits = !write.after.empty() || postponed_.contains(write.parameter);
        if (waits && reads_overwritten(source)) {
          edits.spills[source->id] = "it needs the old contents of a tensor that other blocks overwrite";
        }
      }
    }
    // Each node gets a set that stands for the distinct chains of views between it and a write or an anchor.
    const std::vector<const Node*> nodes = reachable(roots);
    std::vector<std::set<std::uint64_t>> chains(graph_.size());
    for (const Node* root : roots) chains[root->id].insert(0);
    for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
      const Node* node = *next;
      std::set<std::uint64_t> own = std::move(chains[node->id]);
      if (is_scatter(node)) edits.spills[node->id] = "it is read after an indexed store to it";
      const bool repeats = own.size() > kMaxRecomputations && is_map(node->op) && is_costly(node);
      if (repeats) edits.spills[node->id] = "it is read through too many different views";
      if (repeats || is_anchor(node) || is_scatter(node) || own.size() > 16 * kMaxRecomputations) own = {0};
      for (std::size_t i = 0; i < node->operands.size(); ++i) {
        const bool moves = !is_map(node->op) && !(node->op == Op::store && i == 0) && !(node->op == Op::view && i > 0);
        for (std::uint64_t chain : own) {
          chains[node->operands[i]->id].insert(moves ? Fingerprint().add(chain).add(node->id).add(i).high : chain);
        }
      }
    }
  }

  // Whether a map is more than the widening of an input, which is as cheap as loading it from the workspace.
  static bool is_costly(const Node* node) { return node->op != Op::cast || node->operands[0]->op != Op::input; }

  void assign_levels() {
    for (bool changed = true; changed;) {
      changed = false;
      for (Group& group : groups_) {
        const Write& write = group.writes[0];
        int level = group.level;
        for (int earlier : write.after) level = std::max(level, groups_[earlier].level + 1);
        for (const Group& other : groups_) {
          const int written = other.writes[0].parameter;
          if (context_.is_temporary(written) && group.reads.contains(written)) level = std::max(level, other.level + 1);
          if (intersect(group.overwrites, other.reads)) {
            level = std::max(level, other.level + (postponed_.contains(write.parameter) ? 1 : 0));
          }
        }
        changed |= std::exchange(group.level, level) != level;
      }
    }
  }

  // A reshape that regroups an anchor's result, such as channels into groups, can be followed only if the sizes
  // between the first and the last are known.
  void fix_regrouped_sizes(const Tiling& tiling) {
    for (const Node* node : tiling.nodes) {
      if (node->op != Op::reshape || tiling.anchors.empty() || !tiling.bound.contains(node)) continue;
      for (const AxisGroup& group : reshape_groups(node->shape, node->operands[0]->shape)) {
        if (group.first.size() < 2 || group.second.size() < 2) continue;
        for (const Expr& size : leaves(product(extents_on(node->shape, group.first)))) {
          if (context_.shape_env.has_leading_size(size) && !context_.shape_env.has_token_count(size))
            context_.shape_env.specialise(size);
        }
      }
    }
  }

  bool schedule_all() {
    bool done = true;
    for (Group& group : groups_) {
      if (!group.sections.empty()) continue;
      const Tiling tiling = find_tiling(graph_, group.writes, overwrites_);
      fix_regrouped_sizes(tiling);
      Scheduled result = is_stale() ? Scheduled{} : schedule(tiling, context_);
      if (is_stale()) {
        edits = {};
        return false;
      }
      group.sections = std::move(result.sections);
      if (!group.sections.empty()) continue;
      done = false;
      subtotals_failed = std::any_of(group.writes.begin(), group.writes.end(), std::mem_fn(&Write::subtotals));
      if (subtotals_failed) return false;
      if (std::set<int> ids = may_subtotal_ ? choose_subtotalled(graph_, tiling) : std::set<int>(); !ids.empty()) {
        edits = {.subtotalled = std::move(ids)};
        return false;
      }
      // Overwriting may be all that is in the way. Then the new contents wait in the workspace for a later kernel.
      const auto works_without = [&] {
        return !schedule(find_tiling(graph_, group.writes, {}), context_).sections.empty();
      };
      if (!tiling.overwriting.empty() && (result.edits.empty() || works_without())) {
        postponed_.insert(tiling.overwriting.begin(), tiling.overwriting.end());
      } else if (result.edits.empty()) {
        fail_internal("found no schedule for {}", graph_.parameters[group.writes[0].parameter].name);
      } else {
        edits.spills.merge(result.edits.spills);
        edits.splits.merge(result.edits.splits);
      }
    }
    return done;
  }

  // Groups that read one tensor are joined so that it is read once, unless that leaves fewer tiles to share out.
  void join_readers() {
    const auto tiles = [&](const Group& group) {
      return group.anchors.empty() ? HUGE_VAL : find_tiling(graph_, group.writes, overwrites_).nominal_tiles();
    };
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      for (std::size_t j = i + 1; j < groups_.size() && !is_stale(); ++j) {
        if (groups_[i].level != groups_[j].level || !intersect(groups_[i].reads, groups_[j].reads)) continue;
        if (groups_[i].multiplies() || groups_[j].multiplies()) continue;
        Group joined = groups_[i];
        joined.absorb(groups_[j]);
        const Tiling tiling = find_tiling(graph_, joined.writes, overwrites_);
        if (joined.anchors.empty() ? !tiling.is_one_pass()
                                   : tiling.nominal_tiles() < std::min(tiles(groups_[i]), tiles(groups_[j]))) {
          continue;
        }
        joined.sections = schedule(tiling, context_).sections;
        if (joined.sections.empty()) continue;
        groups_[i] = std::move(joined);
        groups_.erase(groups_.begin() + static_cast<std::ptrdiff_t>(j));
        j = i;
      }
    }
  }

  // The groups of a level share a kernel, each with blocks of its own. Products take so many registers and so much
  // shared memory that other work would be slow beside them.
  std::vector<FusedKernel> pack(const SpillReasons& reasons) {
    const auto rank = [](const Group& group) {
      return std::tuple(group.level, group.multiplies(), -group.sections[0].threads);
    };
    std::stable_sort(groups_.begin(), groups_.end(), [&](const Group& a, const Group& b) { return rank(a) < rank(b); });
    std::vector<FusedKernel> kernels;
    std::int64_t shared_bytes = 0;
    for (Group& group : groups_) {
      const bool same_level = !kernels.empty() && (&group - 1)->level == group.level;
      const bool is_alike = same_level && (&group - 1)->multiplies() == group.multiplies();
      const int threads = is_alike ? kernels.back().sections[0].threads : 0;
      if (group.sections[0].threads < threads && !group.multiplies()) {
        Scheduled wider = schedule(find_tiling(graph_, group.writes, overwrites_), context_, threads);
        if (!wider.sections.empty()) group.sections = std::move(wider.sections);
      }
      shared_bytes += group.sections[0].shared_bytes;
      const auto caches = [](const Section& section) { return section.row_cache_bytes != 0; };
      const bool has_cache =
          caches(group.sections[0]) ||
          (same_level && std::any_of(kernels.back().sections.begin(), kernels.back().sections.end(), caches));
      if (group.sections[0].threads != threads ||
          shared_bytes > (has_cache ? rules::kSharedBesideRowCache : rules::kSharedBytes)) {
        kernels.push_back({.reason = kernels.empty() ? ""
                                     : same_level    ? "its blocks need other numbers of threads, or more shared memory"
                                                     : why_later(group, reasons)});
        shared_bytes = group.sections[0].shared_bytes;
      }
      for (Section& section : group.sections) kernels.back().sections.push_back(std::move(section));
    }
    return kernels;
  }

  std::string why_later(const Group& group, const SpillReasons& reasons) const {
    for (auto read = group.reads.rbegin(); read != group.reads.rend(); ++read) {
      if (!reasons.contains(*read)) continue;
      return fmt::format("it waits for '{}' in the workspace: {}", graph_.parameters[*read].name, reasons.at(*read));
    }
    return "it overwrites elements that the kernel before reads or writes";
  }

  Graph& graph_;
  const ScheduleContext& context_;
  const Overwrites& overwrites_;
  std::set<int>& postponed_;
  bool may_subtotal_;
  int revision_;
  std::vector<Group> groups_;
};

// Returns nothing if it tried subtotals and they did not fit.
std::optional<FusedProgram> try_fusing(const Graph& source, const Overwrites& overwrites, const Target& target,
                                       const CompilerOptions& options, const Memory& memory, ShapeEnv& shape_env,
                                       bool may_subtotal) {
  SpillReasons reasons;
  std::set<int> postponed;
  for (Graph graph = simplify(source, shape_env, options);; graph = simplify(graph, shape_env, options)) {
    for (PlanParameter& parameter : graph.parameters) {
      for (Expr& extent : parameter.shape) extent = shape_env.simplify(extent);
    }
    verify(graph, shape_env);
    if (std::optional<Graph> legal = legalise(graph, options, shape_env, reasons)) {
      graph = std::move(*legal);
      continue;
    }
    const ScheduleContext context{graph, target, options, memory, shape_env};
    Fuser fuser(graph, context, overwrites, postponed, may_subtotal);
    if (auto kernels = fuser.run(reasons)) return FusedProgram{std::move(graph), std::move(*kernels)};
    if (fuser.subtotals_failed) return std::nullopt;
    if (!fuser.edits.empty()) graph = apply_edits(graph, fuser.edits, reasons);
  }
}

}  // namespace

FusedProgram fuse(const Graph& source, const Overwrites& aliases, const Target& target, const CompilerOptions& options,
                  const Memory& memory, ShapeEnv& shape_env) {
  Overwrites overwrites = aliases;
  for (int p = 0; p < std::ssize(source.parameters); ++p) {
    if (source.parameters[p].role == PlanParameter::Role::updated) overwrites[p].insert(p);
  }
  fix_short_concatenations(source, shape_env);
  std::optional<FusedProgram> program = try_fusing(source, overwrites, target, options, memory, shape_env, true);
  if (!program) program = try_fusing(source, overwrites, target, options, memory, shape_env, false);
  return std::move(*program);
}

}  // namespace frit
