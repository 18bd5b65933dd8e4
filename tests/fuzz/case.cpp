#include "tests/fuzz/case.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <set>

#include "support/text.h"
#include "tests/harness/random.h"

namespace frit::fuzz {
namespace {

using testing::Random;

Bits from_real(DType type, double value) { return convert(f64, type, std::bit_cast<Bits>(value)); }

Bits special_element(Random& random, DType type) {
  if (!is_float(type)) {
    const auto largest = static_cast<std::int64_t>(integer_max(type));
    return encode_integer(type, random.among<std::int64_t>({0, 1, -1, 7, 31, 32, 64, largest, integer_min(type)}));
  }
  const FloatFormat& format = float_format(type);
  const double magnitude = random.among(
      {0.0, 0.5, 1.0, 2.5, format.max, format.min_normal(), format.min_subnormal(), HUGE_VAL, std::nan("")});
  return from_real(type, random.percent(50) ? magnitude : -magnitude);
}

Bits random_element(Random& random, const Input& input, int special_in) {
  const DType type = input.type;
  if (type == boolean) return random.below(2);
  switch (input.data) {
    case Data::small_or_special:
      if (is_float(type) && random.below(special_in) == 0) {
        const double special = random.among({-0.0, -0.0, std::nan(""), -std::nan(""), HUGE_VAL, -HUGE_VAL});
        return encode_float(type, special, {.overflow = Overflow::non_finite});
      }
      [[fallthrough]];
    case Data::small: return from_real(type, static_cast<double>(random.between(-kSmall, kSmall)));
    case Data::ordinary: return from_real(type, random.uniform(-1, 1) * (is_float(type) ? 4 : 100));
    case Data::any_bits:
      return random.percent(25) ? special_element(random, type) : random.bits() >> (64 - dtype_bits(type));
    default:
      if (random.percent(3)) return special_element(random, type);
      return encode_integer(type, random.between(-input.limit - 1, input.limit));
  }
}

std::vector<Bits> distinct_indices(Random& random, const Input& input) {
  std::vector<Bits> indices(std::max(element_count(input.shape), input.limit + 1));
  for (std::size_t i = 0; i < indices.size(); ++i) {
    indices[i] = i;
    std::swap(indices[i], indices[random.below(i + 1)]);
  }
  indices.resize(element_count(input.shape));
  for (Bits& bits : indices) {
    const auto index = static_cast<std::int64_t>(bits);
    const bool from_end = random.percent(30) && !input.from_start_only;
    bits = encode_integer(input.type, !from_end ? index : index < input.limit ? index - input.limit : -index - 1);
  }
  return indices;
}

void add_identifiers(const std::string& text, std::set<std::string>& names) {
  std::string word;
  for (char c : text + " ") {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
      word += c;
    } else if (!word.empty()) {
      names.insert(word);
      word.clear();
    }
  }
}

std::string literal(const Input& input, const std::vector<Bits>& elements, std::size_t axis, std::size_t& next) {
  if (axis == input.shape.size()) return element_text(input.type, elements[next++]);
  const Sizes items(input.shape[axis]);
  return "[" + join(items, ",", [&](std::int64_t) { return literal(input, elements, axis + 1, next); }) + "]";
}

std::string argument_text(const Input& input) {
  if (input.scalar) {
    if (input.type == boolean) return *input.scalar != 0 ? "true" : "false";
    return input.type == f64 ? fmt::format("{:#}", *input.scalar) : fmt::format("{}", *input.scalar);
  }
  const std::int64_t count = element_count(input.shape);
  if (count == 0 || count > 48) return fmt::format("{}[{}]", dtype_name(input.type), join(input.shape, ","));
  std::size_t next = 0;
  return fmt::format("{}({})", dtype_name(input.type), literal(input, input.elements(), 0, next));
}

std::string layout_text(const std::string& name, const Layout& layout, const Sizes* shape) {
  if (layout == Layout{}) return "";
  const std::string strides = shape != nullptr
                                  ? fmt::format("strides [{}]", join(layout.strides(*shape)))
                                  : fmt::format("axes rotated by {}, step {} on axis -{}, padding {}", layout.rotation,
                                                layout.step, layout.axis + 1, layout.padding);
  return fmt::format("\n  {}: {}, {} elements past an aligned address", name, strides, layout.offset);
}

}  // namespace

std::int64_t element_count(const Sizes& shape) {
  std::int64_t count = 1;
  for (std::int64_t size : shape) count *= size;
  return count;
}

Sizes Layout::strides(const Sizes& shape) const {
  const int rank = static_cast<int>(shape.size());
  Sizes result(rank);
  std::int64_t span = 1;
  for (int depth = 0; depth < rank; ++depth) {
    const int from_last = (depth + rotation) % rank, here = rank - 1 - from_last;
    const int factor = from_last == axis % rank ? step : 1;
    result[here] = span * factor;
    if (factor != 0) span *= std::max<std::int64_t>(shape[here], 1) * std::abs(factor);
    if (depth == 0) span += padding;
  }
  return result;
}

std::vector<Bits> Input::elements() const {
  Random random(seed);
  if (data == Data::distinct_indices) return distinct_indices(random, *this);
  // Some tensors have special values in most rows, and some in few.
  const int special_in = random.among({3, 20, 300});
  std::vector<Bits> result(element_count(shape));
  for (Bits& bits : result) bits = random_element(random, *this, special_in);
  return result;
}

std::string Case::text() const {
  std::string body = join(statements, "\n", [](const Statement& statement) { return statement.text; });
  if (outputs.empty()) return body;
  return body + "\nreturn " + join(outputs, ", ", [](const Output& output) { return output.name; });
}

std::string Case::error_text() const {
  std::string body;
  for (const Statement& statement : statements) body += statement.text + "\n" + statement.error_text + "\n";
  std::vector<std::string> results;
  for (const Output& output : outputs) {
    if (!find_value(output.name)->approximate) continue;
    body += fmt::format("{0}_v = {0}\n", output.name);
    results.push_back(fmt::format("{0}_v, {0}_e", output.name));
  }
  return results.empty() ? "" : body + "return " + join(results);
}

const Value* Case::find_value(const std::string& name) const {
  const auto found = std::find_if(statements.rbegin(), statements.rend(),
                                  [&](const Statement& statement) { return statement.value.name == name; });
  return found == statements.rend() ? nullptr : &found->value;
}

void Case::prune() {
  std::set<std::string> needed;
  for (const Output& output : outputs) needed.insert(output.name);
  for (auto at = statements.end(); at != statements.begin();) {
    --at;
    if (at->updates_input || needed.contains(at->value.name)) {
      add_identifiers(at->text, needed);
    } else {
      at = statements.erase(at);
    }
  }
  std::erase_if(inputs, [&](const Input& input) { return !needed.contains(input.name); });
  for (Output& output : outputs) {
    if (!needed.contains(output.alias)) output.alias.clear();
  }
}

std::string element_text(DType type, Bits bits) {
  if (type == u64) return fmt::format("{}", bits);
  if (!is_float(type)) return fmt::format("{}", decode_integer(type, bits));
  const double value = decode_float(type, bits);
  if (std::isnan(value)) return "nan";
  if (value == 0 && std::signbit(value)) return "-0.0";
  return type == f64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

std::string to_string(const Case& test) {
  std::string program = test.text(), notes;
  for (std::size_t at = 0; (at = program.find('\n', at)) != std::string::npos;) program.replace(at, 1, "; ");
  std::string command = fmt::format("frit run '{}' --device sim:{}", program, test.arch);
  for (const Input& input : test.inputs) {
    command += fmt::format(" --in '{}={}'", input.name, argument_text(input));
    notes += layout_text(input.name, input.layout, &input.shape);
  }
  for (const Output& output : test.outputs) {
    if (output.type) notes += fmt::format("\n  {} is written as {}", output.name, dtype_name(*output.type));
    if (!output.alias.empty()) notes += fmt::format("\n  {} is in the memory of {}", output.name, output.alias);
    notes += layout_text(output.name, output.layout, nullptr);
  }
  if (test.batch_invariant) notes += "\n  with batch_invariant";
  if (test.open_axes != 0) notes += fmt::format("\n  a Kernel with ? on the axes {:04b}, where not 1", test.open_axes);
  return command + notes;
}

}  // namespace frit::fuzz
