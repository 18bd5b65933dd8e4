#include "frit/argument.h"

#include "api/signature.h"
#include "support/error.h"

namespace frit {

Argument::Argument(DType type) : value_(Constant{type_literal(type)}) {}

Argument::Constant Argument::string(std::string_view text) { return {string_literal(text)}; }

Argument Argument::tuple(List<Argument> items) {
  std::vector<std::string> literals;
  for (const Argument& item : items) {
    if (const auto* constant = std::get_if<Constant>(&item.value())) {
      literals.push_back(constant->text);
      continue;
    }
    const Binding binding = binding_of(item);
    if (binding.is_tensor) fail("a tuple argument cannot hold a tensor; pass each tensor under a name of its own");
    literals.push_back(number_literal(binding.scalar, binding.type));
  }
  return Constant{tuple_literal(literals)};
}

}  // namespace frit
