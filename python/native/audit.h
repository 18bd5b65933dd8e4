#pragma once

#include <nanobind/nanobind.h>

namespace frit::python {

// What frit/_narrowing.py calls.
void define_audit(nanobind::module_& module);

}  // namespace frit::python
