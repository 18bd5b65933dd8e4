#include "symbolic/tape.h"

#include <bit>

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

}  // namespace frit
