#include "tools/sim/statement.h"

#include <fmt/core.h>

#include "tools/sim/variable.h"

namespace frit::sim {

void Statement::decode() {
  next_operand_ = 0;
  const bool known = decode_convert(*this) || decode_memory(*this) || decode_compare(*this) || decode_control(*this) ||
                     decode_approximate(*this) || decode_float(*this) || decode_integer(*this) ||
                     decode_matrix(*this) || decode_async_copy(*this);
  if (!known) lexer_.refuse(fmt::format("unknown instruction '{}'", opcode));
  refuse_leftovers();
  check(operands_left() == 0, "has too many operands");
}

void Statement::refuse_leftovers() const {
  if (!modifiers.empty()) lexer_.refuse(fmt::format("unknown modifier '{}' on '{}'", modifiers.front(), opcode));
}

void Statement::check(bool condition, const char* why) const {
  if (!condition) lexer_.refuse(fmt::format("'{}' {}", opcode, why));
}

void Statement::require_capability(int capability) const {
  if (target_.capability < capability) lexer_.refuse(fmt::format("this '{}' needs sm_{}", opcode, capability));
}

bool Statement::take(std::string_view modifier) {
  const auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
  if (found == modifiers.end()) return false;
  modifiers.erase(found);
  return true;
}

int Statement::take_any(std::initializer_list<std::string_view> choices) {
  int index = 0;
  for (const std::string_view choice : choices) {
    if (take(choice)) return index;
    ++index;
  }
  return -1;
}

int Statement::take_one(std::initializer_list<std::string_view> choices) {
  const int index = take_any(choices);
  if (index < 0) lexer_.refuse(fmt::format("'{}' lacks a modifier such as '{}'", opcode, *choices.begin()));
  return index;
}

bool Statement::take_rounding() {
  const int index = take_any({".rn", ".rz", ".rm", ".rp"});
  if (index >= 0) out.rounding = static_cast<Rounding>(index);
  return index >= 0;
}

Type Statement::take_type() {
  for (auto modifier = modifiers.begin(); modifier != modifiers.end(); ++modifier) {
    if (const std::optional<Type> type = find_type(*modifier)) {
      modifiers.erase(modifier);
      return *type;
    }
  }
  lexer_.refuse(fmt::format("'{}' lacks a known type", opcode));
}

Space Statement::take_space() {
  for (auto modifier = modifiers.begin(); modifier != modifiers.end(); ++modifier) {
    if (const std::optional<Space> space = find_space(*modifier)) {
      modifiers.erase(modifier);
      return *space;
    }
  }
  return Space::kGeneric;
}

std::optional<Type> Statement::last_type() const {
  // Inline assembly may put a modifier after the type.
  for (auto modifier = modifiers.rbegin(); modifier != modifiers.rend(); ++modifier) {
    if (const std::optional<Type> type = find_type(*modifier)) return type;
  }
  return std::nullopt;
}

const Operand& Statement::peek_operand(size_t ahead) const {
  check(ahead < operands_left(), "has too few operands");
  return operands[next_operand_ + ahead];
}

std::span<const Term> Statement::take_operand(Operand::Kind kind) {
  const Operand& operand = peek_operand();
  check(operand.kind == kind, "has an operand of the wrong form");
  ++next_operand_;
  return {terms.data() + operand.first_term, operand.terms};
}

Row Statement::constant(uint64_t value) {
  const auto [entry, added] = constants_.try_emplace(value, kConstantRow | kernel_.constants.size());
  if (added) kernel_.constants.push_back(value);
  return entry->second;
}

Row Statement::read(const Term& term, const Type& type) {
  check(!term.negated, "cannot negate this operand");
  return term.literal ? constant(term.literal->as(type)) : term.row;
}

Row Statement::written(const Term& term) const {
  check(!term.literal && (term.row == kSinkRow || term.row >= kFirstFreeRow), "must write to a register");
  return term.row;
}

Row Statement::result() { return written(take_operand(Operand::kScalar)[0]); }

Row Statement::result_pair() {
  if (peek_operand().kind != Operand::kPair) return result();
  const std::span<const Term> pair = take_operand(Operand::kPair);
  out.second_result = written(pair[1]);
  return written(pair[0]);
}

Row Statement::source(const Type& type) { return read(take_operand(Operand::kScalar)[0], type); }

Row Statement::predicate() {
  Term term = take_operand(Operand::kScalar)[0];
  out.predicate_negated = term.negated;
  term.negated = false;
  return read(term, kPredicateType);
}

void Statement::vector(const Type& type, bool is_result, int first_slot) {
  const std::span<const Term> parts =
      take_operand(peek_operand().kind == Operand::kVector ? Operand::kVector : Operand::kScalar);
  check(std::ssize(parts) == out.count && first_slot + parts.size() <= out.operands.size(),
        "has a vector of the wrong length");
  for (const Term& part : parts) out.operands[first_slot++] = is_result ? written(part) : read(part, type);
}

void Statement::address() {
  const uint64_t offset = peek_operand().offset;
  const Term& base = take_operand(Operand::kAddress)[0];
  out.address = {read(base, Type{}), offset, low_bits(base.register_bits)};
  if (base.space == Space::kFrame) out.space = Space::kFrame;
  if (out.space == Space::kGeneric) out.space = base.space;
}

void Statement::simple_operands(int sources) {
  out.operands[0] = result();
  for (int i = 1; i <= sources; ++i) out.operands[i] = source(out.type);
}

}  // namespace frit::sim
