#include "frontend/lost_updates.h"

#include "frontend/diagnostics.h"
#include "support/error.h"

namespace frit::frontend {

int LostUpdates::add(Context& context, Word name, const Node* old, int previous) {
  const int parameter = previous >= 0 ? updates_[previous].parameter : viewed_input(context, old);
  if (parameter < 0) return -1;
  updates_.push_back({name, parameter});
  return static_cast<int>(updates_.size()) - 1;
}

void LostUpdates::warn(Context& context) const {
  for (const Update& update : updates_) {
    if (update.is_read) continue;
    context.warn(update.name.position,
                 fmt::format("this update of {0} is lost: {0} is a copy, not a view of the input {1}, and is not read "
                             "again; to change the input, store to it by its own name, as in {2}[...] = v",
                             quoted(update.name.text), quoted(context.graph.parameters[update.parameter].name),
                             context.graph.parameters[update.parameter].name));
  }
}

// A gather has more operands than its source, and is a copy in NumPy too.
int LostUpdates::viewed_input(Context& context, const Node* node) const {
  for (;; node = node->operands[0]) {
    context.spend();
    if (node->op == Op::input) return node->parameter;
    if (const auto found = contents_.find(node); found != contents_.end()) return found->second;
    if ((node->op != Op::view && node->op != Op::reshape) || node->operands.size() != 1) return -1;
  }
}

}  // namespace frit::frontend
