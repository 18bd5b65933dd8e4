#include "tools/sim/statement.h"

#include <fmt/core.h>

#include "tools/sim/variable.h"

namespace frit::sim {

void Statement::decode() {
  next_operand_ = 0;
  // st.async and the later forms of cp must be tried before plain st and cp.async.
  const bool known = decode_convert(*this) || decode_cluster(*this) || decode_memory(*this) || decode_compare(*this) ||
                     decode_barrier(*this) || decode_control(*this) || decode_approximate(*this) ||
                     decode_float(*this) || decode_integer(*this) || decode_matrix(*this) || decode_mbarrier(*this) ||
                     decode_bulk_copy(*this) || decode_async_copy(*this) || decode_warpgroup(*this);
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
    if (*modifier == ".shared::cluster") {
      require_capability(90);
      out.remote = true;
      *modifier = ".shared";
    }
    if (const std::optional<Space> space = find_space(*modifier)) {
      modifiers.erase(modifier);
      return *space;
    }
  }
  return Space::kGeneric;
}

bool Statement::take_scope() {
  const int index = take_any({".cta", ".cluster", ".gpu", ".sys"});
  if (index >= 0) out.scope = std::min(static_cast<Scope>(index), Scope::kDevice);
  if (out.scope == Scope::kCluster) require_capability(90);
  return index >= 0;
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

size_t Statement::append_vector(std::vector<Row>& rows, bool is_result) {
  const std::span<const Term> parts = take_operand(Operand::kVector);
  for (const Term& part : parts) rows.push_back(is_result ? written(part) : read(part, kU32Type));
  return parts.size();
}

int64_t Statement::immediate() {
  const std::optional<Literal> literal = take_operand(Operand::kScalar)[0].literal;
  check(literal.has_value(), "needs a constant");
  return static_cast<int64_t>(literal.value_or(Literal{}).bits);
}

Address Statement::address_of(const Term& base, uint64_t offset) {
  return {read(base, Type{}), offset, low_bits(base.register_bits)};
}

Address Statement::other_address() {
  const uint64_t offset = peek_operand().offset;
  const std::span<const Term> parts = take_operand(Operand::kAddress);
  check(parts.size() == 1, "takes no coordinates");
  return address_of(parts[0], offset);
}

void Statement::address() {
  const Space space = terms[peek_operand().first_term].space;
  out.address = other_address();
  if (space == Space::kFrame || out.space == Space::kGeneric) out.space = space;
}

Address Statement::tensor_address() {
  const uint64_t offset = peek_operand().offset;
  const std::span<const Term> parts = take_operand(Operand::kAddress);
  check(std::ssize(parts) == out.count + 1, "needs a coordinate for each dimension");
  for (int i = 0; i < out.count; ++i) out.operands[i] = read(parts[i + 1], kU32Type);
  return address_of(parts[0], offset + window_of(parts[0].space));
}

void Statement::simple_operands(int sources) {
  out.operands[0] = result();
  for (int i = 1; i <= sources; ++i) out.operands[i] = source(out.type);
}

}  // namespace frit::sim
