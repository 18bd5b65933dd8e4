#pragma once

#include <unordered_map>

#include "codegen/context.h"

namespace frit {

// The C++ expression for a map of elements of `type`.
std::string spell_map(Op op, DType type, std::span<const std::string> operands, bool fast);

// Writes the code of a section's maps.
class Maps {
 public:
  Maps(KernelContext& context, const Section& section);

  // The nodes whose values emit() needs: the map's operands, or theirs where one instruction does several nodes' work.
  std::vector<const Node*> sources(const Node* node, std::size_t count) const;
  Value emit(const Node* node, std::span<const Value> sources);

 private:
  bool is_packed_arithmetic(const Node* node, std::size_t count) const;
  Value packed_arithmetic(const Node* node, std::span<const Value> sources);
  bool is_narrowed_at_once(const Node* node) const;
  std::optional<Value> divide_by_shared(const Node* node, const Value& numerator, const Value& divisor);

  KernelContext& context_;
  std::unordered_map<const Node*, std::vector<const Node*>> users_;  // a write is a null user
};

}  // namespace frit
