#include "runtime/formulas.h"

#include <algorithm>

#include "support/error.h"

namespace frit {
namespace {

Formulas::Value constant(std::int64_t value) { return {.offset = static_cast<std::uint64_t>(value)}; }

bool is_of_two_integers(const Expr& expr, Fn fn) {
  const std::span<const Expr> operands = expr.operands();
  return expr.fn() == fn && operands.size() == 2 && !operands[0].is_real() && !operands[1].is_real();
}

bool is_truth(const Expr& expr) { return expr.range().low >= 0 && expr.range().high <= 1; }

}  // namespace

Formulas::Formulas(std::span<const PlanParameter> parameters, int multiprocessors, int cluster_limit)
    : multiprocessors_(multiprocessors), cluster_limit_(cluster_limit) {
  for (const PlanParameter& parameter : parameters) {
    first_slots_.push_back(slot_count_);
    slot_count_ += 1 + 2 * static_cast<int>(parameter.shape.size());
  }
}

Formulas::Value Formulas::emit(Op op, const std::array<Value, 3>& operands, Fn fn, bool is_real) {
  steps_.push_back({op, fn, slot_count_, operands});
  return {.slot = slot_count_++, .is_real = is_real, .weight = 1};
}

Formulas::Value Formulas::add_leaf(const Expr& leaf) {
  if (leaf.fn() == Fn::variable) fail_internal("a plan depends on a kernel's variable");
  if (leaf.fn() == Fn::multiprocessors) return constant(multiprocessors_);
  if (leaf.fn() == Fn::cluster_limit) return constant(cluster_limit_);
  if (leaf.fn() == Fn::workspace) {
    reads_workspace_ = true;
    return {.slot = kWorkspaceSlot, .weight = 1};
  }
  last_parameter_read_ = std::max(last_parameter_read_, leaf.parameter());
  const int place = leaf.fn() == Fn::size ? 1 + 2 * leaf.axis() : leaf.fn() == Fn::stride ? 2 + 2 * leaf.axis() : 0;
  return {.slot = first_slots_[leaf.parameter()] + place, .is_real = leaf.is_real(), .weight = 1};
}

Formulas::Value Formulas::add_sum(const Expr& sum) {
  Value total;
  for (const auto& [weight, expr] : sum.terms()) {
    Value term = add(expr);
    term.weight *= weight;
    term.offset *= weight;
    total = total.weight == 0 && total.offset == 0 ? term : emit(Op::add, {total, term});
  }
  total.offset += sum.offset();
  return total;
}

Formulas::Value Formulas::add_new(const Expr& expr) {
  if (const std::optional<Number> number = expr.constant()) {
    return {.is_real = number->is_real, .offset = static_cast<std::uint64_t>(bits_of(*number))};
  }
  if (expr.fn() <= Fn::variable) return add_leaf(expr);
  if (expr.fn() == Fn::add && !expr.is_real()) return add_sum(expr);
  const std::span<const Expr> operands = expr.operands();
  if (expr.fn() == Fn::multiply && !expr.is_real()) {
    Value total = add(operands[0]);
    for (const Expr& factor : operands.subspan(1)) total = emit(Op::multiply, {total, add(factor)});
    return total;
  }
  std::array<Value, 3> values;
  for (std::size_t i = 0; i < operands.size(); ++i) values.at(i) = add(operands[i]);
  if (is_of_two_integers(expr, Fn::maximum)) return emit(Op::maximum, values);
  if (is_of_two_integers(expr, Fn::floor_divide)) {
    const auto divisor = static_cast<std::uint64_t>(std::max<std::int64_t>(operands[1].as_int().value_or(0), 0));
    if (std::has_single_bit(divisor)) return emit(Op::shift_right, {values[0], constant(std::countr_zero(divisor))});
  }
  return emit(Op::apply, values, expr.fn(), expr.is_real());
}

Formulas::Value Formulas::add(const Expr& expr) {
  if (const auto found = values_.find(expr.fingerprint()); found != values_.end()) return found->second;
  const Value value = add_new(expr);
  return values_[expr.fingerprint()] = value;
}

void Formulas::expect(const Expr& condition) {
  if (!expected_.insert(condition.fingerprint()).second) return;
  const std::span<const Expr> sides = condition.operands();
  if (is_of_two_integers(condition, Fn::bit_and) && is_truth(sides[0]) && is_truth(sides[1])) {
    expect(sides[0]);
    expect(sides[1]);
  } else if (is_of_two_integers(condition, Fn::less)) {
    emit(Op::expect_less, {add(sides[0]), add(sides[1])});
  } else if (is_of_two_integers(condition, Fn::equal)) {
    const std::span<const Expr> parts = sides[0].operands();
    const auto mask = is_of_two_integers(sides[0], Fn::bit_and) ? parts[1].as_int() : std::nullopt;
    emit(Op::expect_equal, {add(mask ? parts[0] : sides[0]), add(sides[1]), constant(mask.value_or(-1))});
  } else {
    const Value is_zero = emit(Op::apply, {add(condition), constant(0)}, Fn::equal);
    emit(Op::expect_equal, {is_zero, constant(0), constant(-1)});
  }
}

int Formulas::run(int begin, int end, std::int64_t* __restrict slots) const {
  const Step* const first = steps_.data();
  for (const Step* step = first + begin; step < first + end; ++step) {
    const auto& [x, y, z] = step->operands;
    const std::int64_t a = x.bits(slots);
    const std::int64_t b = y.bits(slots);
    if (step->op == Op::expect_equal) [[likely]] {
      if ((a & static_cast<std::int64_t>(z.offset)) != b) return static_cast<int>(step - first);
      continue;
    }
    std::int64_t& result = slots[step->result];
    switch (step->op) {
      case Op::expect_less:
        if (a >= b) return static_cast<int>(step - first);
        break;
      case Op::add: result = static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + b); break;
      case Op::multiply: result = static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * b); break;
      case Op::shift_right: result = a >> b; break;
      case Op::maximum: result = std::max(a, b); break;
      default: result = bits_of(apply(step->fn, x.number(slots), y.number(slots), z.number(slots)));
    }
  }
  return end;
}

}  // namespace frit
