#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "frit/tensor_view.h"

namespace frit {

// A tensor, or a scalar: a truth value, an integer or a real number.
class Argument {
 public:
  using Value = std::variant<TensorView, bool, std::int64_t, double>;

  Argument(TensorView tensor) : value_(std::move(tensor)) {}
  template <std::floating_point T>
  Argument(T value) : value_(static_cast<double>(value)) {}
  template <std::integral T>
  Argument(T value) : value_(value_of(value)) {}

  const Value& value() const noexcept { return value_; }

 private:
  static Value value_of(bool value) { return value; }
  template <class T>
  static Value value_of(T value) {
    if (value > 0 && static_cast<std::int64_t>(value) < 0) {
      throw Error(Error::Kind::input, "the scalar " + std::to_string(value) + " does not fit in i64");
    }
    return static_cast<std::int64_t>(value);
  }

  Value value_;
};

struct NamedArgument {
  std::string_view name;
  Argument value;
};

// One entry of a signature. A tensor's type is written "bf16[?,4096]": a size is a number, `?` for any size, or a name
// for any size that is the same wherever the name appears. A scalar's is "int", "float" or "bool", or a value ("8",
// "true") for one that the program uses as a constant. An output needs no entry, but can be given a type: "e4m3".
struct NamedType {
  std::string name;
  std::string type;
};

// A tensor for the caller to allocate.
struct Output {
  std::string name;
  DType type;
  std::vector<std::int64_t> shape;
};

}  // namespace frit
