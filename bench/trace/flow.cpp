#include "bench/trace/flow.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/SmallVector.h>

#include <map>

namespace frit::trace {
namespace {

using Places = llvm::SmallVector<int, 2>;

// Within one function. The place after the last step stands for the end. Lanes that leave early hold up no others,
// so a guarded exit has no edge of its own.
Places successors(const std::vector<Step>& steps, int at) {
  const Step& step = steps[at];
  const auto target = static_cast<int>(step.detail);
  if (step.op == Op::branch) return step.guard < 0 ? Places{target} : Places{at + 1, target};
  const bool ends = (step.op == Op::exit || step.op == Op::ret) && step.guard < 0;
  return {ends ? static_cast<int>(steps.size()) : at + 1};
}

// Immediate post-dominators, by Cooper, Harvey and Kennedy's iteration. A step that cannot reach the end has kEnd.
std::vector<int> post_dominators(const std::vector<Step>& steps) {
  const auto end = static_cast<int>(steps.size());
  std::vector<Places> unvisited(end + 1);
  for (int at = 0; at < end; ++at) {
    for (const int next : successors(steps, at)) unvisited[next].push_back(at);
  }
  std::vector<int> order, rank(end + 1, -1), stack = {end};
  rank[end] = 0;
  while (!stack.empty()) {
    const int at = stack.back();
    if (unvisited[at].empty()) {
      rank[at] = static_cast<int>(order.size());
      order.push_back(at);
      stack.pop_back();
    } else if (const int before = unvisited[at].pop_back_val(); rank[before] < 0) {
      rank[before] = 0;
      stack.push_back(before);
    }
  }
  std::vector<int> parent(end + 1, kEnd);
  parent[end] = end;
  for (bool changed = true; changed;) {
    changed = false;
    for (auto at = order.rbegin() + 1; at != order.rend(); ++at) {
      int common = kEnd;
      for (int next : successors(steps, *at)) {
        if (parent[next] == kEnd) continue;
        if (common == kEnd) common = next;
        while (common != next) {
          int& lower = rank[common] < rank[next] ? common : next;
          lower = parent[lower];
        }
      }
      changed |= parent[*at] != common;
      parent[*at] = common;
    }
  }
  return parent;
}

template <class IsWall>
bool reaches(const std::vector<Step>& steps, int start, int goal, IsWall is_wall) {
  std::vector<bool> seen(steps.size() + 1);
  for (std::vector<int> open = {start}; !open.empty();) {
    const int at = open.back();
    open.pop_back();
    if (at == goal) return true;
    if (seen[at] || at == std::ssize(steps) || is_wall(at)) continue;
    seen[at] = true;
    for (const int next : successors(steps, at)) open.push_back(next);
  }
  return false;
}

}  // namespace

std::vector<Branch> analyse_branches(const std::vector<Step>& steps) {
  const std::vector<int> meetings = post_dominators(steps);
  std::vector<Branch> branches(steps.size());
  for (int at = 0; at < std::ssize(steps); ++at) {
    if (steps[at].op != Op::branch || steps[at].guard < 0) continue;
    const int meeting = meetings[at];
    const auto loops = [&](int side) { return reaches(steps, side, at, [&](int each) { return each == meeting; }); };
    const auto is_usual = [&](int side) {
      return reaches(steps, side, meeting, [&](int each) { return steps[each].is_rare; });
    };
    const Places sides = successors(steps, at);
    Branch& branch = branches[at];
    branch.meeting = meeting == std::ssize(steps) ? kEnd : meeting;
    if (loops(sides[0]) || loops(sides[1])) {
      branch.on_data = sides[loops(sides[1]) ? 0 : 1];
    } else if (is_usual(sides[0]) != is_usual(sides[1])) {
      branch.on_data = sides[is_usual(sides[0]) ? 0 : 1];
    }
  }
  return branches;
}

std::vector<bool> slice(const std::vector<Step>& steps, int slots, bool with_shared) {
  std::vector<bool> needed(steps.size());
  // The slots that matter on arrival at each target, and, under kEnd, after any call.
  std::map<std::int64_t, llvm::BitVector> arriving = {{kEnd, llvm::BitVector(slots)}};
  for (const Step& step : steps) {
    if (step.op == Op::branch || step.op == Op::call) arriving.try_emplace(step.detail, slots);
  }
  for (bool changed = true; changed;) {
    changed = false;
    llvm::BitVector live(slots);
    const auto pass_on = [&](llvm::BitVector& to) {
      changed |= live.test(to);
      to |= live;
    };
    for (auto at = std::ssize(steps) - 1; at >= 0; --at) {
      const Step& step = steps[at];
      if (step.op == Op::call) pass_on(arriving[kEnd]);
      if (step.is_control() && step.op != Op::call && step.guard < 0) live.reset();
      if (step.is_control() && step.op != Op::exit) live |= arriving[step.op == Op::ret ? kEnd : step.detail];
      bool matters = step.is_control() || step.is_global() || (with_shared && step.op == Op::shared);
      for (const int slot : step.results) matters |= live[slot];
      if (matters) {
        needed[at] = true;
        for (const int slot : step.results) live[slot] = live[slot] && step.guard >= 0;
        for (const int slot : step.sources) live.set(slot);
        if (step.guard >= 0) live.set(step.guard);
      }
      if (const auto target = arriving.find(at); target != arriving.end()) pass_on(target->second);
    }
  }
  return needed;
}

}  // namespace frit::trace
