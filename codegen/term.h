#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "symbolic/expr.h"

// The variables and the expressions of the kernel IR.
namespace frit::kir {

struct Variable {
  enum class Kind : std::uint8_t {
    // In a thread's registers.
    scalar,
    array,  // of `size` elements
    words,  // `size` 32-bit words, which hold elements packed as memory does
    // Needing no declaration.
    constant,  // `elements[0]`
    argument,  // a value that the host works out for each launch
    // In memory.
    tensor,
    table,   // of `elements`
    shared,  // of `size` elements
    dynamic_shared,
  };

  Kind kind;
  DType type;
  std::string name;
  int size = 1;
  bool is_mutable = false;
  std::vector<Bits> elements;

  bool is_in_registers() const { return kind == Kind::scalar || kind == Kind::array || kind == Kind::words; }
  bool is_shared() const { return kind == Kind::shared || kind == Kind::dynamic_shared; }
};

// An expression with no effect on memory. A default one is null, and stands for "none".
class Term {
 public:
  enum class Kind : std::uint8_t {
    number,   // an integer of no particular type: `bits`
    literal,  // `bits` of `type`
    symbol,   // `text`, which CUDA or a device function defines
    read,     // `variable`; of an array, the element at operands[0]
    word,     // the word at operands[0] of `variable`
    address,  // of the element at operands[0] of `variable`
    index,    // `expr`, over sizes and index variables; name_indices() spells these out
    test,     // likewise, for a condition
    prefix,   // the operator `text`
    infix,
    select,   // (test, if true, if false)
    convert,  // to `type`, as C++ does
    call,     // of `text`, which may have template arguments
    lambda,   // a function of `a` and `b`, both of `type`, that gives operands[0]
  };

  struct Node {
    Kind kind;
    std::vector<Term> operands;
    std::string text;
    const Variable* variable = nullptr;
    DType type = i32;
    Bits bits = 0;
    Expr expr;
  };

  Term() = default;
  explicit Term(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_.get(); }
  const Node& operator*() const { return *node_; }

 private:
  std::shared_ptr<const Node> node_;
};

Term number(std::int64_t value);
Term literal(DType type, Bits bits);
Term symbol(std::string text);
Term read(const Variable* variable, Term position = {});
Term word(const Variable* variable, Term position);
Term address(const Variable* variable, Term position);
Term index(Expr expr);
// Null if there are none.
Term all_of(std::span<const Expr> tests);
Term prefix(std::string op, Term operand);
Term infix(Term left, std::string op, Term right);
// Just `if_true` where the test is null.
Term select(Term test, Term if_true, Term if_false);
Term convert(DType type, Term operand);
Term call(std::string function, std::vector<Term> arguments);
Term lambda(DType type, Term body);

// The counter of a ForEach.
inline Term each() { return symbol("i"); }
// factor * value + offset, with no needless operation.
Term scaled(Term value, std::int64_t factor, std::int64_t offset = 0);

// Calls `visit` on the term and on each term within it.
void walk(const Term& term, const std::function<void(const Term&)>& visit);

// The term in C++. A narrow float's type there is an unsigned integer of its bits.
std::string to_string(const Term& term);
// `buffer + offset`, added from left to right, so that a constant at the end becomes part of the instruction.
std::string pointer_to(const Variable* buffer, const Term& offset);

}  // namespace frit::kir
