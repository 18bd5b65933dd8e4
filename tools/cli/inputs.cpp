#include "tools/cli/inputs.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <numbers>
#include <random>
#include <utility>

#include "api/signature.h"
#include "checkpoint/io/npy.h"
#include "checkpoint/io/safetensors.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/cli/literal.h"

namespace frit::cli {
namespace {

constexpr std::string_view kSafetensors = ".safetensors";

bool is_name(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) || c == '_' || c >= 0x80; };
  return !text.empty() && !std::isdigit(static_cast<unsigned char>(text[0])) &&
         std::all_of(text.begin(), text.end(), is_letter);
}

DType type_named(std::string_view name) {
  if (const std::optional<DType> type = parse_dtype(name)) return *type;
  fail("'{}' is not a type; the types are {}", name, join(kAllTypes, " ", dtype_name));
}

Input with_data(const std::string& name, HostTensor tensor, std::string file = "") {
  ArgumentSpec spec{.name = name, .type = tensor.type};
  for (std::int64_t size : tensor.shape) spec.shape.push_back({.example = size});
  return {std::move(spec), std::move(tensor), std::move(file)};
}

Input with_shape(const std::string& name, std::string_view type) {
  ArgumentSpec spec = parse_spec(name, type);
  std::vector<std::int64_t> known;
  for (SizeSpec& size : spec.shape) {
    size.example = std::exchange(size.fixed, std::nullopt);
    known.push_back(size.example.value_or(1));
  }
  if (!element_count(known)) fail("the shape is too large");
  return {std::move(spec)};
}

// PATH.safetensors:NAME, PATH.npy or PATH.npy:TYPE.
std::optional<Input> read_input(const std::string& name, const std::string& value) {
  if (const std::size_t at = llvm::StringRef(value).lower().find(fmt::format("{}:", kSafetensors));
      at != std::string::npos) {
    const std::string path = value.substr(0, at + kSafetensors.size());
    return with_data(name, SafetensorsFile(path).tensor(value.substr(path.size() + 1)), path);
  }
  if (has_extension(value, kSafetensors)) return with_data(name, SafetensorsFile(value).tensor(name), value);
  const std::optional<NpyName> npy = parse_npy_name(value);
  if (!npy) return std::nullopt;
  return with_data(name, read_npy(npy->path, npy->declared), npy->path);
}

Input parse_input(const std::string& name, const std::string& value) {
  if (std::optional<Input> input = read_input(name, value)) return std::move(*input);

  const llvm::StringRef text = llvm::StringRef(value).trim();
  if (is_constant_literal(text)) return {{.name = name, .is_tensor = false, .constant = normalised_constant(text)}};
  if (const std::optional<ScalarLiteral> scalar = parse_scalar(text)) {
    return {{.name = name, .is_tensor = false, .type = scalar->type, .example = scalar->value}};
  }
  const std::size_t open = text.find_first_of("([");
  if (open == llvm::StringRef::npos || open == 0) {
    fail(
        "expected a number, true, false, TYPE(VALUES), TYPE[SIZES], FILE.npy or FILE.safetensors:NAME; or at compile "
        "time None, dtype(TYPE), a string in quotes or a tuple");
  }
  const DType type = type_named(text.take_front(open).trim());
  if (text[open] == '[') return with_shape(name, text);
  if (text.back() != ')') fail("expected ')' at the end");
  return with_data(name, parse_tensor(type, text.slice(open + 1, text.size() - 1)));
}

// Floats are standard normal, integers uniform below 100, and bools true half the time.
Bits random_element(DType type, std::mt19937_64& random) {
  if (!is_float(type)) return random() % (type == boolean ? 2 : 100);
  // Box and Muller's method, since std::normal_distribution differs between libraries.
  const auto uniform = [&] { return std::ldexp(static_cast<double>(random() >> 11) + 0.5, -53); };
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return encode_float(type, radius * std::cos(2 * std::numbers::pi * uniform()));
}

}  // namespace

std::vector<std::int64_t> Input::shape() const {
  std::vector<std::int64_t> sizes;
  for (const SizeSpec& size : spec.shape) {
    if (!size.example) {
      fail("'{}' needs real sizes to run: '{}' serves only where nothing is launched", spec.name,
           size.name.empty() ? "?" : size.name);
    }
    sizes.push_back(*size.example);
  }
  return sizes;
}

HostTensor Input::tensor() const {
  if (data) return *data;
  // Past this many elements the data repeats, which is far quicker. Twice a prime, it fills whole bytes of e2m1 and
  // falls out of step with any likely row.
  constexpr std::int64_t kPeriod = 2 * 524287;
  const std::int64_t count = element_count(shape()).value();
  std::seed_seq seed(spec.name.begin(), spec.name.end());
  std::mt19937_64 random(seed);
  std::string bytes(byte_count(spec.type, count), '\0');
  for (std::int64_t i = 0; i < std::min(count, kPeriod); ++i) {
    write_element(bytes.data(), spec.type, i, random_element(spec.type, random));
  }
  const std::size_t period = byte_count(spec.type, kPeriod);
  for (std::size_t at = period; at < bytes.size(); at += period) {
    bytes.copy(&bytes[at], std::min(period, bytes.size() - at));
  }
  return {spec.type, shape(), SharedBytes::own(std::move(bytes))};
}

std::vector<Input> parse_inputs(std::span<const std::string> words, std::span<const std::string> input_names) {
  std::vector<Input> inputs;
  std::vector<std::string> files;
  std::map<std::string, std::string> sources;  // for each name, the bare file that gave it; empty for NAME=VALUE
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (equals == std::string::npos || !is_name(name)) {
      if (!has_extension(word, kSafetensors)) fail("--in {}: expected NAME=VALUE or FILE.safetensors", word);
      files.push_back(word);
      continue;
    }
    if (!sources.emplace(name, "").second) fail("--in gives '{}' twice", name);
    try {
      inputs.push_back(parse_input(name, word.substr(equals + 1)));
    } catch (const Error& error) {
      throw Error(error.kind(), fmt::format("--in {}: {}", name, error.what()));
    }
  }

  for (const std::string& path : files) {
    const SafetensorsFile file(path);
    for (const std::string& name : input_names) {
      if (!file.contains(name)) continue;
      const auto [source, is_new] = sources.emplace(name, path);
      if (is_new) {
        inputs.push_back(with_data(name, file.tensor(name), path));
      } else if (!source->second.empty()) {
        fail("both {1} and {2} hold '{0}'; choose with {0}=FILE:{0}", name, source->second, path);
      }
    }
  }
  return inputs;
}

}  // namespace frit::cli
