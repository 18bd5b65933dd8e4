#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>

#include "frit/argument.h"

namespace frit::python {

// None, a type, a string or a tuple, as a compile-time argument; nothing for any other object.
std::optional<Argument> constant_argument(std::string_view name, nanobind::handle value);

}  // namespace frit::python
