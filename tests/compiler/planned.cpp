#include "tests/compiler/planned.h"

#include <sstream>
#include <utility>

#include "api/signature.h"

namespace frit::testing {

Planned::Planned(const std::string& text, const std::string& signature, const std::string& arch,
                 const ConfigPicker& picker) {
  std::vector<ArgumentSpec> specs;
  std::istringstream words(signature);
  for (std::string word; words >> word;) {
    const NamedType entry = split_named_type(word);
    for (SizeSpec& size : specs.emplace_back(parse_spec(entry.name, entry.type)).shape)
      size.example = std::exchange(size.fixed, std::nullopt);
  }
  elaboration = elaborate(*parse_program(text), specs);
  const PipelineHooks hooks{[&](const ScheduleConfig& chosen, const auto& is_legal) {
    return configs.emplace_back(picker ? picker(chosen, is_legal) : chosen);
  }};
  variant = build_plan(elaboration.graph, elaboration.shape_env, parse_target(arch), {}, Variants::first, hooks)
                .variants.at(0);
}

std::int64_t Planned::value(const Expr& expr) const {
  const Expr on_h100 = substitute(expr, [](const Expr& leaf) { return leaf.fn() == Fn::multiprocessors ? 132 : leaf; });
  return elaboration.shape_env.example(on_h100).value().integer;
}

}  // namespace frit::testing
