#pragma once

#include <span>
#include <string_view>

#include "frontend/context.h"

namespace frit::frontend {

// A function that cannot be written in the language. It takes its arguments by position; where a public function has
// keywords or defaults, the library wraps a primitive whose name starts with '_'.
struct Primitive {
  std::string_view name;
  int fewest_arguments;
  int most_arguments;
  Value (*body)(Context&, std::span<const Value>);  // if null, it is the map `op`
  Op op;
};

std::span<const Primitive> primitives();

Value call_primitive(Context& context, const Primitive& primitive, std::span<const Value> arguments);

// base.name, for the attributes that are not methods.
Value attribute(Context& context, const Value& base, std::string_view name);

}  // namespace frit::frontend
