#pragma once

#include <unordered_map>

#include "codegen/lower/unpacking.h"
#include "codegen/lower/values.h"

namespace frit {

// One element of a map, whose operands have `type`.
kir::Term map_term(Op op, DType type, std::vector<kir::Term> operands, bool fast = false);

// Makes the code of a schedule's maps.
class Maps {
 public:
  Maps(LowerContext& context, const Schedule& schedule);

  // The nodes whose values emit() needs: the map's operands, or theirs where one instruction does several nodes' work.
  std::vector<const Node*> sources(const Node* node, std::size_t count) const;
  Value emit(const Node* node, std::span<const Value> sources);

 private:
  Value compute(const Node* node, std::span<const Value> sources);
  bool is_packed_arithmetic(const Node* node, std::size_t count) const;
  Value packed_arithmetic(const Node* node, std::span<const Value> sources);
  bool is_narrowed_at_once(const Node* node) const;
  std::optional<Value> divide_by_shared(const Node* node, const Value& numerator, const Value& divisor);

  LowerContext& context_;
  Values values_;
  Unpacker unpacker_;
  std::unordered_map<const Node*, std::vector<const Node*>> users_;  // a write is a null user
};

}  // namespace frit
