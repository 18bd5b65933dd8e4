#include <algorithm>
#include <unordered_set>

#include "codegen/optimise/optimise.h"

namespace frit::kir {
namespace {

using Variables = std::unordered_set<const Variable*>;

// What is loaded before the wait stays in registers until it is used, so only this many words are.
constexpr int kMaxEarlyWords = 32;

void add_wait(Block& block) { block.push_front(Call{call("wait_for_earlier_kernel", {})}); }

bool may_return(const Statement& statement) {
  return statement.as<Return>() != nullptr ||
         (statement.body() != nullptr && std::ranges::any_of(*statement.body(), may_return));
}

class Placer {
 public:
  explicit Placer(const Variables& constant) : constant_(constant) {}

  // `settled` are the variables declared outside the block whose values cannot depend on the earlier kernel.
  void place(Block& block, Variables settled) const {
    std::vector<Block::iterator> movable;
    bool only_arithmetic = true;
    int words = 0;
    for (auto statement = block.begin(); statement != block.end(); ++statement) {
      const bool is_ready = std::ranges::all_of(statement->variables(), [&](const Variable* variable) {
        return settled.contains(variable) || needs_no_wait(variable);
      });
      const Load* load = statement->as<Load>();
      if (is_ready && only_arithmetic && is_own_path(*statement)) {
        // The blocks of one schedule. They return from it, so it gets a wait of its own, and the rest another.
        place(*statement->body(), settled);
        Block rest;
        rest.splice(rest.end(), block, std::next(statement), block.end());
        place(rest, settled);
        return block.splice(block.end(), rest);
      }
      if (may_return(*statement)) break;
      const bool loads_early = is_ready && load != nullptr && words + load->variable->size <= kMaxEarlyWords;
      if (loads_early) words += load->variable->size;
      const bool is_arithmetic = is_ready && is_index(*statement);
      only_arithmetic &= is_arithmetic || statement->as<Fence>() != nullptr;
      if (!loads_early && !is_arithmetic) continue;
      if (!statement->declared()->is_mutable) settled.insert(statement->declared());
      movable.push_back(statement);
    }
    add_wait(block);
    move_loads_to_front(block, movable);
  }

 private:
  bool needs_no_wait(const Variable* variable) const {
    using enum Variable::Kind;
    return variable->kind == constant || variable->kind == argument || constant_.contains(variable);
  }

  // Its value is a function of the variables that it names, and of the thread's place in the grid.
  static bool is_index(const Statement& statement) {
    const auto* declare = statement.as<Declare>();
    if (declare == nullptr || declare->is_index) return declare != nullptr;
    const Variable& variable = *declare->variable;
    if (variable.kind != Variable::Kind::scalar || variable.is_mutable || declare->values.empty()) return false;
    bool calls = false;  // a device function may need its warp, or read memory
    walk(declare->values[0], [&](const Term& part) { calls |= part->kind == Term::Kind::call; });
    return !calls;
  }

  static bool is_own_path(const Statement& statement) {
    const If* branch = statement.as<If>();
    return branch != nullptr && !branch->body.empty() && branch->body.back().as<Return>() != nullptr;
  }

  // With the indices that they need, and no others.
  static void move_loads_to_front(Block& block, std::span<const Block::iterator> movable) {
    Variables needed;
    for (std::size_t i = movable.size(); i-- > 0;) {
      const auto statement = movable[i];
      if (statement->as<Load>() == nullptr && !needed.contains(statement->declared())) continue;
      for (const Variable* variable : statement->variables()) needed.insert(variable);
      block.splice(block.begin(), block, statement);
    }
  }

  const Variables& constant_;
};

}  // namespace

void wait_for_earlier_kernel(Kernel& kernel, std::span<const int> constant) {
  kernel.dependent_launch = true;
  Variables tensors;
  for (const Symbols::Parameter& parameter : kernel.symbols.parameters()) {
    const auto is_it = [&](int number) { return parameter.argument.value == Expr::address(number); };
    if (parameter.variable->kind == Variable::Kind::tensor && std::ranges::any_of(constant, is_it))
      tensors.insert(parameter.variable);
  }
  if (tensors.empty()) return add_wait(kernel.body);
  Placer(tensors).place(kernel.body, {});
}

}  // namespace frit::kir
