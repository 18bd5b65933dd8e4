#include "frontend/parser.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "frontend/diagnostics.h"
#include "frontend/limits.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

using Kind = Expression::Kind;

// How tightly a left-associative operator binds; 0 for any other text.
int precedence(std::string_view symbol) {
  constexpr std::pair<std::string_view, int> kLevels[] = {{"|", 1}, {"^", 2}, {"&", 3}, {"<<", 4}, {">>", 4}, {"+", 5},
                                                          {"-", 5}, {"*", 6}, {"/", 6}, {"//", 6}, {"%", 6},  {"@", 6}};
  for (const auto& [text, level] : kLevels) {
    if (text == symbol) return level;
  }
  return 0;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

std::string describe(const Token& token) {
  switch (token.kind) {
    case Token::Kind::newline: return "the end of the line";
    case Token::Kind::indent: return "an indented line";
    case Token::Kind::dedent: return "the end of the block";
    case Token::Kind::end: return "the end of the program";
    default: return quoted(token.text);
  }
}

class Parser {
 public:
  Parser(std::string_view text, std::span<const Token> tokens) : text_(text), tokens_(tokens) {}

  Block program() {
    Block body;
    while (peek().kind != Token::Kind::end) statement(body);
    return body;
  }

 private:
  // Counts one level of recursion while it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser) : depth_(parser.depth_) {
      if (++depth_ > kMaxNesting) parser.refuse_nesting(parser.peek().position);
    }
    Nested(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  bool at(std::string_view text) const { return peek().text == text; }

  Word take() {
    const Token& token = tokens_[next_++];
    return {token.text, token.position};
  }

  bool accept(std::string_view text) { return at(text) && (take(), true); }
  bool accept(Token::Kind kind) { return peek().kind == kind && (take(), true); }

  void expect(std::string_view text) {
    if (!accept(text)) refuse_token(quoted(text));
  }

  Word name() {
    if (peek().kind != Token::Kind::name) refuse_token("a name");
    return take();
  }

  [[noreturn]] void refuse(Position position, std::string_view message) const { fail_at(text_, position, message); }

  [[noreturn]] void refuse_nesting(Position position) const {
    refuse(position, fmt::format("this is nested too deeply; the limit is {} levels", kMaxNesting));
  }

  [[noreturn]] void refuse_token(std::string_view wanted) const {
    const Token& token = peek();
    if (is_one_of(token.text, {"import", "from"})) {
      refuse(token.position, "a program has no imports; np, torch, F and math are there already");
    }
    if (is_one_of(token.text, {"async", "await", "break", "class", "continue", "del", "global", "lambda", "nonlocal",
                               "try", "while", "with", "yield"})) {
      refuse(token.position, quoted(token.text) + " is not part of the language");
    }
    if (token.text == "for") refuse(token.position, "'for' must start a line; the language has no comprehensions");
    refuse(token.position, fmt::format("expected {}, but found {}", wanted, describe(token)));
  }

  // Statements.

  void statement(Block& block) {
    if (at("def")) return block.push_back(definition());
    if (at("if")) return block.push_back(branch());
    if (at("for")) return block.push_back(loop());
    simple_statements(block);
  }

  void simple_statements(Block& block) {
    do {
      block.push_back(simple_statement());
    } while (accept(";") && peek().kind != Token::Kind::newline);
    if (!accept(Token::Kind::newline)) refuse_token("an operator or the end of the statement");
  }

  Block suite() {
    const Nested nested(*this);
    expect(":");
    Block block;
    if (!accept(Token::Kind::newline)) {
      simple_statements(block);
      return block;
    }
    if (!accept(Token::Kind::indent)) refuse_token("an indented block");
    while (!accept(Token::Kind::dedent)) statement(block);
    return block;
  }

  Statement simple_statement() {
    Statement result{.word = {{}, peek().position}};
    std::vector<Expression>& parts = result.expressions;
    if (accept("pass")) return result;
    if (accept("return")) {
      result.kind = Statement::Kind::give;
      parts.push_back(at_list_end() ? leaf(Kind::none, result.word) : expression_list());
      return result;
    }
    if (accept("raise")) return raise(result.word);
    if (accept("assert")) {
      result.kind = Statement::Kind::check;
      parts.push_back(expression());
      if (accept(",")) parts.push_back(expression());
      return result;
    }
    parts.push_back(expression_list());
    const std::string_view symbol = peek().text.substr(0, peek().text.size() - 1);
    if (peek().text.ends_with('=') && (precedence(symbol) > 0 || symbol == "**")) {
      if (parts[0].kind == Kind::tuple || parts[0].kind == Kind::list) refuse_token("'='");
      check_target(parts[0]);
      result = {Statement::Kind::update, {symbol, take().position}, std::move(parts)};
      result.expressions.push_back(expression_list());
      return result;
    }
    while (accept("=")) {
      check_target(parts.back());
      parts.push_back(expression_list());
    }
    if (parts.size() > 1) {
      result.kind = Statement::Kind::assign;
    } else if (parts[0].kind != Kind::string) {  // a docstring does nothing
      result.kind = Statement::Kind::expression;
    }
    return result;
  }

  // An assertion that fails with the first string in the statement. The rest may be any Python, and is not read.
  Statement raise(Word word) {
    Statement result{Statement::Kind::check, word, {leaf(Kind::boolean, {"False", word.position})}};
    std::optional<std::string_view> message;
    for (; peek().kind != Token::Kind::newline && !at(";"); take()) {
      if (peek().kind == Token::Kind::string && !message) message = peek().content;
    }
    result.expressions.push_back(leaf(Kind::string, {message.value_or("the program raises an error"), word.position}));
    return result;
  }

  void check_target(const Expression& target) const {
    if (target.kind == Kind::tuple || target.kind == Kind::list) {
      int stars = 0;
      for (const Expression& item : target.operands) {
        if (item.kind == Kind::starred && ++stars > 1) refuse(item.position, "only one target can have a '*'");
        check_target(item.kind == Kind::starred ? item.operands[0] : item);
      }
    } else if (target.kind == Kind::subscript) {
      if (target.operands[0].kind != Kind::name) {
        refuse(target.position, "only a name takes a store, with one subscript: x[i, j] = v");
      }
    } else if (target.kind != Kind::name) {
      refuse(target.position, "only a name, a subscript or a tuple of them can be assigned to");
    }
  }

  Statement branch() {
    Statement result{Statement::Kind::branch, take()};
    do {
      result.expressions.push_back(expression());
      result.blocks.push_back(suite());
    } while (accept("elif"));
    result.blocks.push_back(accept("else") ? suite() : Block{});
    return result;
  }

  Statement loop() {
    Statement result{Statement::Kind::loop, take()};
    result.expressions.push_back(comma_list(&Parser::postfix));
    check_target(result.expressions[0]);
    expect("in");
    result.expressions.push_back(expression_list());
    result.blocks.push_back(suite());
    return result;
  }

  // Annotations are read and dropped.
  Statement definition() {
    take();
    Statement result{Statement::Kind::define, name()};
    std::unordered_set<std::string_view> seen;
    bool after_star = false;
    expect("(");
    while (!at(")")) {
      const bool is_variadic = !after_star && accept("*");
      after_star = after_star || is_variadic;
      if (is_variadic && accept(",")) continue;
      const Word word = name();
      if (!seen.insert(word.text).second) refuse(word.position, "there is already a parameter " + quoted(word.text));
      Parameter parameter{word.text, is_variadic, after_star && !is_variadic};
      if (accept(":")) expression();
      if (!is_variadic && accept("=")) {
        parameter.default_index = static_cast<int>(result.expressions.size());
        result.expressions.push_back(expression());
      } else if (!after_star && !result.expressions.empty()) {
        refuse(word.position, "a parameter with no default cannot follow one that has a default");
      }
      result.parameters.push_back(parameter);
      if (!accept(",")) break;
    }
    expect(")");
    if (accept("->")) expression();
    result.blocks.push_back(suite());
    return result;
  }

  // Expressions, from the loosest to the tightest.

  using Rule = Expression (Parser::*)();

  static Expression leaf(Kind kind, Word word) { return {kind, word.position, word.text}; }

  void append(Expression& parent, Expression operand) const {
    parent.height = std::max(parent.height, operand.height + 1);
    if (parent.height > kMaxNesting) refuse_nesting(parent.position);
    parent.operands.push_back(std::move(operand));
  }

  Expression node(Kind kind, Word word, Expression first) const {
    Expression result = leaf(kind, word);
    append(result, std::move(first));
    return result;
  }

  // The operator at hand, then what `rule` reads.
  Expression prefixed(Kind kind, Rule rule) {
    const Nested nested(*this);
    const Word word = take();
    return node(kind, word, (this->*rule)());
  }

  bool at_list_end() const {
    return peek().kind == Token::Kind::newline || is_one_of(peek().text, {")", "]", ";", "=", "in"});
  }

  Expression item(Rule rule) { return at("*") ? prefixed(Kind::starred, rule) : (this->*rule)(); }

  // One item, or a tuple if there is a comma.
  Expression comma_list(Rule rule) {
    const Position start = peek().position;
    Expression first = item(rule);
    if (!at(",") && first.kind != Kind::starred) return first;
    if (!at(",")) refuse(start, "'*' unpacks only within a tuple, a list or a call");
    Expression tuple = node(Kind::tuple, {{}, start}, std::move(first));
    while (accept(",") && !at_list_end()) append(tuple, item(rule));
    return tuple;
  }

  Expression expression_list() { return comma_list(&Parser::expression); }

  Expression expression() {
    const Nested nested(*this);
    Expression value = logical("or", &Parser::conjunction);
    if (!at("if")) return value;
    Expression result = node(Kind::conditional, take(), std::move(value));
    append(result, logical("or", &Parser::conjunction));
    expect("else");
    append(result, expression());
    return result;
  }

  Expression logical(std::string_view word, Rule rule) {
    Expression first = (this->*rule)();
    if (!at(word)) return first;
    Expression result = node(Kind::logical, {word, peek().position}, std::move(first));
    while (accept(word)) append(result, (this->*rule)());
    return result;
  }

  Expression conjunction() { return logical("and", &Parser::inversion); }
  Expression inversion() { return at("not") ? prefixed(Kind::unary, &Parser::inversion) : comparison(); }

  bool at_comparison() const {
    return is_one_of(peek().text, {"<", ">", "<=", ">=", "==", "!=", "is", "in"}) ||
           (at("not") && peek(1).text == "in");
  }

  Expression comparison() {
    Expression first = arithmetic(1);
    if (!at_comparison()) return first;
    Expression result = node(Kind::comparison, {{}, peek().position}, std::move(first));
    while (at_comparison()) {
      Word word = take();
      if (word.text == "is" && accept("not")) word.text = "is not";
      if (word.text == "not" && accept("in")) word.text = "not in";
      result.operators.push_back(word);
      append(result, arithmetic(1));
    }
    return result;
  }

  Expression arithmetic(int loosest) {
    Expression first = unary();
    if (precedence(peek().text) < loosest) return first;
    Expression result = node(Kind::arithmetic, {{}, peek().position}, std::move(first));
    while (precedence(peek().text) >= loosest) {
      result.operators.push_back(take());
      append(result, arithmetic(precedence(result.operators.back().text) + 1));
    }
    return result;
  }

  Expression unary() {
    if (at("-") || at("+") || at("~")) return prefixed(Kind::unary, &Parser::unary);
    Expression base = postfix();
    if (!at("**")) return base;
    const Nested nested(*this);
    const Word word = take();
    Expression result = node(Kind::arithmetic, word, std::move(base));
    result.operators.push_back(word);
    append(result, unary());
    return result;
  }

  Expression postfix() {
    Expression value = atom();
    while (true) {
      if (accept(".")) {
        value = node(Kind::attribute, name(), std::move(value));
      } else if (accept("(")) {
        const Word word{{}, value.position};
        value = node(Kind::call, word, std::move(value));
        arguments(value);
      } else if (at("[")) {
        value = node(Kind::subscript, take(), std::move(value));
        append(value, comma_list(&Parser::slice));
        close("]");
      } else {
        return value;
      }
    }
  }

  void close(std::string_view bracket) {
    if (!accept(bracket)) refuse_token(fmt::format("an operator, ',' or '{}'", bracket));
  }

  void arguments(Expression& call) {
    while (!at(")")) {
      if (peek().kind == Token::Kind::name && peek(1).text == "=") {
        const Word word = take();
        take();
        append(call, node(Kind::keyword, word, expression()));
      } else if (call.operands.back().kind == Kind::keyword) {
        refuse(peek().position, "a positional argument cannot follow a keyword argument");
      } else {
        append(call, item(&Parser::expression));
      }
      if (!accept(",")) break;
    }
    close(")");
  }

  Expression slice() {
    const Word start{{}, peek().position};
    const auto bound = [&] { return at(":") || at(",") || at("]") ? leaf(Kind::none, start) : expression(); };
    Expression first = at(":") ? bound() : expression();
    if (!accept(":")) return first;
    Expression result = node(Kind::slice, start, std::move(first));
    append(result, bound());
    append(result, accept(":") ? bound() : leaf(Kind::none, start));
    return result;
  }

  Expression atom() {
    const Token& token = peek();
    if (token.kind == Token::Kind::name) return leaf(Kind::name, take());
    if (accept(Token::Kind::number)) return {.kind = Kind::number, .position = token.position, .number = token.number};
    if (accept(Token::Kind::string)) return leaf(Kind::string, {token.content, token.position});
    if (at("True") || at("False")) return leaf(Kind::boolean, take());
    if (at("None")) return leaf(Kind::none, take());
    if (at("...")) return leaf(Kind::ellipsis, take());
    if (accept("(")) {
      Expression inner = at(")") ? leaf(Kind::tuple, {{}, token.position}) : expression_list();
      close(")");
      return inner;
    }
    if (!at("[")) refuse_token("a value");
    Expression list = leaf(Kind::list, take());
    while (!at("]")) {
      append(list, item(&Parser::expression));
      if (!accept(",")) break;
    }
    close("]");
    return list;
  }

  std::string_view text_;
  std::span<const Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace

Block parse(std::string_view text, std::span<const Token> tokens) { return Parser(text, tokens).program(); }

}  // namespace frit::frontend
