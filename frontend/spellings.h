#pragma once

#include <optional>
#include <string_view>

#include "frontend/builtins.h"

// Whether a call has NumPy's meaning or PyTorch's. The functions whose meanings differ are in torch.frit.
namespace frit::frontend {

// The library's name for a keyword of PyTorch or NumPy: "axis" for "dim".
std::string_view standard_keyword(std::string_view keyword);

// For x.clamp_(...), the method whose result replaces the contents of x: "clamp". Empty for any other method.
std::string_view in_place_method(std::string_view name);

// Whether the call makes a tensor that nothing else has, as zeros_like(x) and x.clone() do.
bool makes_new_tensor(const Expression& call);

// module.name, where np.linalg is the same as np.
Value member_of(Module module, std::string_view name);

// The function of the library that gives base.name, such as x.mT or finfo(t).max, if there is one.
std::optional<Value> library_attribute(const Value& base, std::string_view name);

// The function that the call means: PyTorch's own, if there is one and the call is in PyTorch's spelling.
Function resolve_spelling(const Function& function, const Arguments& arguments);

// x.max(1) is a tensor in NumPy, and a pair of values and indices in PyTorch. Here it is a tensor that keeps the call
// which gives the pair, for the uses that only a pair has.
struct PairCall {
  Function function;
  Arguments arguments;
  bool is_torch_spelling;  // then [0], [1] and unpacking mean the pair too, as well as .values and .indices
};

// Nothing for a call of any other kind.
std::optional<PairCall> pair_call(const Function& function, const Arguments& arguments);

}  // namespace frit::frontend
