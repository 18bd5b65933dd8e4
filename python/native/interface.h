#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <string>
#include <vector>

#include "frit/argument.h"
#include "frontend/frontend.h"
#include "runtime/flat_plan.h"

namespace frit::python {

namespace nb = nanobind;

// What a class of calls with the same keywords takes and gives.
struct Interface {
  Interface(const ParsedProgram& program, std::span<const NamedArgument> arguments);

  // Whether the arguments have its names, in order, and its compile-time values.
  bool has_names_of(std::span<const NamedArgument> arguments) const;

  std::vector<int> returned;  // the parameters that the program's last statement names
  FlatPlan flat;              // with no code
  std::vector<std::string> names;
  std::vector<std::string> constants;  // for each name; empty unless it is a compile-time argument
  // For each parameter, its place among the arguments once the outputs that the caller left off have been added.
  std::vector<int> places;
  nb::object result_type;  // a named tuple, where there are several results
};

// A call's outputs and updated inputs, as (name, type, shape, is_updated), for sizes that may be symbols.
//
// `arguments` maps a name to a compile-time (value,), a number's (value, example) or a tensor's (sizes, examples,
// type). Values and sizes are any objects with Python's arithmetic. Each assumption about them is made through a
// comparison or an int(), so that a tracer can record it.
nb::list trace(const ParsedProgram& program, const nb::dict& arguments);

// Whether any result is made from this tensor. `arguments` are as for trace().
bool depends_on(const ParsedProgram& program, const nb::dict& arguments, std::string_view input);

}  // namespace frit::python
