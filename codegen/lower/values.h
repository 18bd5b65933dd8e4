#pragma once

#include <span>
#include <vector>

#include "codegen/lower/context.h"

// A thread's elements of a value, in variables.
namespace frit {

struct Element {
  const kir::Variable* variable = nullptr;
  int position = 0;

  kir::Term term() const { return read(variable, kir::number(position)); }
  auto operator<=>(const Element&) const = default;
};

using Value = std::vector<Element>;

// A value in a form that a ForEach can index.
struct Operand {
  const kir::Variable* variable;
  int first;
  int repeats;  // how often each element comes; 0 if there is only one

  kir::Term position(kir::Term i = kir::each()) const;
  kir::Term at(kir::Term i = kir::each()) const { return read(variable, position(std::move(i))); }
};

// One candidate for an element. It is taken if `test` holds and no earlier one's did; the last needs no test.
struct Choice {
  kir::Term test;
  Element element;
};

// The first `count` elements of the variable.
Value elements_of(const kir::Variable* variable, std::size_t count);
// The elements packed as memory holds them, with a term for each four bytes.
std::vector<kir::Term> words_of(std::span<const Element> elements);

// Declares variables. Each takes the user's name for the value, which may be empty.
class Values {
 public:
  explicit Values(LowerContext& context) : context_(context), symbols_(context.kernel.symbols) {}

  Element constant(DType type, Bits bits);
  // A variable that no statement has declared yet.
  const kir::Variable* make(kir::Variable::Kind kind, std::string_view name, DType type, std::size_t size,
                            bool is_mutable = false);

  // `count` elements, each `value` of each().
  Value define(std::string_view name, DType type, std::size_t count, kir::Term value);
  Value list(std::string_view name, DType type, std::vector<kir::Term> values);
  // `count` elements, from a term for each word.
  Value packed(std::string_view name, DType type, std::size_t count, std::vector<kir::Term> words);
  Value select(std::string_view name, DType type, std::span<const std::vector<Choice>> choices);

  // It copies the elements to an array if they are not in one already, in order.
  Operand operand(const Value& value);

 private:
  LowerContext& context_;
  kir::Symbols& symbols_;
};

}  // namespace frit
