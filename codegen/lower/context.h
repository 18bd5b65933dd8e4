#pragma once

#include "codegen/kernel_ir.h"
#include "compiler/options.h"
#include "compiler/schedule/schedule.h"

namespace frit {

// What the parts of lowering share while they build one kernel: the program, and the place where statements go.
struct LowerContext {
  // A place after a statement, at which more can be inserted later.
  struct Mark {
    kir::Block* block;
    kir::Block::iterator after;
  };

  const Graph& graph;
  const Memory& memory;
  const Target& target;
  const CompilerOptions& options;
  kir::Kernel& kernel;
  kir::Block* block = &kernel.body;

  void add(kir::Statement statement) { block->push_back(std::move(statement)); }
  void add_call(std::string function, std::vector<kir::Term> arguments = {});
  // Adds a loop or a condition, whose body is what `fill` adds.
  void nest(kir::Statement statement, const std::function<void()>& fill);
  Mark mark() const { return {block, std::prev(block->end())}; }
  void insert_at(Mark mark, const std::function<void()>& fill);

  // Makes the threads of a tile wait for each other, if it has several.
  void add_barrier(const Schedule& schedule);
  void need_dynamic_shared(const Expr& bytes) {
    kernel.dynamic_shared_bytes = maximum(kernel.dynamic_shared_bytes, bytes);
  }

  const kir::Variable* declare(DType type, std::string name, kir::Term value);
  // A scalar that later statements may assign, under a fresh name.
  kir::Term declare_mutable(DType type, std::string_view name, kir::Term value);
  // Each gives a leaf for index expressions. The first declares its variable; a counter is declared by its loop.
  Expr index_variable(std::string name, kir::Term value, Range range = {0, INT32_MAX});
  Expr counter(std::string name, Range range = {0, INT64_MAX});
  const kir::Variable* variable_of(const Expr& leaf) const { return kernel.symbols.variable_of(leaf); }
};

}  // namespace frit
