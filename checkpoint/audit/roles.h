#pragma once

#include <array>

#include "checkpoint/io/tensor.h"
#include "frit/audit.h"

// What a tensor is to its model, as far as its shape and values tell. Only a weight can take a scale.
namespace frit::audit {

// As in JSON, in the order of the enumerations.
inline constexpr std::array kRoleNames = {"weight", "vector", "constant", "activation"};
inline constexpr std::array kVerdictNames = {"harmless", "needs_scale", "keep_wider"};

inline constexpr const char* kTableReason = "it is a computed table, whose last digits count";

// Whether it is a short vector of magnitudes in order, such as RoPE's frequencies or a noise schedule. Training does
// not sort its parameters.
bool is_computed_table(const HostTensor& tensor);

// Sets the role and the reason of an audit that has the verdict of its values alone, and corrects that verdict.
void apply_role(const HostTensor& tensor, TensorAudit& audit);

}  // namespace frit::audit
