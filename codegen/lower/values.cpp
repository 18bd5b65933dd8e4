#include "codegen/lower/values.h"

#include <algorithm>

namespace frit {

using namespace kir;

Term Operand::position(Term i) const {
  if (repeats == 0) return number(first);
  return scaled(repeats == 1 ? std::move(i) : infix(std::move(i), "/", number(repeats)), 1, first);
}

Value elements_of(const Variable* variable, std::size_t count) {
  Value value;
  for (std::size_t i = 0; i < count; ++i) {
    const bool has_one = variable->kind != Variable::Kind::array && variable->kind != Variable::Kind::words;
    value.push_back({variable, has_one ? 0 : static_cast<int>(i)});
  }
  return value;
}

std::vector<Term> words_of(std::span<const Element> elements) {
  const DType type = elements[0].variable->type;
  const int bits = dtype_bits(type);
  const int per_word = std::max(1, 32 / bits);
  std::vector<Term> words;
  for (std::size_t next = 0; next < elements.size(); next += per_word) {
    const auto group = elements.subspan(next, std::min<std::size_t>(per_word, elements.size() - next));
    const auto [variable, position] = group[0];
    // Any byte but 0 is true, and what is stored must be 1.
    bool in_order = variable->kind == Variable::Kind::words && position % per_word == 0 && type != boolean;
    for (int i = 0; i < std::ssize(group); ++i) in_order &= group[i] == Element{variable, position + i};
    if (bits == 64) {
      for (int half = 0; half < 2; ++half) words.push_back(call("word", {group[0].term(), number(half)}));
    } else if (in_order) {
      words.push_back(word(variable, number(position / per_word)));
    } else {
      Term& all = words.emplace_back(call("word", {group[0].term()}));
      for (int i = 1; i < std::ssize(group); ++i)
        all = infix(all, "|", infix(call("word", {group[i].term()}), "<<", number(i * bits)));
    }
  }
  return words;
}

Element Values::constant(DType type, Bits bits) {
  return {symbols_.add({.kind = Variable::Kind::constant, .type = type, .elements = {bits}})};
}

const Variable* Values::make(Variable::Kind kind, std::string_view name, DType type, std::size_t size,
                             bool is_mutable) {
  return symbols_.add({kind, type, symbols_.fresh_for(name), static_cast<int>(size), is_mutable});
}

Value Values::define(std::string_view name, DType type, std::size_t count, Term value) {
  if (count == 1) return {{context_.declare(type, symbols_.fresh_for(name), std::move(value))}};
  const Variable* array = make(Variable::Kind::array, name, type, count);
  context_.add(ForEach{array, std::move(value)});
  return elements_of(array, count);
}

Value Values::list(std::string_view name, DType type, std::vector<Term> values) {
  if (values.size() == 1) return define(name, type, 1, values[0]);
  const Variable* array = make(Variable::Kind::array, name, type, values.size());
  context_.add(Declare{array, std::move(values)});
  return elements_of(array, array->size);
}

Value Values::packed(std::string_view name, DType type, std::size_t count, std::vector<Term> words) {
  const Variable* array = make(Variable::Kind::words, name, type, words.size());
  context_.add(Declare{array, std::move(words)});
  return elements_of(array, count);
}

Value Values::select(std::string_view name, DType type, std::span<const std::vector<Choice>> choices) {
  Value result;
  std::vector<Term> terms;
  for (const std::vector<Choice>& candidates : choices) {
    result.push_back(candidates.size() == 1 ? candidates[0].element : Element{});
    if (candidates.size() == 1) continue;
    // A call, since the compiler may make branches of a chain of conditional expressions.
    Term& term = terms.emplace_back(candidates.back().element.term());
    for (auto choice = candidates.rbegin() + 1; choice != candidates.rend(); ++choice)
      term = choice->test ? call("pick", {choice->test, choice->element.term(), term}) : choice->element.term();
  }
  if (terms.empty()) return result;
  const Value selected = list(name, type, std::move(terms));
  auto next = selected.begin();
  for (Element& element : result) element = element.variable == nullptr ? *next++ : element;
  return result;
}

Operand Values::operand(const Value& value) {
  const Element first = value[0];
  const auto run = std::ranges::find_if(value, [&](const Element& element) { return element != first; });
  if (run == value.end()) return {first.variable, first.position, 0};
  const int repeats = static_cast<int>(run - value.begin());
  bool regular = true;
  for (int i = 0; i < std::ssize(value); ++i)
    regular &= value[i] == Element{first.variable, first.position + i / repeats};
  if (regular) return {first.variable, first.position, repeats};
  std::vector<Term> terms;
  for (const Element& element : value) terms.push_back(element.term());
  return {list("", first.variable->type, std::move(terms))[0].variable, 0, 1};
}

}  // namespace frit
