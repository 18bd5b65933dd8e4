// One parsed instruction on its way to being decoded. A decoder takes the modifiers and operands that it understands,
// and whatever is left over is an error.
#pragma once

#include <initializer_list>
#include <span>
#include <unordered_map>

#include "tools/sim/kernel.h"
#include "tools/sim/lexer.h"
#include "tools/sim/module.h"

namespace frit::sim {

struct Term {
  Row row = kSinkRow;
  int register_bits = 64;
  std::optional<Literal> literal;  // a number, or the address of a variable
  Space space = Space::kGeneric;   // of that variable
  bool negated = false;
};

struct Operand {
  enum Kind : uint8_t { kScalar, kVector, kPair, kAddress };
  Kind kind = kScalar;
  size_t first_term = 0;
  size_t terms = 0;
  uint64_t offset = 0;
};

class Statement {
 public:
  Statement(const Lexer& lexer, Target target, Kernel& kernel) : lexer_(lexer), target_(target), kernel_(kernel) {}

  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  std::vector<Term> terms;
  Instruction out;

  void decode();
  void refuse_leftovers() const;

  bool take(std::string_view modifier);
  // The index of the one that is present, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  int take_one(std::initializer_list<std::string_view> choices);
  bool take_rounding();
  Type take_type();
  Space take_space();
  // Leaves the instruction's scope as it is if there is none.
  bool take_scope();
  // The last modifier as a type, without taking it.
  std::optional<Type> last_type() const;

  // Each of these takes the next operand.
  size_t operands_left() const { return operands.size() - next_operand_; }
  const Operand& peek_operand(size_t ahead = 0) const;
  Row result();
  Row result_pair();  // `d` or `d|p`
  Row source(const Type& type);
  Row predicate();  // `p` or `!p`
  void vector(const Type& type, bool is_result, int first_slot = 0);
  // Puts a vector of any length at the end of `rows`, and returns that length.
  size_t append_vector(std::vector<Row>& rows, bool is_result);
  int64_t immediate();
  // Sets the instruction's own address, and its space if the address names a variable.
  void address();
  Address other_address();
  // `[tensor map, {coordinates}]`. The coordinates become the first `out.count` operands.
  Address tensor_address();
  // A result, then `sources` operands of the instruction's type.
  void simple_operands(int sources);

  Row constant(uint64_t value);
  void check(bool condition, const char* why) const;
  void require_capability(int capability) const;
  const Target& target() const { return target_; }
  Kernel& kernel() const { return kernel_; }

 private:
  std::span<const Term> take_operand(Operand::Kind kind);
  Row read(const Term& term, const Type& type);
  Row written(const Term& term) const;
  Address address_of(const Term& base, uint64_t offset);

  const Lexer& lexer_;
  Target target_;
  Kernel& kernel_;
  std::unordered_map<uint64_t, Row> constants_;
  size_t next_operand_ = 0;
};

// Each returns false if the opcode is not one of its own.
bool decode_integer(Statement& s);
bool decode_float(Statement& s);
bool decode_approximate(Statement& s);
bool decode_compare(Statement& s);
bool decode_convert(Statement& s);
bool decode_memory(Statement& s);
bool decode_control(Statement& s);
bool decode_matrix(Statement& s);
bool decode_async_copy(Statement& s);
bool decode_barrier(Statement& s);
bool decode_mbarrier(Statement& s);
bool decode_cluster(Statement& s);
bool decode_bulk_copy(Statement& s);
bool decode_warpgroup(Statement& s);

}  // namespace frit::sim
