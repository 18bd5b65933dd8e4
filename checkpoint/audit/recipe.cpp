#include "checkpoint/audit/recipe.h"

#include "support/error.h"
#include "support/text.h"

namespace frit::audit {
namespace {

constexpr Recipe kRecipes[] = {{"none", Scaling::none},
                               {"tensor", Scaling::tensor},
                               {"token", Scaling::token},
                               {"group", Scaling::group, 1, 128},
                               {"tile", Scaling::tile, 128, 128},
                               {"mx", Scaling::mx, 1, 32, e8m0},
                               {"nvfp4", Scaling::nvfp4, 1, 16, e4m3}};

}  // namespace

const Recipe& recipe_for(const std::string& name, DType to) {
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name != name) continue;
    if (recipe.scaling == Scaling::nvfp4 && to != e2m1) fail("nvfp4 is a scaling of e2m1, not of {}", dtype_name(to));
    if (recipe.scaling != Scaling::none && to == bf16) fail("bf16 has the range of f32, and takes no scaling");
    return recipe;
  }
  fail("'{}' is not a scaling; write one of {}", name, join(kRecipes, ", ", [](const Recipe& r) { return r.name; }));
}

Underflow underflow_named(const std::string& name) {
  if (name == "gradual") return Underflow::gradual;
  if (name == "flush") return Underflow::flush;
  if (name == "clamp") return Underflow::clamp;
  fail("'{}' is not an underflow policy; write gradual, flush or clamp", name);
}

}  // namespace frit::audit
