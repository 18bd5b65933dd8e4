#include <bit>

#include "codegen/kernel_ir.h"
#include "codegen/scoped_map.h"
#include "support/error.h"

namespace frit::kir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel) {}

  void check_block(const Block& block, const Variable* counter = nullptr) {
    const std::size_t outside = in_scope_.size();
    if (counter != nullptr) in_scope_.add(counter, true);
    for (const Statement& statement : block) {
      check_statement(statement);
      if (const Variable* variable = statement.declared()) {
        check(in_scope_.find(variable) == nullptr, variable, "is declared twice");
        in_scope_.add(variable, true);
      }
      if (statement.body() != nullptr)
        check_block(*statement.body(), statement.as<Loop>() != nullptr ? statement.as<Loop>()->counter : nullptr);
    }
    in_scope_.truncate(outside);
  }

 private:
  void check(bool holds, const Variable* variable, std::string_view fault) const {
    if (!holds) fail_internal("in the kernel {}, {} {}", kernel_.name, variable->name, fault);
  }

  void check_statement(const Statement& statement) const {
    for (const Variable* variable : statement.variables()) {
      const bool needs_declaring = variable->is_in_registers() || variable->kind == Variable::Kind::shared;
      check(!needs_declaring || in_scope_.find(variable) != nullptr, variable, "is used outside its scope");
    }
    for (const Term* term : const_cast<Statement&>(statement).terms())
      walk(*term, [&](const Term& part) { check_term(part); });
    if (const auto* declare = statement.as<Declare>()) {
      check(declare->values.empty() || std::ssize(declare->values) == declare->variable->size, declare->variable,
            "is given the wrong number of elements");
    }
    if (const auto* assign = statement.as<Assign>())
      check(assign->target->variable->is_mutable, assign->target->variable, "is constant, and is assigned to");
    if (const auto* load = statement.as<Load>()) {
      for (const Load::Piece& piece : load->pieces) {
        check_width(piece.access);
        check(piece.word + (piece.access.bits + 31) / 32 <= load->variable->size, load->variable,
              "is overrun by a load");
      }
    }
    if (const auto* store = statement.as<Store>()) {
      check_width(store->access);
      check(store->access.buffer->is_mutable, store->access.buffer, "is an input, and is stored to");
      check(std::ssize(store->words) == (store->access.bits + 31) / 32, store->access.buffer, "is given too few words");
    }
  }

  void check_width(const Access& access) const {
    check(std::has_single_bit(static_cast<unsigned>(access.bits)) && access.bits >= 4 && access.bits <= 128,
          access.buffer, "has an access of a width that no instruction has");
  }

  void check_term(const Term& term) const {
    if (term->kind == Term::Kind::index || term->kind == Term::Kind::test)
      fail_internal("in the kernel {}, the index {} has no spelling", kernel_.name, to_string(term->expr));
    if (term->variable == nullptr || term->operands.empty() || term->operands[0]->kind != Term::Kind::number) return;
    const Variable& variable = *term->variable;
    const bool counts_elements = variable.kind == Variable::Kind::words && term->kind == Term::Kind::read;
    const Bits count = counts_elements ? variable.size * 32 / dtype_bits(variable.type) : variable.size;
    check(!variable.is_in_registers() || term->operands[0]->bits < count, &variable, "is indexed out of range");
  }

  const Kernel& kernel_;
  ScopedMap<const Variable*, bool> in_scope_;
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).check_block(kernel.body); }

}  // namespace frit::kir
