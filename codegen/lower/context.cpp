#include "codegen/lower/context.h"

#include <utility>

namespace frit {

using namespace kir;

void LowerContext::add_call(std::string function, std::vector<Term> arguments) {
  add(Call{call(std::move(function), std::move(arguments))});
}

Term LowerContext::declare_mutable(DType type, std::string_view name, Term value) {
  const Variable* variable = kernel.symbols.add({Variable::Kind::scalar, type, kernel.symbols.fresh(name), 1, true});
  add(Declare{variable, {std::move(value)}});
  return read(variable);
}

void LowerContext::nest(Statement statement, const std::function<void()>& fill) {
  Block* const outside = std::exchange(block, block->emplace_back(std::move(statement)).body());
  fill();
  block = outside;
}

void LowerContext::insert_at(Mark mark, const std::function<void()>& fill) {
  Block added;
  Block* const outside = std::exchange(block, &added);
  fill();
  block = outside;
  mark.block->splice(std::next(mark.after), added);
}

void LowerContext::add_barrier(const Schedule& schedule) {
  if (schedule.tile_bits != 0) add(Barrier{schedule.tile_bits > kLaneBits});
}

const Variable* LowerContext::declare(DType type, std::string name, Term value) {
  const Variable* variable = kernel.symbols.add({Variable::Kind::scalar, type, std::move(name)});
  add(Declare{variable, {std::move(value)}});
  return variable;
}

Expr LowerContext::index_variable(std::string name, Term value, Range range) {
  return kernel.symbols.index_variable(declare(kernel.index_type, std::move(name), std::move(value)), range);
}

Expr LowerContext::counter(std::string name, Range range) {
  return kernel.symbols.index_variable(kernel.symbols.add({Variable::Kind::scalar, kernel.index_type, std::move(name)}),
                                       range);
}

}  // namespace frit
