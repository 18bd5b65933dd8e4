#pragma once

#include <concepts>
#include <initializer_list>
#include <span>

namespace frit {

// A parameter that takes a braced list, a vector, an array or a span. It owns nothing: do not keep one.
template <class T>
class List : public std::span<const T> {
 public:
  List() = default;
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  template <class Range>
  requires std::convertible_to<const Range&, std::span<const T>> List(const Range& items) : std::span<const T>(items) {}
};

}  // namespace frit
