#include <algorithm>
#include <unordered_set>

#include "codegen/optimise/optimise.h"

namespace frit::kir {
namespace {

bool may_hoist(const Statement& statement) {
  if (const auto* declare = statement.as<Declare>()) return declare->is_index;
  return statement.as<Load>() != nullptr && statement.as<Load>()->may_hoist;
}

void hoist(Block& block) {
  auto top = block.begin();                    // the first statement since the fence that stays where it is
  std::unordered_set<const Variable*> pinned;  // declared by those
  const auto is_pinned = [&](const Variable* variable) { return pinned.contains(variable); };
  for (auto next = block.begin(); next != block.end();) {
    const auto statement = next++;
    if (statement->body() != nullptr) hoist(*statement->body());
    if (statement->as<Fence>() != nullptr) {
      top = next;
      pinned = {};
    } else if (!may_hoist(*statement) || std::ranges::any_of(statement->variables(), is_pinned)) {
      pinned.insert(statement->declared());
    } else if (statement == top) {
      ++top;
    } else {
      block.splice(top, block, statement);
    }
  }
}

}  // namespace

void hoist_loads(Kernel& kernel) { hoist(kernel.body); }

}  // namespace frit::kir
