#pragma once

#include <span>

#include "checkpoint/audit/checkpoint.h"
#include "frit/audit.h"

namespace frit::audit {

// The conversion that suits a checkpoint, given the audits of its tensors.
Advice advise(const Checkpoint& checkpoint, DType to, std::span<const TensorAudit> tensors);

// Few patterns for `keep` that match these tensors and none of the others.
std::vector<std::string> patterns_for(const std::vector<std::string>& names, const std::vector<std::string>& others);

// A name in the current folder that is not taken: the stem, a number if need be, and the ending.
std::string free_name(const std::string& stem, const std::string& ending);

}  // namespace frit::audit
