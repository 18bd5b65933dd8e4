#pragma once

#include <unordered_set>

#include "codegen/lower/values.h"

namespace frit {

// Dequantises, as in `bf16((nibbles - 8) * scale)`, by pairs of halves. Where the half type holds both factors, f32
// holds their product, so one packed multiplication rounds just as the program does. Views may lie between the steps,
// so each is emitted as usual and noted here; the CUDA compiler drops what then goes unused.
class Unpacker {
 public:
  Unpacker(LowerContext& context, const Schedule& schedule);

  void note(const Node* map, std::span<const Value> sources, const Value& result);
  // The value of such a narrowing cast; nothing for any other map.
  std::optional<Value> emit(const Node* map, const Value& source) const;

 private:
  std::vector<kir::Term> in_pairs(const Node* node, const Value& value, DType half) const;
  std::vector<kir::Term> counted(const Node* integer, const Value& value, DType half) const;
  // The elements of an operand of a noted node that these were made from. Nothing if one was not.
  std::optional<Value> origins(const Value& value, int operand) const;

  LowerContext& context_;
  std::unordered_set<const Node*> narrowings_;
  std::unordered_set<const Node*> noted_;               // the maps on the way to those
  std::map<Element, std::array<Element, 2>> operands_;  // of each element of those
};

}  // namespace frit
