#include "codegen/values.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace frit {
namespace {

std::string float_literal(DType type, Bits bits) {
  const double value = decode_float(type, bits);
  // Tiny values are given by their bits too, so that nothing rests on how a compiler reads them.
  if (!std::isfinite(value) || (value != 0 && std::fabs(value) < float_format(type).min_normal())) {
    return type == f32 ? fmt::format("__uint_as_float({:#x})", bits) : fmt::format("__longlong_as_double({:#x})", bits);
  }
  // The shortest digits that read back as the same bits.
  std::string text = type == f32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (type == f32) text += 'f';
  return std::signbit(value) ? "(" + text + ")" : text;
}

}  // namespace

std::string literal(DType type, Bits bits) {
  if (type == f32 || type == f64) return float_literal(type, bits);
  if (type == boolean) return bits != 0 ? "true" : "false";
  const std::int64_t value = decode_integer(type, bits);
  if (is_narrow_float(type) || type == u64 || value == INT64_MIN) return fmt::format("{}({:#x})", c_type(type), bits);
  return type == i32 && value >= 0 ? std::to_string(value) : fmt::format("{}({})", c_type(type), value);
}

std::string Variable::at(std::string_view position) const {
  switch (form) {
    case Form::scalar: return name;
    case Form::array: return fmt::format("{}[{}]", name, position);
    default:
      return type == e2m1 ? fmt::format("nibble({}, {})", name, position)
                          : fmt::format("element<{}>({}, {})", c_type(type), name, position);
  }
}

std::string Operand::position(std::string_view i) const {
  if (repeats == 0) return std::to_string(first);
  const std::string step = repeats == 1    ? std::string(i)
                           : i.size() == 1 ? fmt::format("{} / {}", i, repeats)
                                           : fmt::format("({}) / {}", i, repeats);
  return first == 0 ? step : fmt::format("{} + {}", step, first);
}

Value Values::all_of(const Variable* variable, std::size_t count) {
  Value value;
  for (std::size_t i = 0; i < count; ++i)
    value.push_back({variable, variable->form == Variable::Form::scalar ? 0 : static_cast<int>(i)});
  return value;
}

Value Values::define(std::string_view user_name, DType type, std::size_t count, std::string_view expression) {
  const std::string name = fresh(user_name);
  if (count == 1) {
    writer_.line("const {} {} = {};", c_type(type), name, expression);
  } else {
    writer_.line("{0} {1}[{2}]; EACH({2}) {1}[i] = {3};", c_type(type), name, count, expression);
  }
  return all_of(add({name, type, count == 1 ? Variable::Form::scalar : Variable::Form::array}), count);
}

Value Values::list(std::string_view user_name, DType type, std::span<const std::string> expressions) {
  if (expressions.size() == 1) return define(user_name, type, 1, expressions[0]);
  const std::string name = fresh(user_name);
  writer_.line("const {} {}[] = {{{}}};", c_type(type), name, join(expressions));
  return all_of(add({name, type, Variable::Form::array}), expressions.size());
}

Value Values::select(std::string_view user_name, DType type, std::span<const std::vector<Choice>> choices) {
  Value result;
  std::vector<std::string> expressions;
  for (const std::vector<Choice>& candidates : choices) {
    result.push_back(candidates.size() == 1 ? candidates[0].element : Element{});
    if (candidates.size() == 1) continue;
    // A call, since the compiler may make branches of a chain of conditional expressions.
    std::string text = candidates.back().element.text();
    for (auto choice = candidates.rbegin() + 1; choice != candidates.rend(); ++choice) {
      text = fmt::format("pick({}, {}, {})", choice->test, choice->element.text(), text);
    }
    expressions.push_back(std::move(text));
  }
  if (expressions.empty()) return result;
  const Value selected = list(user_name, type, expressions);
  auto next = selected.begin();
  for (Element& element : result) element = element.variable == nullptr ? *next++ : element;
  return result;
}

Operand Values::operand(const Value& value) {
  const Element first = value[0];
  const auto run = std::find_if(value.begin(), value.end(), [&](const Element& element) { return element != first; });
  if (run == value.end()) return {first.variable, first.position, 0};
  const int repeats = static_cast<int>(run - value.begin());
  bool regular = true;
  for (int i = 0; i < std::ssize(value); ++i)
    regular &= value[i] == Element{first.variable, first.position + i / repeats};
  if (regular) return {first.variable, first.position, repeats};
  std::vector<std::string> expressions;
  for (const Element& element : value) expressions.push_back(element.text());
  return {list("", first.variable->type, expressions)[0].variable, 0, 1};
}

std::vector<std::string> Values::words(std::span<const Element> elements) const {
  const DType type = elements[0].variable->type;
  const int bits = dtype_bits(type);
  const int per_word = std::max(1, 32 / bits);
  std::vector<std::string> result;
  for (std::size_t next = 0; next < elements.size(); next += per_word) {
    const auto group = elements.subspan(next, std::min<std::size_t>(per_word, elements.size() - next));
    const auto [variable, position] = group[0];
    // Any byte but 0 is true, and what is stored must be 1.
    bool in_order = variable->form == Variable::Form::words && position % per_word == 0 && type != boolean;
    for (int i = 0; i < std::ssize(group); ++i) in_order &= group[i] == Element{variable, position + i};
    if (bits == 64) {
      for (int half = 0; half < 2; ++half) result.push_back(fmt::format("word({}, {})", group[0].text(), half));
    } else if (in_order) {
      result.push_back(fmt::format("{}[{}]", variable->name, position / per_word));
    } else {
      result.push_back(join(group, " | ", [&](const Element& element) {
        const auto shift = (&element - group.data()) * bits;
        return shift == 0 ? fmt::format("word({})", element.text())
                          : fmt::format("word({}) << {}", element.text(), shift);
      }));
    }
  }
  return result;
}

}  // namespace frit
