#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "frit/list.h"
#include "frit/tensor_view.h"

namespace frit {

// A tensor; a scalar, which is a truth value, an integer or a real number; or a compile-time argument, which is None,
// a type, a string or a tuple. Each value of a compile-time argument has its own code.
class Argument {
 public:
  // A compile-time argument, as a signature writes it.
  struct Constant {
    std::string text;
  };
  using Value = std::variant<TensorView, bool, std::int64_t, double, Constant>;

  Argument(TensorView tensor) : value_(std::move(tensor)) {}
  template <std::floating_point T>
  Argument(T value) : value_(static_cast<double>(value)) {}
  template <std::integral T>
  Argument(T value) : value_(value_of(value)) {}

  Argument(std::nullopt_t) : value_(Constant{"None"}) {}
  template <class T>
  Argument(const std::optional<T>& value) : Argument(value ? Argument(*value) : Argument(std::nullopt)) {}
  FRIT_API Argument(DType type);
  // A template, so that a braced TensorView such as {data, f32, {2}} has only one reading.
  template <class T>
  requires std::convertible_to<const T&, std::string_view> &&(!std::is_null_pointer_v<T>)Argument(const T& text)
      : value_(string(text)) {}
  Argument(Constant constant) : value_(std::move(constant)) {}

  // Its items are anything but tensors.
  FRIT_API static Argument tuple(List<Argument> items);

  const Value& value() const noexcept { return value_; }

 private:
  FRIT_API static Constant string(std::string_view text);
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
// A compile-time argument is written "None", "dtype(f16)", "'tanh'" or "(128, 128)", and is no parameter of the kernel.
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
