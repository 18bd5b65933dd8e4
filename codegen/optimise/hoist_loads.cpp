#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/optimise/optimise.h"

namespace frit::kir {
namespace {

bool may_hoist(const Statement& statement) {
  if (const auto* declare = statement.as<Declare>()) return declare->is_index;
  return statement.as<Load>() != nullptr && statement.as<Load>()->may_hoist;
}

int count_global_loads(const Statement& statement) {
  const Load* load = statement.as<Load>();
  const auto is_global = [](const Load::Piece& piece) { return !piece.access.buffer->is_shared(); };
  return load == nullptr ? 0 : static_cast<int>(std::ranges::count_if(load->pieces, is_global));
}

void hoist(Block& block, bool loads_first) {
  auto top = block.begin();                    // the first statement since the fence that stays where it is
  std::unordered_set<const Variable*> pinned;  // declared by those
  const auto is_pinned = [&](const Variable* variable) { return pinned.contains(variable); };
  int loads = 0;
  const auto end_stage = [&] {
    if (std::exchange(loads, 0) > 2 && loads_first) block.insert(top, Call{call("after_all_loads", {})});
  };
  for (auto next = block.begin(); next != block.end();) {
    const auto statement = next++;
    if (statement->body() != nullptr) hoist(*statement->body(), loads_first);
    if (statement->as<Fence>() != nullptr) {
      end_stage();
      top = next;
      pinned = {};
    } else if (!may_hoist(*statement) || std::ranges::any_of(statement->variables(), is_pinned)) {
      pinned.insert(statement->declared());
    } else {
      loads += count_global_loads(*statement);
      statement == top ? void(++top) : block.splice(top, block, statement);
    }
  }
  end_stage();
}

}  // namespace

void hoist_loads(Kernel& kernel) { hoist(kernel.body, kernel.loads_first); }

}  // namespace frit::kir
