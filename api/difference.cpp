#include "api/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/rounding.h"

namespace frit {
namespace {

bool are_neighbours(DType type, double a, double b) {
  const Bits first = encode_float(type, a), second = encode_float(type, b);
  return std::isfinite(a - b) && std::max(first, second) - std::min(first, second) == 1;
}

double value_at(const HostTensor& tensor, std::int64_t i) {
  return decode_float(f64, convert(tensor.type, f64, read_element(tensor.data(), tensor.type, i)));
}

}  // namespace

std::string difference(const HostTensor& actual, const HostTensor& expected, double tolerance) {
  if (actual.bytes.view == expected.bytes.view) return "";
  const DType type = expected.type;
  const std::int64_t count = element_count(expected.shape).value();
  double largest = 0;
  for (std::int64_t i = 0; is_float(type) && i < count; ++i) {
    if (const double value = value_at(expected, i); std::isfinite(value)) largest = std::max(largest, std::fabs(value));
  }
  std::int64_t rounded_apart = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (read_element(actual.data(), type, i) == read_element(expected.data(), type, i)) continue;
    const double got = value_at(actual, i), wanted = value_at(expected, i);
    if (is_float(type)) {
      if ((std::isnan(got) && std::isnan(wanted)) || std::fabs(got - wanted) <= tolerance * largest) continue;
      // A value beside a tie may round either way, but only a few values are that close to one.
      if (are_neighbours(type, got, wanted) && ++rounded_apart <= count / 100) continue;
    }
    return fmt::format("element {} is {}, and should be {}", i, got, wanted);
  }
  return "";
}

}  // namespace frit
