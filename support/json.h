#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace frit {

// A JSON value. LLVM reads and writes it, behind this header because Clang cannot compile LLVM 14's own as C++20.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  // written in this order; parsing sorts it by key

  Json();
  Json(bool value);
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Json(T value) : value_(static_cast<std::int64_t>(value)) {}
  Json(double value);
  Json(const char* value);
  Json(std::string_view value);
  Json(std::string value);
  Json(Array value);
  Json(Object value);

  // Null unless the value is a T: bool, std::int64_t, double, std::string, Array or Object. A whole number parses as
  // an integer.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&value_);
  }

  // Null unless the value is an object with this key.
  const Json* find(std::string_view key) const;

  // Null unless the value is an object in which this key holds a T.
  template <class T>
  const T* get(std::string_view key) const {
    const Json* member = find(key);
    return member ? member->as<T>() : nullptr;
  }

 private:
  std::variant<std::monostate, bool, std::int64_t, double, std::string, Array, Object> value_;
};

// Malformed text, a repeated key and nesting over 64 deep are input errors. The message starts with `subject`.
Json parse_json(std::string_view text, std::string_view subject);

// On one line if `indent` is 0. A number that is not finite becomes null, and a byte that is not UTF-8 becomes U+FFFD.
std::string to_string(const Json& json, int indent = 0);

}  // namespace frit
