#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontend/backward.h"
#include "ir/graph.h"

// The syntax tree. Its names and strings point into the program's text.
namespace frit::frontend {

// A name or an operator, and where it stands.
struct Word {
  std::string_view text;
  Position position;
};

// Runs of operators are flat, so that the tree's height, and with it every recursion, stays within kMaxNesting.
struct Expression {
  enum class Kind : std::uint8_t {
    name,
    number,
    boolean,
    string,
    none,
    ellipsis,
    tuple,
    list,
    slice,        // (start, stop, step)
    starred,      // *operand
    keyword,      // text=operand, in a call
    unary,        // text operand
    arithmetic,   // operands with `operators` between them, applied from the left
    comparison,   // likewise, but each applies to its two neighbours
    logical,      // operands with `text`, which is "and" or "or", between them
    conditional,  // (if true, condition, if false)
    attribute,    // operand.text
    call,         // (function, arguments...)
    subscript,    // (value, index)
  };

  Kind kind = Kind::none;
  Position position;
  std::string_view text;
  std::vector<Expression> operands;
  std::vector<Word> operators;
  Number number;  // an integer holds the bits of a u64
  int height = 0;
};

struct Parameter {
  std::string_view name;
  bool is_variadic = false;
  bool is_keyword_only = false;
  int default_index = -1;  // among the definition's expressions
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : std::uint8_t {
    pass,
    expression,  // (value)
    assign,      // (targets..., value)
    update,      // (target, value), and the operator in `word`
    give,        // return (value)
    check,       // assert (condition, message if any)
    branch,      // (conditions...), a block for each, and one for `else`, which may be empty
    loop,        // for (target, items), one block
    define,      // def `word`(parameters), (defaults...), one block
  };

  Kind kind = Kind::pass;
  Word word;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::vector<Parameter> parameters;
};

}  // namespace frit::frontend

namespace frit {

struct ParsedProgram {
  std::string text;
  frontend::Block body;
  std::vector<BackwardStep> backward_steps;
  bool differentiates = false;
  std::vector<std::string> free_names;
  std::string normalised_text;
};

}  // namespace frit
