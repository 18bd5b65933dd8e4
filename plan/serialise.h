#pragma once

#include "plan/bytes.h"
#include "plan/plan.h"

namespace frit {

// Functions, types and roles are written by name, so renumbering them changes no file.
void write_plan(ByteWriter& writer, const Plan& plan);

// Whatever the bytes, the result is an input Error or a plan whose expressions are safe to evaluate. They come back as
// they were written, and are not normalised again: no later change to the algebra can alter them.
Plan read_plan(ByteReader& reader);

}  // namespace frit
