#include "plan/tape.h"

#include <algorithm>

#include "support/error.h"

namespace frit {
namespace {

std::int64_t bits_of(Number number) {
  return number.is_real ? std::bit_cast<std::int64_t>(number.real) : number.integer;
}

// The exponent, if this is an integer divided by a power of two.
std::optional<int> shift_of(const Expr& expr) {
  if (expr.fn() != Fn::floor_divide || expr.is_real() || expr.operands().size() != 2) return std::nullopt;
  const std::int64_t divisor = expr.operands()[1].as_int().value_or(0);
  if (divisor <= 0 || !std::has_single_bit<std::uint64_t>(divisor)) return std::nullopt;
  return std::countr_zero<std::uint64_t>(divisor);
}

Fn shortcut_for(const Expr& expr) {
  const Fn fn = expr.fn();
  const std::span<const Expr> operands = expr.operands();
  if (fn < Fn::variable || (!expr.is_real() && (fn == Fn::add || fn == Fn::multiply))) return fn;
  if (shift_of(expr)) return Fn::shift_right;
  const bool of_two_integers = operands.size() == 2 && !operands[0].is_real() && !operands[1].is_real();
  return of_two_integers && fn != Fn::shift_right ? fn : Fn::variable;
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
  const std::optional<int> shift = shift_of(expr);
  steps_.push_back({.fn = expr.fn(),
                    .shortcut = shortcut_for(expr),
                    .is_real = expr.is_real(),
                    .parameter = expr.parameter(),
                    .axis = expr.axis(),
                    .first_operand = static_cast<std::uint32_t>(operands_.size()),
                    .operand_count = static_cast<std::uint32_t>(operands.size()),
                    .immediate = constant ? bits_of(*constant)
                                 : shift  ? *shift
                                          : expr.offset()});
  operands_.insert(operands_.end(), operands.begin(), operands.end());
  return slots_[expr.fingerprint()] = size() - 1;
}

std::int64_t Tape::apply_step(const Step& step, const std::int64_t* slots) const {
  Number values[3];
  for (std::uint32_t i = 0; i < step.operand_count; ++i) values[i] = value(operands(step)[i].slot, slots);
  return bits_of(apply(step.fn, values[0], values[1], values[2]));
}

// What guards and grids are made of is done here in line, and the rest is left to apply().
void Tape::run(int begin, int end, std::span<const Binding> bindings, const void* workspace,
               std::int64_t* __restrict slots) const {
  for (int slot = begin; slot < end; ++slot) {
    const Step& step = steps_[slot];
    const auto a = [&] { return slots[operands_[step.first_operand].slot]; };
    const auto b = [&] { return slots[operands_[step.first_operand + 1].slot]; };
    std::uint64_t result = step.immediate;
    switch (step.shortcut) {
      case Fn::constant: break;
      case Fn::size: result = bindings[step.parameter].shape[step.axis]; break;
      case Fn::stride: result = bindings[step.parameter].stride(step.axis); break;
      case Fn::address: result = reinterpret_cast<std::uintptr_t>(bindings[step.parameter].data); break;
      case Fn::scalar: result = bits_of(bindings[step.parameter].scalar); break;
      case Fn::workspace: result = reinterpret_cast<std::uintptr_t>(workspace); break;
      case Fn::add:
        for (const auto& [term, weight] : operands(step)) result += static_cast<std::uint64_t>(weight) * slots[term];
        break;
      case Fn::multiply:
        result = 1;
        for (const Operand& factor : operands(step)) result *= slots[factor.slot];
        break;
      case Fn::shift_right: result = a() >> step.immediate; break;
      case Fn::less: result = a() < b() ? 1 : 0; break;
      case Fn::equal: result = a() == b() ? 1 : 0; break;
      case Fn::minimum: result = std::min(a(), b()); break;
      case Fn::maximum: result = std::max(a(), b()); break;
      case Fn::bit_and: result = a() & b(); break;
      case Fn::bit_or: result = a() | b(); break;
      default: result = apply_step(step, slots);
    }
    slots[slot] = static_cast<std::int64_t>(result);
  }
}

}  // namespace frit
