#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/io/tensor.h"
#include "symbolic/number.h"

// Values as text, in both directions.
namespace frit::cli {

struct ScalarLiteral {
  DType type;  // boolean, i64 or f64
  Number value;
};

// Nothing unless the text is a number or a truth value.
std::optional<ScalarLiteral> parse_scalar(std::string_view text);

// From a number or nested lists of them: "[[1, 2], [3, nan]]". Floats are rounded; an integer must fit.
HostTensor parse_tensor(DType type, std::string_view text);

// Nested lists in aligned columns. Of a large tensor, only the ends of each axis.
std::string format_tensor(const HostTensor& tensor);

}  // namespace frit::cli
