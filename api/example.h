#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/inspect.h"
#include "plan/binding.h"
#include "support/json.h"

namespace frit {

// All that decides which code a call gets: its arguments, in the order of the parameters, without their memory.
class Example {
 public:
  // An output that is left off is contiguous. An input Error if the arguments do not fit the program.
  Example(const Elaboration& elaboration, std::span<const NamedArgument> arguments);
  // An input Error unless it is what json() gives.
  explicit Example(const Json& json);
  Json json() const;

  // They point into this object. Tensors lie far apart, at made-up addresses that are as aligned as the real ones.
  std::vector<Binding> bindings() const;
  void set_examples(ShapeEnv& shape_env) const;

  // Whether a call like this one belongs to the class of arguments that the compiler is making code for.
  bool is_in_class(std::span<const PlanParameter> parameters, const Guards& guards) const;

 private:
  struct Item {
    std::string name;
    DType type = f32;
    bool is_tensor = true;
    Number scalar;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    std::int64_t misalignment = 0;  // in bytes
  };
  std::vector<Item> items_;
};

}  // namespace frit
