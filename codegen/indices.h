#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "codegen/points.h"
#include "codegen/signature.h"

namespace frit {

// Spells index expressions in C++. Parts that the host can work out become kernel parameters, and parts that several
// elements share become named constants.
class Indices {
 public:
  Indices(Writer& writer, Signature& signature, bool wide, int threads)
      : writer_(writer), signature_(signature), type_(wide ? i64 : i32), thread_mask_(threads - 1) {}

  std::string_view type() const { return c_type(type_); }

  // A variable that C++ knows as `name`.
  Expr variable(std::string name, Range range, std::uint32_t tags);

  std::string spell(const Expr& expr);
  // All of the tests; empty if there are none.
  std::string spell_all(std::span<const Expr> tests);

  // What may be named changes from one C++ scope to the next.
  struct Scope {
    Writer::Mark top;  // where all goes that depends on no data; with none, nothing is named
    std::map<Expr, std::string> names;
  };
  Scope scope;

  // Adds a line at the top of the scope if it needs no data, so that loads are issued before anything waits.
  void add_line(bool needs_data, std::string_view line);

 private:
  std::string named(const Expr& expr, std::string_view type, std::string_view prefix,
                    const std::function<std::string()>& text);
  std::string spell_varying(const Expr& expr);
  std::string spell_linear(const Expr& expr);
  std::string spell_atom(const Expr& atom);
  std::string spell_quotient(const Expr& value, const Expr& divisor);
  std::string spell_test(const Expr& test);

  Writer& writer_;
  Signature& signature_;
  DType type_;
  std::uint32_t thread_mask_;
  std::vector<std::string> variables_;
};

}  // namespace frit
