#include "frontend/free_names.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace frit::frontend {
namespace {

using Kind = Expression::Kind;
using Names = std::unordered_set<std::string_view>;

bool precedes(Position a, Position b) { return std::pair(a.line, a.column) < std::pair(b.line, b.column); }

bool is_sequence(const Expression& e) { return e.kind == Kind::tuple || e.kind == Kind::list; }

void add_listed_names(const Expression& list, Names& names) {
  if (list.kind == Kind::name) names.insert(list.text);
  if (!is_sequence(list)) return;
  for (const Expression& item : list.operands) add_listed_names(item, names);
}

void add_output_names(const Block& block, bool is_last_block, Names& names) {
  for (const Statement& statement : block) {
    const bool is_last = is_last_block && &statement == &block.back();
    if (statement.kind == Statement::Kind::define) continue;
    if (statement.kind == Statement::Kind::give || (is_last && statement.kind == Statement::Kind::assign)) {
      add_listed_names(statement.expressions[0], names);
    }
    for (const Block& inner : statement.blocks) add_output_names(inner, is_last, names);
  }
}

// Follows the statements of the program, or of one function, in order.
class Walk {
 public:
  explicit Walk(Names outputs = {}) : outputs_(std::move(outputs)) {}

  void block(const Block& statements) {
    for (const Statement& s : statements) statement(s);
  }

  std::vector<Word> free_words() const {
    std::vector<Word> words;
    words.reserve(free_.size());
    for (const auto& [name, position] : free_) words.push_back({name, position});
    std::sort(words.begin(), words.end(),
              [](const Word& a, const Word& b) { return precedes(a.position, b.position); });
    return words;
  }

 private:
  void statement(const Statement& s) {
    switch (s.kind) {
      case Statement::Kind::assign:
        expression(s.expressions.back());
        for (std::size_t i = 0; i + 1 < s.expressions.size(); ++i) target(s.expressions[i]);
        return;
      case Statement::Kind::loop: {
        expression(s.expressions[1]);
        const std::size_t mark = history_.size();
        target(s.expressions[0]);
        block(s.blocks[0]);
        forget_since(mark);
        return;
      }
      default:
        for (const Expression& e : s.expressions) expression(e);
        if (s.kind == Statement::Kind::branch) branch(s);
        if (s.kind == Statement::Kind::define) define(s);
    }
  }

  void branch(const Statement& s) {
    std::unordered_map<std::string_view, std::size_t> paths;
    for (const Block& path : s.blocks) {
      const std::size_t mark = history_.size();
      block(path);
      for (std::string_view name : forget_since(mark)) ++paths[name];
    }
    for (const auto& [name, count] : paths) {
      if (count == s.blocks.size()) assign(name);
    }
  }

  // A function reads the names around it when it is called, which is no earlier than when its own name is read.
  void define(const Statement& s) {
    Walk body;
    for (const Parameter& parameter : s.parameters) body.assign(parameter.name);
    body.block(s.blocks[0]);
    for (const Word& word : body.free_words()) deferred_[s.word.text].push_back(word);
    assign(s.word.text);
  }

  void target(const Expression& e) {
    if (e.kind == Kind::name) return assign(e.text);
    if (e.kind == Kind::subscript) return expression(e);
    for (const Expression& item : e.operands) target(item);
  }

  void expression(const Expression& e) {
    if (e.kind == Kind::name) read({e.text, e.position});
    for (const Expression& operand : e.operands) expression(operand);
  }

  void read(Word first) {
    std::vector<Word> pending = {first};
    while (!pending.empty()) {
      const Word word = pending.back();
      pending.pop_back();
      if (!assigned_.contains(word.text)) {
        Position& position = free_.try_emplace(word.text, word.position).first->second;
        position = std::min(position, word.position, precedes);
      }
      if (auto reads = deferred_.extract(word.text)) {
        pending.insert(pending.end(), reads.mapped().begin(), reads.mapped().end());
      }
    }
  }

  void assign(std::string_view name) {
    if (assigned_.insert(name).second && !outputs_.contains(name)) history_.push_back(name);
  }

  // Undoes the assignments of a block that may not run, and returns their names.
  std::vector<std::string_view> forget_since(std::size_t mark) {
    std::vector<std::string_view> names(history_.begin() + mark, history_.end());
    history_.resize(mark);
    for (std::string_view name : names) assigned_.erase(name);
    return names;
  }

  Names outputs_;
  Names assigned_;
  std::vector<std::string_view> history_;
  std::unordered_map<std::string_view, std::vector<Word>> deferred_;
  std::unordered_map<std::string_view, Position> free_;
};

}  // namespace

std::vector<std::string> find_free_names(const Block& program) {
  Names outputs;
  add_output_names(program, true, outputs);
  Walk walk(std::move(outputs));
  walk.block(program);
  std::vector<std::string> names;
  for (const Word& word : walk.free_words()) names.emplace_back(word.text);
  return names;
}

}  // namespace frit::frontend
