#pragma once

#include "checkpoint/audit/plan.h"
#include "support/json.h"

// What the loaders of transformers and of engines that share its formats can read.
namespace frit::audit {

// An input Error unless some loader reads this type with this scaling.
void check_loadable(DType to, const Recipe& recipe);

// The "quantization_config" of config.json for a plan with a scaling. An input Error if it would not load right.
Json quantization_config(const Plan& plan);

}  // namespace frit::audit
