#include "codegen/kernel_ir.h"

#include <algorithm>

#include "support/error.h"

namespace frit::kir {
namespace {

// What every supported driver and GPU accepts.
constexpr int kMaxParameterBytes = 4096;

}  // namespace

const Variable* Statement::declared() const {
  if (const auto* declare = as<Declare>()) return declare->variable;
  if (const auto* each = as<ForEach>()) return each->declares ? each->variable : nullptr;
  return as<Load>() != nullptr ? as<Load>()->variable : nullptr;
}

Block* Statement::body() {
  if (auto* loop = as<Loop>()) return &loop->body;
  return as<If>() != nullptr ? &as<If>()->body : nullptr;
}

std::vector<Term*> Statement::terms() {
  std::vector<Term*> found;
  const auto add = [&](auto&... terms) { ((terms ? found.push_back(&terms) : void()), ...); };
  if (auto* declare = as<Declare>()) std::ranges::for_each(declare->values, add);
  if (auto* each = as<ForEach>()) add(each->value);
  if (auto* assign = as<Assign>()) add(assign->target, assign->value);
  if (auto* call = as<Call>()) add(call->call);
  if (auto* load = as<Load>()) {
    for (Load::Piece& piece : load->pieces) add(piece.access.test, piece.access.offset);
  }
  if (auto* store = as<Store>()) {
    add(store->access.test, store->access.offset);
    std::ranges::for_each(store->words, add);
  }
  if (auto* copy = as<CopyAsync>()) add(copy->from.test, copy->from.offset, copy->to);
  if (auto* matrix = as<LoadMatrix>()) add(matrix->from);
  if (auto* copy = as<CopyBox>()) {
    add(copy->to, copy->barrier);
    std::ranges::for_each(copy->corner, add);
  }
  if (auto* mma = as<WarpgroupMma>()) std::ranges::for_each(mma->descriptors, add);
  if (auto* loop = as<Loop>()) add(loop->begin, loop->end, loop->step);
  if (auto* branch = as<If>()) add(branch->test);
  return found;
}

std::vector<const Variable*> Statement::variables() const {
  std::vector<const Variable*> found;
  for (const Term* term : const_cast<Statement*>(this)->terms()) {
    walk(*term, [&](const Term& part) {
      if (part->variable != nullptr) found.push_back(part->variable);
    });
  }
  if (const auto* each = as<ForEach>(); each != nullptr && !each->declares) found.push_back(each->variable);
  if (const auto* load = as<Load>()) {
    for (const Load::Piece& piece : load->pieces) found.push_back(piece.access.buffer);
  }
  if (const auto* store = as<Store>()) found.push_back(store->access.buffer);
  if (const auto* shuffle = as<Shuffle>()) found.push_back(shuffle->variable);
  if (const auto* matrix = as<LoadMatrix>()) found.push_back(matrix->variable);
  if (const auto* mma = as<Mma>()) found.insert(found.end(), {mma->accumulators, mma->left, mma->right});
  if (const auto* mma = as<WarpgroupMma>()) found.push_back(mma->accumulators);
  return found;
}

bool Footprint::is_private(int read, int written) const {
  if (!reads.contains(read)) return true;
  if (!writes.contains(written)) return false;
  const Use& in = reads.at(read);
  const Use& out = writes.at(written);
  return !out.shared && in.time < out.time && std::ranges::includes(out.points, in.points);
}

KernelLaunch Kernel::launch() const {
  KernelLaunch result{
      .name = name,
      .blocks = blocks,
      .threads = threads + producer_threads,
      .description = description,
      .shared_bytes = dynamic_shared_bytes,
      .max_shared_bytes = static_cast<int>(dynamic_shared_bytes.as_int().value_or(max_dynamic_shared_bytes)),
      .cluster_blocks = cluster_blocks,
      .dependent_launch = dependent_launch,
      .warpgroups = producer_threads > 0};
  for (const auto& [parameter, map] : tensor_maps) result.tensor_maps.push_back(map);
  std::int64_t bytes = std::ssize(tensor_maps) * TensorMap::kBytes;
  int tensors = 0;
  for (const Symbols::Parameter& parameter : symbols.parameters()) {
    bytes += byte_count(result.arguments.emplace_back(parameter.argument).type);
    tensors += parameter.variable->kind == Variable::Kind::tensor ? 1 : 0;
  }
  if (bytes > kMaxParameterBytes) {
    fail(
        "the program's {} tensors, with their strides and its scalars, need {} bytes of kernel parameters, and the "
        "limit is {}",
        tensors, bytes, kMaxParameterBytes);
  }
  return result;
}

}  // namespace frit::kir
