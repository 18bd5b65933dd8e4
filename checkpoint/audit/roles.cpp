#include "checkpoint/audit/roles.h"

#include <algorithm>
#include <functional>

#include "checkpoint/audit/floats.h"

namespace frit::audit {
namespace {

using Role = TensorAudit::Role;
using Verdict = TensorAudit::Verdict;

constexpr std::int64_t kLongestVector = 1 << 16;  // a longer one is taken for a flattened weight
constexpr std::int64_t kSmallestWeight = 64;
constexpr std::int64_t kShortestTable = 4;

Role role_of(const HostTensor& tensor) {
  const std::int64_t count = element_count(tensor.shape).value();
  if (count == 1 || is_computed_table(tensor)) return Role::constant;
  return count > kLongestVector || (tensor.shape.size() >= 2 && count >= kSmallestWeight) ? Role::weight : Role::vector;
}

const char* loss_of(const TensorAudit& audit) {
  if (audit.overflow != 0) return "it overflows";
  if (audit.underflow != 0) return "it underflows";
  return audit.subnormal != 0 ? "it loses digits as a subnormal" : "it holds NaN or Inf";
}

}  // namespace

bool is_computed_table(const HostTensor& tensor) {
  const std::int64_t count = element_count(tensor.shape).value();
  const bool is_vector = std::find(tensor.shape.begin(), tensor.shape.end(), count) != tensor.shape.end();
  if (!is_vector || count < kShortestTable || count > kLongestVector) return false;
  std::vector<float> values(count);
  load_floats(tensor, 0, values, FromDouble::nearest);
  if (!std::all_of(values.begin(), values.end(), [](float value) { return value >= 0; })) return false;
  if (values.front() > values.back()) std::reverse(values.begin(), values.end());
  return std::is_sorted(values.begin(), values.end()) &&
         std::unique(values.begin(), values.end()) - values.begin() >= kShortestTable;
}

void apply_role(const HostTensor& tensor, TensorAudit& audit) {
  audit.role = role_of(tensor);
  if (audit.verdict != Verdict::harmless) {
    audit.reason = loss_of(audit);
    if (audit.role != Role::weight) audit.verdict = Verdict::keep_wider;
  } else if (audit.role == Role::constant && audit.count > 1 && audit.error > 0) {
    audit.reason = kTableReason;
    audit.verdict = Verdict::keep_wider;
  }
}

}  // namespace frit::audit
