#pragma once

#include <optional>
#include <string_view>

#include "frontend/builtins.h"

// Whether a call has NumPy's meaning or PyTorch's. The functions whose meanings differ are in torch.frit.
namespace frit::frontend {

// The library's name for a keyword of PyTorch or NumPy: "axis" for "dim".
std::string_view standard_keyword(std::string_view keyword);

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
