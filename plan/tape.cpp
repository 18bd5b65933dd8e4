#include "plan/tape.h"

#include "support/error.h"

namespace frit {
namespace {

std::int64_t bits_of(Number number) {
  return number.is_real ? std::bit_cast<std::int64_t>(number.real) : number.integer;
}

}  // namespace

int Tape::add(const Expr& expr) {
  if (const auto found = slots_.find(expr.fingerprint()); found != slots_.end()) return found->second;
  if (expr.fn() == Fn::variable) fail_internal("a plan depends on a kernel's variable");

  std::vector<Operand> operands;
  if (expr.fn() == Fn::add && !expr.is_real()) {
    for (const auto& [weight, value] : expr.terms()) operands.push_back({add(value), weight});
  } else {
    for (const Expr& operand : expr.operands()) operands.push_back({add(operand), 1});
  }
  const std::optional<Number> constant = expr.constant();
  steps_.push_back({.fn = expr.fn(),
                    .is_real = expr.is_real(),
                    .parameter = expr.parameter(),
                    .axis = expr.axis(),
                    .first_operand = static_cast<std::uint32_t>(operands_.size()),
                    .operand_count = static_cast<std::uint32_t>(operands.size()),
                    .immediate = constant ? bits_of(*constant) : expr.offset()});
  operands_.insert(operands_.end(), operands.begin(), operands.end());
  return slots_[expr.fingerprint()] = size() - 1;
}

inline std::int64_t Tape::compute(const Step& step, const std::int64_t* slots) const {
  if (!step.is_real && step.fn == Fn::add) {
    std::uint64_t sum = step.immediate;
    for (const auto& [slot, weight] : operands(step)) sum += static_cast<std::uint64_t>(weight) * slots[slot];
    return static_cast<std::int64_t>(sum);
  }
  if (!step.is_real && step.fn == Fn::multiply) {
    std::uint64_t product = 1;
    for (const Operand& operand : operands(step)) product *= slots[operand.slot];
    return static_cast<std::int64_t>(product);
  }
  Number values[3];
  for (std::uint32_t i = 0; i < step.operand_count; ++i) values[i] = value(operands(step)[i].slot, slots);
  return bits_of(apply(step.fn, values[0], values[1], values[2]));
}

void Tape::run(int begin, int end, std::span<const Binding> bindings, const void* workspace,
               std::int64_t* slots) const {
  for (int slot = begin; slot < end; ++slot) {
    const Step& step = steps_[slot];
    if (step.fn > Fn::variable) {
      slots[slot] = compute(step, slots);
    } else if (step.fn == Fn::constant) {
      slots[slot] = step.immediate;
    } else if (step.fn == Fn::workspace) {
      slots[slot] = reinterpret_cast<std::intptr_t>(workspace);
    } else {
      slots[slot] = bits_of(leaf_value(step.fn, bindings[step.parameter], step.axis));
    }
  }
}

}  // namespace frit
