#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "frontend/builtins.h"
#include "frontend/context.h"
#include "frontend/lost_updates.h"
#include "frontend/syntax.h"

namespace frit::frontend {

struct Variable {
  Value value;
  int parameter = -1;    // while the name stands for the caller's tensor
  int view_update = -1;  // its latest update among LostUpdates', if NumPy would have made it a view of an input
};

// The names of the program, or of one call of a function.
struct Scope {
  std::map<std::string_view, Variable> variables;
  Scope* outer = nullptr;
  bool is_library = false;
  bool is_captured = false;  // a function defined in it may outlive the call
};

// A function that the program defines.
struct Closure {
  const Statement* definition;
  Scope* scope;
  std::vector<Value> defaults;
};

// Runs a program at compile time: loops unroll, calls inline, and operations on tensors add nodes to the graph.
// Its members are in statements.cpp, expressions.cpp and calls.cpp.
class Interpreter {
 public:
  // How the program ended: its `return`, or else the last assignment or expression that ran, and the value of that.
  struct Ending {
    const Statement* statement = nullptr;
    Value value;
  };

  // `other_names` are offered beside the program's own when a name is unknown.
  Interpreter(Context& context, std::vector<std::string_view> other_names);

  Scope& globals() { return scopes_.front(); }
  Ending run(const Block& program);

  // The variable's value, which now counts as read.
  const Value& read(const Variable& variable);
  // For when the outputs have been read.
  void warn_of_lost_updates() { lost_updates_.warn(context_); }

  // The contents of the inputs that the program has stored to, by parameter.
  const std::map<int, const Node*>& updates() const { return updates_; }

 private:
  // Counts one level of recursion while it lives.
  class Deeper {
   public:
    explicit Deeper(Interpreter& interpreter);
    Deeper(const Deeper&) = delete;
    ~Deeper() { --depth_; }

   private:
    int& depth_;
  };

  // Faults and new nodes are put down to this place. In the library, they stay with the user's call.
  void locate(Position position) {
    if (!scope_->is_library) context_.graph.position = position;
  }

  // Each of these gives a value once a `return` has run.
  std::optional<Value> execute(const Block& block);
  std::optional<Value> execute(const Statement& statement);
  std::optional<Value> execute_branch(const Statement& statement);
  std::optional<Value> execute_loop(const Statement& statement);

  void define(const Statement& statement);
  void check(const Expression& condition, std::string_view message);
  std::string scalars_in(const Expression& condition);
  void assign(const Expression& target, const Value& value);
  void unpack(const Expression& targets, const Value& value);
  void update(const Statement& statement);
  static bool is_in_place_call(const Expression& expression);
  Value update_receiver(const Expression& call, const Value& old, const Value& result);
  Variable& stored_variable(const Expression& name);
  void update_contents(Variable& variable, const Expression& name, const Value& value);
  void replace_contents(Variable& variable, std::string_view name, const Value& value);

  Value evaluate(const Expression& expression);
  Value evaluate_arithmetic(const Expression& expression);
  Value evaluate_comparison(const Expression& expression);
  Value evaluate_logical(const Expression& expression);
  Value evaluate_attribute(const Expression& expression);
  Value evaluate_subscript(const Expression& expression);
  Value evaluate_sequence(const Expression& expression, Sequence::Kind kind);
  void append_item(const Expression& item, std::vector<Value>& items);
  bool decide(const Expression& condition);
  Variable* find_variable(std::string_view name);
  Value look_up(const Expression& name, bool is_called = false);

  Value evaluate_call(const Expression& call);
  Value evaluate_callee(const Expression& callee, Arguments& arguments);
  Value call(const Value& callee, Arguments arguments);
  Value call_library(const Function& function, Arguments arguments);
  Value as_pair(const Value& value);
  Value call_definition(const Function& function, Arguments arguments);
  void bind(const Function& function, Arguments arguments, Scope& scope);

  Context& context_;
  std::vector<std::string_view> other_names_;
  std::deque<Scope> scopes_;
  std::deque<Closure> closures_;
  Scope* scope_;
  std::vector<const Statement*> calls_;  // the program's own functions that are running
  int depth_ = 0;
  Ending ending_;
  std::map<int, const Node*> updates_;
  LostUpdates lost_updates_;
};

}  // namespace frit::frontend
