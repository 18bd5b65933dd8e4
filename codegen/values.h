#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "codegen/signature.h"

// A thread's elements of a value, in C++ variables.
namespace frit {

struct Variable {
  enum class Form : std::uint8_t {
    scalar,  // `name` is an expression
    array,
    words,  // an array of u32 that holds elements as memory does
  };

  std::string name;
  DType type;
  Form form;

  // The C++ expression for one element.
  std::string at(std::string_view position) const;
};

struct Element {
  const Variable* variable = nullptr;
  int position = 0;

  std::string text() const { return variable->at(std::to_string(position)); }
  bool operator==(const Element&) const = default;
};

using Value = std::vector<Element>;

// A value in a form that a loop can index.
struct Operand {
  const Variable* variable;
  int first;
  int repeats;  // how often each element comes; 0 if there is only one

  std::string position(std::string_view i) const;
  std::string at(std::string_view i = "i") const { return variable->at(position(i)); }
};

// One candidate for an element. It is taken if `test` holds and no earlier one's did; the last needs no test.
struct Choice {
  std::string test;
  Element element;
};

std::string literal(DType type, Bits bits);

class Values {
 public:
  explicit Values(Writer& writer) : writer_(writer) {}

  // A new identifier, from the user's name for the value if it has one.
  std::string fresh(std::string_view user_name) {
    return user_name.empty() ? writer_.fresh("t") : writer_.fresh_for(user_name);
  }

  const Variable* add(Variable variable) { return &variables_.emplace_back(std::move(variable)); }
  Value all_of(const Variable* variable, std::size_t count);
  Element constant(DType type, Bits bits) { return {add({literal(type, bits), type, Variable::Form::scalar})}; }

  // A new variable of `count` elements, each `expression` of i.
  Value define(std::string_view user_name, DType type, std::size_t count, std::string_view expression);
  // A new variable with one expression for each element.
  Value list(std::string_view user_name, DType type, std::span<const std::string> expressions);
  Value select(std::string_view user_name, DType type, std::span<const std::vector<Choice>> choices);

  Operand operand(const Value& value);
  // The elements as memory holds them, a u32 expression for each four bytes.
  std::vector<std::string> words(std::span<const Element> elements) const;

 private:
  Writer& writer_;
  std::deque<Variable> variables_;
};

}  // namespace frit
